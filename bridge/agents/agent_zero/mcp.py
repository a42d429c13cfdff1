"""The little MCP that Agent Zero needs: a handshake, and calls that are answered in plain JSON.

A general client costs about 120 ms a turn, and logs the URL, which here holds the token.
"""

import asyncio
import itertools
from urllib.parse import quote

from bridge import __version__
from bridge.agents.agent_zero.sse import SseConnection
from bridge.agents.remote import HttpReply, HttpSession
from bridge.core.errors import BridgeError
from bridge.core.messages import Json

PROTOCOL = "2025-06-18"
SESSION = "Mcp-Session-Id"
PING_SECONDS = 5.0

CLIENT = {"name": "mcp-agent-bridge", "version": __version__}
INITIALIZE = {
    "id": 0,
    "method": "initialize",
    "params": {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": CLIENT},
}
INITIALIZED = {"method": "notifications/initialized"}


class McpSession:
    def __init__(self, link: HttpSession, token: str | None, project: str | None) -> None:
        self._link, self._peer = link, link.peer
        project = f"/p-{quote(project, safe='')}" if project else ""
        self._root = f"/mcp/t-{quote(token or '', safe='')}{project}"
        # Without the last slash it redirects, and drops the project.
        self._path = f"{self._root}/http/"
        self._headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
        }
        self._ids = itertools.count(1)
        self._stream: SseConnection | None = None

    async def open(self) -> None:
        """Where it runs on anyio 4.14 or later, its HTTP sessions die at once, and SSE works."""
        response = await self._post(INITIALIZE)
        if response.status < 500 and (response.status != 200 or SESSION not in response.headers):
            raise self._refusal(response)
        try:
            await self._confirm(response)
        except BridgeError as failure:
            try:
                await self._open_stream()
            except BridgeError:
                raise failure from None

    async def _confirm(self, initialized: HttpReply) -> None:
        if initialized.status != 200:
            raise self._refusal(initialized)
        self._headers[SESSION] = initialized.headers[SESSION]
        try:
            async with asyncio.timeout(PING_SECONDS):
                await self._post(INITIALIZED)
                if "result" not in await self._exchange({"id": next(self._ids), "method": "ping"}):
                    raise self._peer.garbled()
        except TimeoutError:
            raise self._peer.error("opened an MCP session, and then fell silent") from None

    async def _open_stream(self) -> None:
        with self._peer.reaching():
            response = await self._link.http.get(self._peer.url(f"{self._root}/sse"))
        self._stream = SseConnection(self._link, response)
        await self._stream.begin(self._root)
        await self._exchange(INITIALIZE)
        await self._exchange(INITIALIZED)

    async def call(self, tool: str, arguments: Json) -> Json:
        """The JSON object in the tool's text, which may itself tell of a failure."""
        params = {"name": tool, "arguments": arguments}
        request = {"id": next(self._ids), "method": "tools/call", "params": params}
        match await self._exchange(request):
            case {"result": {"isError": True, "content": [{"text": str(text)}, *_]}}:
                raise self._peer.error(f"failed: {text}")
            case {"error": {"message": str(text)}}:
                raise self._peer.error(f"failed: {text}")
            case {"result": {"content": [{"text": str(text)}, *_]}}:
                return self._peer.parse(text)
        raise self._peer.garbled()

    async def close(self) -> None:
        if self._stream:
            self._stream.close()
        elif SESSION in self._headers:
            await self._link.request("DELETE", self._path, headers=self._headers)

    async def _exchange(self, message: Json) -> Json:
        if self._stream:
            return await self._stream.exchange({"jsonrpc": "2.0", **message})
        response = await self._post(message)
        if response.status != 200:
            raise self._peer.error(f"failed: {response.summary}")
        return self._peer.parse(response.body)

    async def _post(self, message: Json) -> HttpReply:
        body = {"jsonrpc": "2.0", **message}
        return await self._link.request("POST", self._path, body, self._headers)

    def _refusal(self, response: HttpReply) -> BridgeError:
        if response.status in (401, 403):
            return self._peer.error(
                "refused the token. Switch its MCP server on, and copy `token` from its settings"
            )
        # With its MCP server off, it answers 500.
        return self._peer.error(
            f"offers no MCP session (HTTP {response.status}). "
            "Switch its MCP server on, and check that `url` is its root address"
        )
