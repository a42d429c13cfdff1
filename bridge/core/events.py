"""What a run tells its listeners. Nothing comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from bridge.core.errors import BridgeError
from bridge.core.messages import Json, ToolCall, ToolResult
from bridge.core.result import Usage
from bridge.core.turn import Result


class Event:
    __slots__ = ()
    name: ClassVar[str]


@dataclass(slots=True)
class TurnStarted(Event):
    """Only a top-level run emits this, and then one of `TurnFinished` and `TurnFailed`."""

    name = "turn_started"
    # Gives arguments that would start this turn again. None if they were unreadable, or it resumes.
    arguments: Callable[[], Json] | None = None


@dataclass(slots=True)
class StepStarted(Event):
    name = "step_started"
    step: int


@dataclass(slots=True)
class TextDelta(Event):
    name = "text_delta"
    text: str


@dataclass(slots=True)
class TextReset(Event):
    """The text of this step is void, because its model call is made again."""

    name = "text_reset"


@dataclass(slots=True)
class ModelFinished(Event):
    """One attempt at a model call has ended, well or not."""

    name = "model_finished"
    model: str
    outcome: str  # "ok", "cancelled" or an error code
    seconds: float
    usage: Usage
    first_token_seconds: float | None = None
    interim_text: str = ""  # what the model said before calling tools
    error: str | None = None
    label: str | None = None  # stands for `model` in metrics, where a caller chose that name


@dataclass(slots=True)
class ToolStarted(Event):
    name = "tool_started"
    call: ToolCall
    label: str  # `Tool.label`, or "unknown" for a name that the model made up


@dataclass(slots=True)
class ToolFinished(Event):
    name = "tool_finished"
    call: ToolCall
    label: str
    result: ToolResult
    outcome: str  # "ok", "error", "invalid", "timeout", "refused" or "cancelled"
    seconds: float


@dataclass(slots=True)
class Note(Event):
    name = "note"
    hook: str
    text: str


@dataclass(slots=True)
class Compacted(Event):
    name = "compacted"
    tokens_before: int  # both are estimates
    tokens_after: int


@dataclass(slots=True)
class Warned(Event):
    name = "warning"
    text: str


@dataclass(slots=True)
class TurnFinished(Event):
    name = "turn_finished"
    result: Result
    seconds: float


@dataclass(slots=True)
class TurnFailed(Event):
    name = "turn_failed"
    error: BridgeError | None  # None: cancelled by the caller
    seconds: float
