"""What `ask` and `chat` need of an agent, whether it is in this process or in a running bridge."""

from collections.abc import Generator
from typing import Protocol

from bridge.core.messages import Json

# As the REST routes stream them, up to `turn_finished`. Closing it early cancels the turn.
Events = Generator[Json, None, None]


class Failure(Exception):
    """A turn has no answer."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message


class Client(Protocol):
    """Speaks to one agent. It blocks, so that Ctrl-C is an ordinary exception. Raises `Failure`."""

    def send(self, arguments: Json) -> Events: ...

    def resume(self, arguments: Json) -> Events: ...
