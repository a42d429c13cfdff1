"""The tools that an MCP server lists."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from bridge.core.messages import Json, ToolCall
from bridge.core.run import Run
from bridge.core.text import encodable
from bridge.core.tool import Tool, ToolOutput
from bridge.tools.loading import Unusable
from bridge.tools.schemas import Checker, offered

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client import MCPMessage, SendNext

MAX_PAGES = 1000
MAX_TOOLS = 5000

Call = Callable[[str, ToolCall, Run], Awaitable[ToolOutput]]

log = logging.getLogger(__name__)


class Listing:
    """One version of a server's list. Costly to build, and so compared by identity."""

    def __init__(self, server: str, entries: list[Json], call: Call) -> None:
        self.entries = entries
        self.tools: dict[str, Tool] = {}  # by the server's own names
        self.left_out: dict[str, str] = {}  # the warning for each
        for entry in entries:
            name = entry["name"]
            try:
                self.tools[name] = _tool(server, entry, call)
            except Unusable as error:
                self.left_out[name] = f"the tool {server}/{name} was left out: {error}"
                log.warning("%s", self.left_out[name])


def _tool(server: str, entry: Json, call: Call) -> Tool:
    name, schema = entry["name"], entry.get("inputSchema") or {}
    hints = _mapping(entry.get("annotations"))
    read_only = hints.get("readOnlyHint") is True
    return Tool(
        f"{server}__{name}",
        label=f"{server}/{name}",
        description=encodable(str(entry.get("description") or entry.get("title") or "")),
        schema=offered(schema),
        call=partial(call, name),
        check=Checker(f"{server}/{name}", schema).problems,
        read_only=read_only,
        destructive=not read_only and hints.get("destructiveHint") is not False,
    )


async def read_entries(client: Client) -> list[Json]:
    """Every page of the list, as sent. The client must have `be_lenient` as middleware."""
    entries: dict[str, Json] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        entries |= {tool.name: _mapping(tool.meta) for tool in page.tools}
        if len(entries) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            # Sorted, since a list in a new order would cost providers' prompt caches.
            return [entries[name] for name in sorted(entries)]
    raise ValueError(f"it lists more than {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")


async def be_lenient(message: MCPMessage[Any], send: SendNext) -> Json:
    """The SDK refuses a whole list for one odd entry, so entries pass it by inside `_meta`.

    It also refuses a result that has only structured content.
    """
    result = await send(message)
    if message.method == "tools/call" and "structuredContent" in result:
        return {"content": []} | result
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    named = [each for each in result["tools"] if isinstance(_mapping(each).get("name"), str)]
    return result | {"tools": [_wrapped(entry) for entry in named]}


def _wrapped(entry: Json) -> Json:
    # The SDK needs the properties, to know which arguments are repeated in headers.
    properties = _mapping(_mapping(entry.get("inputSchema")).get("properties"))
    plain = {name: _mapping(each) for name, each in properties.items()}
    schema = {"type": "object", "properties": plain}
    return {"name": entry["name"], "inputSchema": schema, "_meta": entry}


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
