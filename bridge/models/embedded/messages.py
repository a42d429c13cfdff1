"""A request as the child process takes it, and the calls that come back."""

import json
from typing import Any

from bridge.core.messages import ToolCall
from bridge.core.model import ModelRequest
from bridge.core.text import encodable
from bridge.core.tool import Toolset
from bridge.models.codec import decode
from bridge.models.conversation import result_text, tidy

DEFAULT_INSTRUCTIONS = "You are a helpful assistant."
UNREADABLE = 'a call must be one JSON object, as {"name": "…", "arguments": {…}}'


def to_chat(request: ModelRequest) -> list[tuple[str, str]]:
    """A `templates.Chat`. Where no tools are on offer, earlier calls are told in words."""
    chat = [("system", request.instructions or DEFAULT_INSTRUCTIONS)]
    for message in tidy(request, maker=""):
        chat += [("result", result_text(result)) for result in message.results]
        chat += [(message.role, message.text)] if message.text else []
        chat += [("call", _json(name=call.name, arguments=call.input)) for call in message.calls]
    return [(role, encodable(text)) for role, text in chat]


def to_tools(tools: Toolset) -> list[str]:
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in tools.by_name.values()
    )
    return [encodable(_json(type="function", function=function)) for function in functions]


def read_call(text: str) -> ToolCall:
    """Without an id, which the loop gives it. The model is told of a call that is garbled."""
    call = _object(text) or {}
    name, arguments = call.get("name"), _object(call.get("arguments") or {})
    if not isinstance(name, str) or arguments is None:
        return ToolCall("", name if isinstance(name, str) else "unnamed", {}, UNREADABLE)
    return ToolCall("", name, arguments)


def _object(value: Any) -> dict[str, Any] | None:
    try:
        value = decode(value) if isinstance(value, str) else value
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _json(**fields: Any) -> str:
    return json.dumps(fields, ensure_ascii=False)  # with the spaces that the model was trained on
