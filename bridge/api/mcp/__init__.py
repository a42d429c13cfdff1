"""The MCP API, over streamable HTTP and stdio."""

from bridge.api.mcp.endpoint import McpEndpoint
from bridge.api.mcp.server import BridgeServer

__all__ = ["BridgeServer", "McpEndpoint"]
