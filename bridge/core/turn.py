"""A turn is a function: an agent takes a `Turn`, and gives a `Reply` or a `Pause`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from bridge.core.errors import BridgeError
from bridge.core.messages import Json, Message, ToolCall
from bridge.core.result import StopReason, Usage, WaitingCall
from bridge.core.run import Limits, Run
from bridge.core.streaming import speak_for

Tier = Literal["light", "medium", "heavy"]


class Output(NamedTuple):
    """A structured answer. The wrapper tells a JSON null from no structured answer at all."""

    value: Any


class Mismatch(Exception):
    """An answer lacks the form that was asked for. The text tells the model what to fix."""


class Form(Protocol):
    """The form that an answer must have."""

    @property
    def schema(self) -> Json: ...

    async def read(self, text: str, run: Run) -> Output:
        """The answer that `text` holds. Raises `Mismatch`."""


@dataclass(slots=True)
class Transcript:
    """All that a turn knows. With the `Turn`'s options, it is enough to go on elsewhere."""

    history: Sequence[Message]
    messages: list[Message]  # this turn's, from the user's message on
    steps: int = 0
    kept_text: str = ""  # said in earlier steps, and part of the answer
    compacted: bool = False  # `history` is no longer what the caller sent


@dataclass(slots=True)
class Pause:
    """A turn that waits for a person's approval. It travels in a token, so it is plain data."""

    agent: str
    model: str | None
    transcript: Transcript
    usage: Usage  # of its run so far
    calls: Sequence[ToolCall] = ()  # those of the transcript's last message that wait
    below: Mapping[str, Pause] = field(default_factory=dict)  # by the id of the call or step
    state: Json = field(default_factory=dict)  # whatever else this kind of agent needs to go on

    def waiting(self) -> list[WaitingCall]:
        """All that the person is asked about, at every depth."""
        own = [WaitingCall(call.id, call.name, call.input, self.agent) for call in self.calls]
        return own + [call for pause in self.below.values() for call in pause.waiting()]


class Resume(NamedTuple):
    """A pause as its agent gave it, and the person's decision on all the calls that waited."""

    pause: Pause
    approve: bool | None  # None: they were asked, and nobody answered

    def below(self, call_id: str) -> Resume | None:
        pause = self.pause.below.get(call_id)
        return Resume(pause, self.approve) if pause else None


@dataclass(slots=True)
class Turn:
    message: Message
    history: Sequence[Message] = ()
    form: Form | None = None
    tier: Tier | None = None
    continuation: str | None = None
    instructions: str = ""  # follow the agent's own; set by the bridge, never by send_message
    resume: Resume | None = None


class Handoff(NamedTuple):
    to: str
    call_id: str


@dataclass(slots=True)
class Reply:
    text: str
    model: str
    transcript: Transcript
    stop_reason: StopReason = "end"
    output: Output | None = None
    continuation: str | None = None
    answered_by: str | None = None  # where hand-offs left it open who would
    handoff: Handoff | None = None  # in place of an answer; see `agents/handoffs.py`


class Agent(Protocol):
    """Belongs to the catalog and keeps nothing: whatever a turn needs is made in `respond`."""

    async def respond(self, turn: Turn, run: Run) -> Reply | Pause: ...


class Delegate(NamedTuple):
    """An agent as another agent sees it."""

    name: str
    agent: Agent
    limits: Limits


class NotAsked(BridgeError):
    """The turn has reached a limit, so a further agent was not started."""


def changed_since_pause() -> BridgeError:
    return BridgeError("invalid_request", "agents.yaml has changed since the turn paused")


async def delegate(
    to: Delegate,
    turn: Turn,
    run: Run,
    call_id: str,
    *,
    can_pause: bool = True,
    answers_after: int | None = None,
) -> Reply | Pause:
    """A turn of another agent, within the limits of `run`. Raises `BridgeError`.

    Without `can_pause`, its gated tools are refused. With `answers_after`, its answer will be that
    of `run`, which has taken so many steps.
    """
    child = run.child(to.name, to.limits, call_id, can_pause=can_pause)
    if turn.resume:
        if turn.resume.pause.agent != to.name:
            raise changed_since_pause()
        child.usage = turn.resume.pause.usage  # `run` has counted it already
    elif not run.count_subagent_call():
        spent = "this turn has made all the calls to sub-agents that max_subagent_calls allows"
        raise NotAsked("too_large", spent)
    if run.streams and answers_after is not None:
        speak_for(run, child, answers_after)
    try:
        async with asyncio.timeout(child.seconds_left):
            return await to.agent.respond(turn, child)
    except TimeoutError:
        raise BridgeError(
            "timeout", "it ran out of time. Ask for less, or raise limits.timeout"
        ) from None
    finally:
        await child.dispose()
