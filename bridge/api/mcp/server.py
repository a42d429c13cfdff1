"""One FastMCP server for every endpoint, caller and catalog."""

from collections.abc import Sequence
from typing import cast

from fastmcp import FastMCP
from fastmcp.prompts import Prompt
from fastmcp.tools import Tool, ToolResult
from fastmcp.utilities.versions import VersionSpec

from bridge.api.mcp.approval import REQUEST_STATE
from bridge.api.mcp.menu import Menu
from bridge.api.mcp.origin import endpoint_of_call, endpoint_of_request
from bridge.api.mcp.tasks import TaskCreated, Tasks
from bridge.api.mcp.tools import failure
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.text import clip
from bridge.service import Service

MAX_NAMES_IN_ERROR = 10


class BridgeServer(FastMCP[None]):
    """Registers nothing, and asks the menu instead, so that a reload needs no new server."""

    def __init__(self, service: Service) -> None:
        settings = service.settings
        super().__init__(
            settings.name,
            version=settings.version,
            mask_error_details=True,
            dereference_schemas=False,
            request_state_security=REQUEST_STATE,
        )
        self.add_extension(Tasks(service))
        self._service = service
        self._last_menu = Menu(service)

    @property
    def _menu(self) -> Menu:
        if self._last_menu.catalog is not self._service.catalog:
            self._last_menu = Menu(self._service)
        return self._last_menu

    async def list_tools(self, *, run_middleware: bool = True) -> Sequence[Tool]:
        return self._menu.tools(*endpoint_of_request(self._service.stdio))

    async def get_tool(self, name: str, version: VersionSpec | None = None) -> Tool | None:
        return self._menu.tool(name, *endpoint_of_request(self._service.stdio))

    async def list_prompts(self, *, run_middleware: bool = True) -> Sequence[Prompt]:
        return self._menu.prompts(*endpoint_of_request(self._service.stdio))

    async def get_prompt(self, name: str, version: VersionSpec | None = None) -> Prompt | None:
        return next((prompt for prompt in await self.list_prompts() if prompt.name == name), None)

    async def call_tool(
        self,
        name: str,
        arguments: Json | None = None,
        *,
        version: VersionSpec | None = None,
        run_middleware: bool = True,
    ) -> ToolResult:
        if await self.get_tool(name) is None:
            names = [tool.name for tool in await self.list_tools()][:MAX_NAMES_IN_ERROR]
            message = f"there is no tool {clip(name, 80)!r}. Tools include: {', '.join(names)}"
            return failure(BridgeError("not_found", message))
        before = endpoint_of_call.set(endpoint_of_request(self._service.stdio))
        try:
            result = await super().call_tool(name, arguments, run_middleware=False)
        finally:
            endpoint_of_call.reset(before)
        # FastMCP sends anything but a `ToolResult` as it is, as it does for an interceptor's.
        return cast(ToolResult, result.task) if isinstance(result, TaskCreated) else result
