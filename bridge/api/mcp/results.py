"""A turn's outcome as an MCP tool result."""

import json

from fastmcp.tools import ToolResult
from mcp_types import TextContent

from bridge.api.mcp.files import file_blocks
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.result import Result, is_handle


def success(result: Result, *, desktop: bool) -> ToolResult:
    structured = None
    # Some chat clients show their model nothing else, where there is structured content.
    if result.structured and not desktop:
        value = result.output
        structured = value if isinstance(value, dict) else {"result": value}
    content = text_content(result.text) + _for_the_model(result, desktop=desktop)
    fields = result.fields
    if not result.files:
        return ToolResult(content, structured, {"bridge/turn": fields})
    # The blocks hold their content, which is not sent twice.
    fields["files"] = [{key: each[key] for key in each if key != "data"} for each in result.files]
    return ToolResult([*content, *file_blocks(result.files)], structured, {"bridge/turn": fields})


def _for_the_model(result: Result, *, desktop: bool) -> list[TextContent]:
    """What a calling model needs of the turn's fields, since no chat client shows it `_meta`."""
    fields: Json = {}
    if result.continuation and (desktop or is_handle(result.continuation)):
        fields["continuation"] = result.continuation
    if result.warnings and desktop:
        fields["warnings"] = result.warnings
    return text_content(json.dumps(fields, ensure_ascii=False)) if fields else []


def failure(error: BridgeError) -> ToolResult:
    details = {"code": error.code, "retry_after": error.retry_after, "turn_id": error.turn_id}
    return ToolResult(text_content(str(error)), meta={"bridge/error": details}, is_error=True)


def text_content(text: str) -> list[TextContent]:
    return [TextContent(type="text", text=text)]
