"""How a turn was asked for."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.core.messages import Json
from bridge.core.run import Caller, Listener

# Shows a person the calls that wait, and gives their decision, or None if they could not be asked.
Ask = Callable[[Sequence[Json]], Awaitable[bool | None]]
# Counts the request's bytes as in flight until this task ends, even once it has been answered.
Hold = Callable[[asyncio.Task[Any]], None]


@dataclass(frozen=True, slots=True)
class Call:
    caller: Caller
    listener: Listener | None = None
    streams: bool = False  # the listener wants the text as it comes
    can_pause: bool = False  # the API can ask for an approval
    can_wait: bool = False  # the API can come back for a reply that is pending
    traceparent: str | None = None
    as_task: bool = False  # the API would rather come back than wait at all
    ask: Ask | None = None  # the API can ask for an approval without ending the call
    agent: str | None = None  # the agent whose own endpoint was called
    hold: Hold | None = None

    def reaches(self, agent: str) -> bool:
        return self.agent in (None, agent) and self.caller.may_use(agent)
