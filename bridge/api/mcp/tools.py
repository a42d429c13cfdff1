"""The bridge's MCP tools: each hands its arguments to the service, and translates the outcome."""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from fastmcp.tools import Tool, ToolResult
from mcp_types import TextContent, ToolAnnotations

from bridge.api.mcp.origin import Origin, current_origin
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.turn import Result
from bridge.service import Service


class BridgeTool(Tool):
    """Skips FastMCP's validation, whose errors are unbounded and echo the caller's input."""

    handle: Callable[[Json, Origin], Awaitable[ToolResult]]

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        try:
            return await self.handle(arguments, current_origin())
        except BridgeError as error:
            return failure(error)


def get_health(service: Service) -> Tool:
    async def handle(arguments: Json, origin: Origin) -> ToolResult:
        return ToolResult(_text(orjson.dumps(service.health(origin.caller, origin.agent)).decode()))

    return BridgeTool(
        name="get_health",
        description="Report whether the agents' models and tool servers work. Spends no tokens.",
        parameters={"type": "object", "properties": {}},
        annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False),
        handle=handle,
    )


def success(result: Result) -> ToolResult:
    structured = None
    if result.output:
        value = result.output.value
        structured = value if isinstance(value, dict) else {"result": value}
    return ToolResult(_text(result.text), structured, {"bridge/turn": result.fields})


def failure(error: BridgeError) -> ToolResult:
    details = {"code": error.code, "retry_after": error.retry_after, "turn_id": error.turn_id}
    return ToolResult(_text(str(error)), meta={"bridge/error": details}, is_error=True)


def _text(text: str) -> list[TextContent]:
    return [TextContent(type="text", text=text)]
