"""One pass that turns any conversation into one that every API accepts.

What it makes of a message depends only on those before it, so a request that grows keeps its
beginning, as prompt caches and signed reasoning demand.
"""

import re
from collections.abc import Iterable

from orjson import Fragment

from bridge.core.messages import Image, Message, Opaque, Part, ToolCall, ToolResult, user
from bridge.core.model import ModelRequest
from bridge.models.codec import base64_string, encode

OPENING = user("(The conversation begins.)")
GO_ON = user("(Go on.)")
NO_OUTPUT = "(no output)"
PAUSED = "paused"  # the `Opaque.data` that ends an answer which its model will take up again
LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # 40 is the limit of Chat Completions
ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


def tidy(request: ModelRequest, maker: str) -> list[Message]:
    """User and assistant by turns, with the user first and last, and nothing blank.

    Tool results lead the user's message. Opaque parts are this turn's and `maker`'s only.
    """
    calls = _Calls(as_text=not request.tools)
    runs: list[Message] = []
    merged: list[Part] = []  # parts that join the last of `runs`
    role = None
    for messages, keep in (request.history, None), (request.messages, maker):
        for message in messages:
            parts = message.parts
            if len(parts) != 1 or type(parts[0]) is not str or not parts[0].strip():
                parts = tuple(_readable(parts, calls, keep))
                if all(isinstance(part, Opaque) and part.data != PAUSED for part in parts):
                    continue
                message = Message("user" if message.role == "tool" else message.role, parts)
            if message.role == role:
                merged += parts
                continue
            if merged:
                _join(runs, merged)
            runs.append(message)
            role = message.role
    if merged:
        _join(runs, merged)
    if not runs or runs[0].role != "user":
        runs.insert(0, OPENING)
    if runs[-1].role != "user" and runs[-1].parts[-1] != Opaque(maker, PAUSED):
        runs.append(GO_ON)
    return runs


def _join(runs: list[Message], parts: list[Part]) -> None:
    runs[-1] = Message(runs[-1].role, (*runs[-1].parts, *parts))
    parts.clear()


def _readable(parts: Iterable[Part], calls: "_Calls", maker: str | None) -> Iterable[Part]:
    for part in parts:
        if isinstance(part, str):
            if part.strip():
                yield part
        elif isinstance(part, ToolCall):
            yield calls.call(part)
        elif isinstance(part, ToolResult):
            yield from calls.result(part)
        elif isinstance(part, Image) or part.maker == maker:
            yield part


class _Calls:
    """Gives calls legal names and ids. Where no tools are on offer, it tells of them in words."""

    def __init__(self, *, as_text: bool) -> None:
        self._as_text = as_text
        self._taken: set[str] = set()
        self._latest: dict[str, ToolCall] = {}  # by the id that it came with

    def call(self, call: ToolCall) -> Part:
        id_, number = call.id, len(self._taken)
        while id_ in self._taken or not LEGAL_ID.fullmatch(id_):
            id_, number = f"call_n{number}", number + 1
        self._taken.add(id_)
        name = ILLEGAL_IN_NAME.sub("_", call.name[:64]) or "unnamed"
        self._latest[call.id] = legal = ToolCall(id_, name, call.input)
        return f"[Called {name} with {encode(call.input).decode()}]" if self._as_text else legal

    def result(self, result: ToolResult) -> Iterable[Part]:
        call = self._latest[result.call_id]
        text = result.text if result.text.strip() else NO_OUTPUT
        result = ToolResult(call.id, text, result.is_error, result.images)
        if self._as_text:
            return f"[Result of {call.name}]\n{result_text(result)}", *result.images
        return (result,)


def result_text(result: ToolResult) -> str:
    """For an API that has no flag for a failed call."""
    unmarked = result.is_error and result.text[:5].lower() != "error"
    return f"Error: {result.text}" if unmarked else result.text


def beside_results(message: Message) -> list[str | Image]:
    """What the user says, after the images of any results: for an API whose results are text."""
    shown: list[str | Image] = []
    for part in message.parts:
        if isinstance(part, str | Image):
            shown.append(part)
        elif isinstance(part, ToolResult) and part.images:
            shown += [f"[Images in the result of {part.call_id}]", *part.images]
    return shown


def data_url(image: Image) -> Fragment:
    return base64_string(image.data, prefix=f"data:{image.mime_type};base64,")
