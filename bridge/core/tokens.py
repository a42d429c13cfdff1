"""Guessing how many tokens a request takes, without any model's tokenizer."""

from collections.abc import Iterable

import orjson

from bridge.core.messages import Media, Message, Part, ToolCall, ToolResult
from bridge.core.model import ModelRequest
from bridge.core.tool import Toolset

CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1500
MESSAGE_TOKENS = 4


def text_tokens(text: str) -> int:
    # Other scripts take more tokens a character, roughly as they take more bytes.
    extra = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return len(text) // CHARS_PER_TOKEN + extra // 3


def message_tokens(messages: Iterable[Message]) -> int:
    return sum(MESSAGE_TOKENS + sum(map(_part_tokens, message.parts)) for message in messages)


def request_tokens(request: ModelRequest) -> int:
    return (
        text_tokens(request.instructions)
        + request.tools.encoded(_tool_tokens)
        + (_json_tokens(request.form.schema) if request.form else 0)
        + message_tokens(request.history)
        + message_tokens(request.messages)
    )


def _part_tokens(part: Part) -> int:
    if isinstance(part, str):
        return text_tokens(part)
    if isinstance(part, Media):
        return IMAGE_TOKENS
    if isinstance(part, ToolResult):
        return text_tokens(part.text) + IMAGE_TOKENS * len(part.media)
    return _json_tokens([part.name, part.input] if isinstance(part, ToolCall) else part.data)


def _tool_tokens(tools: Toolset) -> int:
    return _json_tokens([[t.name, t.description, t.schema] for t in tools.by_name.values()])


def _json_tokens(value: object) -> int:
    return len(orjson.dumps(value)) // CHARS_PER_TOKEN
