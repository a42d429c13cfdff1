"""A turn's outcome as an MCP tool result."""

from fastmcp.tools import ToolResult
from mcp_types import TextContent

from bridge.core.errors import BridgeError
from bridge.core.result import Result


def success(result: Result) -> ToolResult:
    structured = None
    if result.structured:
        value = result.output
        structured = value if isinstance(value, dict) else {"result": value}
    return ToolResult(text_content(result.text), structured, {"bridge/turn": result.fields})


def failure(error: BridgeError) -> ToolResult:
    details = {"code": error.code, "retry_after": error.retry_after, "turn_id": error.turn_id}
    return ToolResult(text_content(str(error)), meta={"bridge/error": details}, is_error=True)


def text_content(text: str) -> list[TextContent]:
    return [TextContent(type="text", text=text)]
