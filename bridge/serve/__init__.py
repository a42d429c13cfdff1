"""The process around the service: the listener, its guard, and start and stop."""
