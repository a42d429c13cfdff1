"""An MCP server that is already running, at a URL."""

import asyncio
import json
import ssl
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from bridge import net
from bridge.compat.mcp import MAX_MESSAGE_BYTES, JsonLines
from bridge.config import McpServerSettings
from bridge.core.text import redact

if TYPE_CHECKING:
    from bridge.tools.mcp.login import Login

CONNECT_SECONDS = 10.0
# Below the 5 s of uvicorn and Node.js, or a call could meet a connection as the server closes it.
KEEP_ALIVE_SECONDS = 4.0

PING_SECONDS = 10.0
SESSION_HEADERS = ("mcp-session-id", "mcp-protocol-version", "accept")


class Endpoint:
    """The HTTP side of one connection. `token` replaces any configured Authorization header."""

    def __init__(
        self,
        settings: McpServerSettings,
        token: str | None,
        on_lost: Callable[[str], None],
        login: "Login | None",
    ) -> None:
        self._login = login
        self._settings, self._token, self._on_lost = settings, token, on_lost
        self._status = 0  # of the latest answer

    @property
    def unauthorized(self) -> bool:
        return self._status in (401, 403)

    @property
    def turned_away(self) -> bool:
        """As a server does with a request that lacks a header."""
        return self.unauthorized or self._status in (400, 422)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url, limit = self._settings.url or "", MAX_MESSAGE_BYTES
        client = self._client(await asyncio.to_thread(net.tls))
        if self._settings.transport == "sse":
            factory: Any = lambda **_: client  # noqa: E731
            async with sse_client(url, httpx_client_factory=factory, max_sse_event_size=limit) as s:
                yield s
        else:
            async with (
                client,
                streamable_http_client(
                    url,
                    http_client=client,
                    max_sse_event_size=limit,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams

    def explain(self, error: BaseException, *, used: bool) -> str:
        """Why the server could not be used. Never gives the URL, which may hold a key.

        Once it has been `used`, its words may quote a caller, and are not given either.
        """
        if self.unauthorized:
            own = "`oauth`" if self._login else "`headers`, or set `oauth: true` for a login"
            whose = "the caller's token" if self._token else f"the bridge. Check its {own}"
            return f"HTTP {self._status}: it refused {whose}"
        if self._status >= 300:
            return f"it answered HTTP {self._status}. Check its `url` and `transport`"
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        text = str(cause) if isinstance(cause, httpx2.ConnectError) else type(cause).__name__
        if isinstance(cause, httpx2.HTTPError):
            return f"{text}. Check that it is running, and its `url`"
        if used:
            return "it stopped listing its tools"
        tokens = self._login.tokens if self._login else [self._token]
        return f"{redact(str(error), *tokens)}. Check its `url` and `transport`"

    def _client(self, tls: ssl.SSLContext) -> httpx2.AsyncClient:
        headers = httpx2.Headers(self._settings.headers)
        headers["Accept-Encoding"] = "identity"  # so that the size limit means what it says
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        client = httpx2.AsyncClient(
            headers=headers,
            auth=self._login.auth if self._login else None,
            verify=tls,
            mounts=net.NEVER_PROXIED,
            # Each call has a time limit of its own, and turns are limited before they get here.
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
        )
        client.event_hooks = {"response": [partial(self._inspect, client)]}
        return client

    async def _inspect(self, client: httpx2.AsyncClient, response: httpx2.Response) -> None:
        request, sse = response.request, self._settings.transport == "sse"
        if response.is_error or "text/event-stream" not in response.headers.get("content-type", ""):
            response.stream = _Bounded(response.stream)
        if response.headers.get("content-encoding", "identity") == "identity":
            response.stream = _Parsable(response.stream)
        if self._login:
            self._login.saw(request)
            if response.status_code == 401:
                return  # the SDK sends it again with a new token, or raises
        if request.method == "POST" or sse:
            self._status = response.status_code
        if request.method != "POST" or not response.is_error:
            return
        if sse:
            # The SDK stops sending after this, and tells nobody.
            self._on_lost(f"it answered HTTP {response.status_code}")
        elif response.status_code in (400, 404) and is_call(request):
            # The SDK takes a 404 for a forgotten session, and the call is then sent again.
            response.status_code = 404 if await was_turned_away(response, client) else 400


class _Bounded(httpx2.AsyncByteStream):
    """A plain body. The SDK limits only the events of a stream."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(aiter(self._stream)) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                    raise httpx2.StreamError(f"it is larger than {MAX_MESSAGE_BYTES:,} bytes")
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Parsable(_Bounded):
    """A body or a stream, without the characters for which the SDK would refuse a message."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        lines = JsonLines()
        async with aclosing(aiter(self._stream)) as chunks:
            async for chunk in chunks:
                # A line that is too long is let through, to meet the SDK's limit.
                if text := lines.feed(chunk, final=len(lines.held) > MAX_MESSAGE_BYTES):
                    yield text.encode()
        yield lines.feed(b"", final=True).encode()


def is_call(request: httpx2.Request) -> bool:
    """Whether it is a tool call within a session."""
    in_session = "mcp-session-id" in request.headers
    return in_session and json.loads(request.content).get("method") == "tools/call"


async def was_turned_away(refusal: httpx2.Response, client: httpx2.AsyncClient) -> bool:
    """A tool that ran can fail with any status and words. But a ping does not then fail alike."""
    request = refusal.request
    headers = {name: request.headers[name] for name in SESSION_HEADERS if name in request.headers}
    ping = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "ping"}
    try:
        body = await refusal.aread()
        # Servers modelled on the TypeScript SDK's examples say 400, where the standard says 404.
        if refusal.status_code == 400 and b"session" not in body.lower():
            return False
        async with client.stream(
            "POST", request.url, json=ping, headers=headers, timeout=PING_SECONDS
        ) as answer:
            if answer.status_code != refusal.status_code:
                return False
            return _rpc_message(await answer.aread()) == _rpc_message(body)
    except (httpx2.HTTPError, httpx2.StreamError):
        return False


def _rpc_message(body: bytes) -> object:
    try:
        return json.loads(body)["error"]["message"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
