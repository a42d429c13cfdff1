"""Which tools and prompts an endpoint offers a caller. Built once for each catalog."""

from typing import Any

from fastmcp.prompts import Prompt, PromptResult
from fastmcp.tools import Tool

from bridge.api.mcp import schemas, tools, turns
from bridge.api.mcp.generate import generate_tool
from bridge.catalog import Entry
from bridge.core.run import Caller
from bridge.service import Service

OWN_NAME = "send_message"  # on an agent's own endpoint


class HistoryPrompt(Prompt):
    """Clients of stateful agent servers load a conversation from this prompt."""

    async def render(self, arguments: dict[str, Any] | None = None) -> PromptResult:
        return PromptResult([])


class Menu:
    def __init__(self, service: Service) -> None:
        self.catalog = service.catalog
        self._service = service
        self._agents_by_tool = {self._tool_name(name): name for name in self.catalog.exposed}
        self._health = tools.get_health(service)
        self._get_reply = [] if service.long.max_wait is None else [turns.get_reply(service)]
        self._resume = turns.resume(service)
        self._built: dict[tuple[str, str], Tool] = {}

    def tools(self, caller: Caller, agent: str | None) -> list[Tool]:
        listed = []
        for entry in self._entries(caller, agent):
            tool = self._send_message(entry, OWN_NAME if agent else self._tool_name(entry.name))
            tool.annotations = schemas.annotations(entry)
            listed.append(tool)
        return listed + self._own_tools(caller, agent)

    def tool(self, name: str, caller: Caller, agent: str | None) -> Tool | None:
        if agent:
            wanted = agent if name in (OWN_NAME, agent) else None
        else:
            wanted = self._agents_by_tool.get(name)
        if wanted in self.catalog.exposed and caller.may_use(wanted):
            return self._send_message(self.catalog.exposed[wanted], name)
        # Never listed: some clients show their model the token, and a model must not approve.
        if name == self._resume.name:
            gated = any(entry.settings.approve for entry in self._entries(caller, agent))
            return self._resume if gated else None
        return next((tool for tool in self._own_tools(caller, agent) if tool.name == name), None)

    def prompts(self, caller: Caller, agent: str | None) -> list[Prompt]:
        return [
            HistoryPrompt(
                name=f"{entry.name}_history",
                description="Always empty: the bridge keeps no conversation.",
            )
            for entry in self._entries(caller, agent)
        ]

    def _own_tools(self, caller: Caller, agent: str | None) -> list[Tool]:
        """The bridge's own tools, as opposed to the agents'."""
        entries, own = self._entries(caller, agent), [self._health, *self._get_reply]
        if generating := [entry.name for entry in entries if entry.settings.generate]:
            own.append(generate_tool(self._service, generating))
        return own

    def _entries(self, caller: Caller, agent: str | None) -> list[Entry]:
        return [entry for entry in self._service.agents(caller) if agent in (None, entry.name)]

    def _tool_name(self, agent: str) -> str:
        return self.catalog.settings.tool_name.replace("{agent}", agent)

    def _send_message(self, entry: Entry, name: str) -> Tool:
        if (entry.name, name) not in self._built:
            self._built[entry.name, name] = turns.send_message(self._service, entry, name)
        return self._built[entry.name, name]
