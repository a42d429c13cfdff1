"""Errors that say plainly what a server wants, so that an unknown gateway works too."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bridge.config.providers import Habit
from bridge.core.messages import ToolCall, ToolResult
from bridge.core.model import ModelRequest
from bridge.models.failures import BROKEN_CALL, Refused

MAX_READ_CHARS = 2000
UNWANTED = (
    r"unsupported|not support|unknown|unrecognized|unexpected|not permitted|not allowed"
    r"|not enabled|extra_forbidden"
)


class Sign(NamedTuple):
    """An error asks for a habit if it holds both."""

    subject: str
    complaint: str = ""


SIGNS = {
    Habit.MAX_COMPLETION_TOKENS: Sign(r"max_completion_tokens", rf"{UNWANTED}|\buse\b"),
    Habit.NO_STREAM_OPTIONS: Sign(r"stream_options", UNWANTED),
    Habit.NO_SYSTEM_ROLE: Sign(r"system role|support 'system'|developer instruction", UNWANTED),
    Habit.STRING_CONTENT: Sign(
        r"got null|must not be null|cannot be null|not in 'null'|invalid type: null", r"content"
    ),
    Habit.SHORT_CALL_IDS: Sign(r"length (of )?9", r"tool call id"),
    Habit.NO_USER_AFTER_TOOL: Sign(r"after role", r"role 'user' after role 'tool'"),
    Habit.NEEDS_REASONING: Sign(r"reasoning_content", r"passed back|missing"),
    Habit.REFUSES_REASONING: Sign(r"reasoning_(content|details)|[.']reasoning\b", UNWANTED),
    Habit.NEEDS_SIGNATURE: Sign(r"thought_signature", r"missing"),
    Habit.NO_JSON_SCHEMA: Sign(r"response_format type is unavailable"),
    Habit.NO_INCLUDE: Sign(
        r"encrypted[_ ]content|['\"`.]include\b|: include\b", rf"{UNWANTED}|invalid value"
    ),
    Habit.NO_AUTOMATIC_CACHE: Sign(r"cache_control", UNWANTED),
    Habit.PLAIN_PROPERTY_NAMES: Sign(r"property keys should match"),
}


def demands(refusal: Refused) -> Iterator[Habit]:
    # An error about the model's own call quotes the model, which a caller can have say anything.
    if refusal.status not in (400, 422) or refusal.from_agent or BROKEN_CALL.search(refusal.clues):
        return
    said = f"'{refusal.parameter}' {refusal.clues}"[:MAX_READ_CHARS]
    for habit, (subject, complaint) in SIGNS.items():
        if re.search(subject, said) and re.search(complaint, said):
            yield habit


def could_provoke(request: ModelRequest, habit: Habit) -> bool:
    """Whether an error that asks for `habit` may only be quoting this request."""
    return any(re.search(SIGNS[habit].subject, text.lower()) for text in _texts(request))


def _texts(request: ModelRequest) -> Iterator[str]:
    yield request.instructions
    yield str(request.form.schema) if request.form else ""
    for message in (*request.history, *request.messages):
        for part in message.parts:
            if isinstance(part, str):
                yield part
            elif isinstance(part, ToolResult):
                yield part.text
            elif isinstance(part, ToolCall):
                yield f"{part.id} {part.name} {part.input}"
