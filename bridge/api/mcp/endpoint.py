"""Streamable HTTP at `/mcp` and at each agent's own path."""

import asyncio
from contextlib import AbstractAsyncContextManager

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from bridge.api.http import as_utf8, caller_of, header, read_body
from bridge.api.mcp.delivery import DELIVERY, Delivery
from bridge.api.mcp.exchange import Exchange, read_call
from bridge.api.mcp.origin import AGENT
from bridge.api.mcp.server import BridgeServer
from bridge.compat.fastmcp import transport_of
from bridge.service import Service

PATH = "/mcp"
DRAIN_CHECK_SECONDS = 1.0
NO_LIMIT = 2**62  # the guard enforces `server.max_request_bytes`, which a reload may change


class McpEndpoint:
    """An ASGI app that takes requests as clients really send them, and hands them to FastMCP."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._server = BridgeServer(service)
        self._app = self._server.http_app(PATH, stateless_http=True, max_request_body_size=NO_LIMIT)
        self._transport = transport_of(self._app)

    def routes(self) -> list[Route]:
        return [Route(PATH, self), Route("/agents/{agent}/mcp", self)]

    def lifespan(self) -> AbstractAsyncContextManager[object]:
        return self._app.lifespan(self._app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if agent := scope["path_params"].get("agent"):
            self._service.catalog.agent(agent, caller_of(scope))
        send = Delivery(scope, send)
        headers = [each for each in scope["headers"] if each[0] != b"accept"]
        headers.append((b"accept", b"application/json, text/event-stream"))
        unread = [as_utf8(await read_body(Request(scope, receive)))]
        scope = {**scope, "path": PATH, "headers": headers, AGENT: agent, DELIVERY: send}

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        if call := read_call(scope, unread[0]):
            unread.clear()
            await Exchange(call, Request(scope, receive), send).serve(self._server)
        elif header(scope, b"mcp-method") == "subscriptions/listen":
            await self._listen(scope, replay, send)
        else:
            await self._transport(scope, replay, send)

    async def _listen(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A subscription never ends by itself, and would hold up a drain."""
        stream = asyncio.ensure_future(self._transport(scope, receive, send))
        try:
            while not (await asyncio.wait([stream], timeout=DRAIN_CHECK_SECONDS))[0]:
                if self._service.draining:
                    return await send({"type": "http.response.body"})
            return stream.result()
        finally:
            stream.cancel()
