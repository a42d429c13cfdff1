"""The ways to reach the service. An API translates, and decides nothing."""
