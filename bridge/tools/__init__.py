"""Where tools come from: MCP servers, Python functions, sub-agents and skills. Also hooks."""

from bridge.tools.code import Code
from bridge.tools.hooks import load_hooks
from bridge.tools.mcp import ToolServers
from bridge.tools.toolbox import Toolbox

__all__ = ["Code", "ToolServers", "Toolbox", "load_hooks"]
