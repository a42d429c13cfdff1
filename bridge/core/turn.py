"""A turn is a function: an agent takes a `Turn` and gives a `Reply`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from bridge.core.messages import Json, Message, ToolCall
from bridge.core.result import Usage

if TYPE_CHECKING:
    from bridge.core.run import Run

Tier = Literal["light", "medium", "heavy"]
StopReason = Literal[
    "end",
    "max_steps",
    "max_tokens",
    "loop",
    "budget",
    "refusal",
    "pending",
    "approval",
    "cancelled",
]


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


class Resume(NamedTuple):
    """A paused turn, whose last message holds the calls that waited, and the person's decision."""

    transcript: Transcript
    decisions: Mapping[str, bool]  # by call id, for exactly the calls that the person saw


@dataclass(slots=True)
class Turn:
    message: Message
    history: Sequence[Message] = ()
    form: Form | None = None
    tier: Tier | None = None
    continuation: str | None = None
    instructions: str = ""  # follow the agent's own; set by the bridge, never by send_message
    resume: Resume | None = None


@dataclass(slots=True)
class Reply:
    text: str
    model: str
    transcript: Transcript
    stop_reason: StopReason = "end"
    output: Output | None = None
    continuation: str | None = None
    calls: Sequence[ToolCall] = ()  # those that await approval


@dataclass(slots=True)
class Result:
    """A reply as callers see it. Every API shows the same `fields`."""

    text: str
    output: Output | None = None
    stop_reason: StopReason = "end"
    usage: Usage = field(default_factory=Usage)
    fields: Json = field(default_factory=dict)


class Agent(Protocol):
    """Belongs to the catalog and keeps nothing: whatever a turn needs is made in `respond`."""

    async def respond(self, turn: Turn, run: Run) -> Reply: ...
