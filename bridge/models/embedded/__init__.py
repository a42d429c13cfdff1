"""A small model on this machine's CPU, so that a first run needs no key.

The model lives in a child process. Neither a download nor the reading of a long prompt can be
interrupted in a thread, but a process can always be ended. `model`, `messages` and `process` are
the bridge's side; the others run in the child, which alone needs the `local` extra.
"""
