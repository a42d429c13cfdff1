"""The conversation, in a form that belongs to no provider.

These are named tuples: read-only, so hooks can be shown them, and cheap enough to build for every
entry of a long history.
"""

from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Role = Literal["user", "assistant", "tool"]

SIGNED = "signed"


class Image(NamedTuple):
    """A JPEG, PNG, GIF or WebP that providers take. `data` is standard base64, as they send it."""

    data: str
    mime_type: str


class ToolCall(NamedTuple):
    id: str
    name: str
    input: Json
    # Why the model's arguments could not be read. `input` is then empty and the tool never runs.
    problem: str | None = None


class ToolResult(NamedTuple):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


class Opaque(NamedTuple):
    """JSON such as signed reasoning, replayed only to the model (`ModelInfo.name`) that made it."""

    maker: str
    data: Any


Part = str | Image | ToolCall | ToolResult | Opaque


class Message(NamedTuple):
    """Text and images from the user; text, calls and opaque data from the assistant; or results.

    A `tool` message follows each assistant message that has calls, with one result for each call.
    """

    role: Role
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n".join([part for part in self.parts if isinstance(part, str)])

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


def user(*parts: str | Image) -> Message:
    return Message("user", parts)


def assistant(*parts: str | ToolCall | Opaque) -> Message:
    return Message("assistant", parts)


def signed(maker: str, reasoning: Any) -> Opaque:
    return Opaque(maker, {SIGNED: reasoning})


def is_signed(part: Part) -> bool:
    return isinstance(part, Opaque) and isinstance(part.data, dict) and SIGNED in part.data


def unsigned(message: Message) -> Message:
    """The message as it can be sent once an earlier one has changed."""
    return Message(message.role, tuple(part for part in message.parts if not is_signed(part)))
