"""The little MCP that Agent Zero needs: a handshake, and calls that are answered in plain JSON.

A general client costs about 120 ms a turn, and logs the URL, which here holds the token.
"""

import itertools
from urllib.parse import quote

from bridge import __version__
from bridge.agents.remote import HttpReply, HttpSession
from bridge.core.errors import BridgeError
from bridge.core.messages import Json

PROTOCOL = "2025-06-18"
SESSION = "Mcp-Session-Id"


class McpSession:
    def __init__(self, link: HttpSession, token: str | None, project: str | None) -> None:
        self._link, self._peer = link, link.peer
        project = f"/p-{quote(project, safe='')}" if project else ""
        # Without the last slash it redirects, and drops the project.
        self._path = f"/mcp/t-{quote(token or '', safe='')}{project}/http/"
        self._headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
        }
        self._ids = itertools.count(1)

    async def knock(self) -> None:
        """Get past the token check with a session that does not exist, which leaves nothing."""
        self._headers[SESSION] = "0" * 32
        response = await self._post({"id": 0, "method": "ping"})
        if response.status not in (400, 404) or "session" not in response.text.lower():
            raise self._refusal(response)

    async def open(self) -> None:
        client = {"name": "mcp-agent-bridge", "version": __version__}
        params = {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client}
        response = await self._post({"id": 0, "method": "initialize", "params": params})
        if response.status != 200 or SESSION not in response.headers:
            raise self._refusal(response)
        self._headers[SESSION] = response.headers[SESSION]
        await self._post({"method": "notifications/initialized"})

    async def call(self, tool: str, arguments: Json) -> Json:
        """The JSON object in the tool's text, which may itself tell of a failure."""
        params = {"name": tool, "arguments": arguments}
        response = await self._post(
            {"id": next(self._ids), "method": "tools/call", "params": params}
        )
        if response.status != 200:
            raise self._peer.error(f"failed: {response.summary}")
        match self._peer.parse(response.body):
            case {"result": {"isError": True, "content": [{"text": str(text)}, *_]}}:
                raise self._peer.error(f"failed: {text}")
            case {"error": {"message": str(text)}}:
                raise self._peer.error(f"failed: {text}")
            case {"result": {"content": [{"text": str(text)}, *_]}}:
                return self._peer.parse(text)
        raise self._peer.garbled()

    async def close(self) -> None:
        if SESSION in self._headers:
            await self._link.request("DELETE", self._path, headers=self._headers)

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
