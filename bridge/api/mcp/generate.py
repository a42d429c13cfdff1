"""The `generate` tool."""

from fastmcp.server.dependencies import get_context
from fastmcp.tools import Tool, ToolResult
from mcp_types import ToolAnnotations

from bridge.api.mcp.origin import Origin
from bridge.api.mcp.progress import Notifier
from bridge.api.mcp.tools import BridgeTool, success
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.inputs import read_text
from bridge.service import Call, Service
from bridge.service.generate import generate


def generate_tool(service: Service, agents: list[str]) -> Tool:
    """For a caller who may generate with these agents."""

    async def handle(arguments: Json, origin: Origin) -> ToolResult:
        rest = dict(arguments)
        agent = read_text(rest.pop("agent", None), "agent") or (agents[0] if only else "")
        if not agent:
            raise BridgeError("invalid_request", f"agent must be one of {', '.join(agents)}")
        if origin.agent not in (None, agent):
            raise BridgeError("not_found", f"this endpoint serves only {origin.agent}. Use /mcp")
        async with Notifier(get_context()) as notifier:
            call = Call(origin.caller, notifier, traceparent=origin.traceparent)
            return success(await generate(service, agent, rest, call))

    only = len(agents) == 1
    return BridgeTool(
        name="generate",
        description="Prompt an agent's model directly, without its instructions, tools or history.",
        parameters={
            "type": "object",
            "properties": {
                "agent": {"type": "string", "enum": agents, "description": "Whose model to use."},
                "prompt": {"type": "string"},
                "system_prompt": {"type": "string"},
                "override_model": {"type": "string", "description": "Another permitted model."},
                "response_schema": {"type": "object", "description": "A JSON Schema."},
            },
            "required": ["prompt"] if only else ["agent", "prompt"],
        },
        annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False),
        handle=handle,
    )
