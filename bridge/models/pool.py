"""HTTP connections to providers, on aiohttp: as many as there are calls, and no cookies."""

import asyncio
import os
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from bridge.models.transport import Response, Unreachable

CONNECT_SECONDS = 10.0
GATHER_SECONDS = 0.04  # 25 updates a second still look smooth
READS_BEFORE_GATHERING = 4  # the first words are never held back
SMALL_READ_BYTES = 16 * 1024
MAX_JOINED_BYTES = 256 * 1024
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Body(aiohttp.Payload):
    """Bytes written as they are. aiohttp warns of raw bytes past 1 MB, and copies a file's."""

    def __init__(self, body: bytes) -> None:
        super().__init__(body, content_type="application/json")
        self._body = body

    @property
    def size(self) -> int:
        return len(self._body)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._body.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        if len(self._body) > MAX_JOINED_BYTES:
            writer.send_headers()  # or the body would be copied, to join them in one write
        await writer.write(self._body)


class Pool:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        # aiohttp's own `trust_env` would look again, in a thread, for every request.
        self._proxies = urllib.request.getproxies_environment()
        self._route = lru_cache(maxsize=256)(self._find_route)

    def _find_route(self, address: str) -> tuple[URL, str | None]:
        url = URL(address)
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or url.host in LOOPBACK or bypass(f"{url.host}:{url.port}", self._proxies):
            return url, None
        return url, proxy if "://" in proxy else f"http://{proxy}"

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[Response]:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )
        try:
            target, proxy = self._route(url)
            response = await self._session.request(
                "GET" if body is None else "POST",
                target,
                headers=headers,
                data=body and _Body(body),
                proxy=proxy,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Unreachable(_cause(error)) from None
        try:
            yield Response(response.status, response.headers, _Chunks(response))
        finally:
            response.release()  # an unfinished response takes its connection with it

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class _Chunks:
    """All that has arrived, at each read."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._small_reads = 0

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        if self._small_reads >= READS_BEFORE_GATHERING:
            await self._let_gather()
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Unreachable(_cause(error)) from None
        if not chunk:
            raise StopAsyncIteration
        self._small_reads = self._small_reads + 1 if len(chunk) < SMALL_READ_BYTES else 0
        return chunk

    async def _let_gather(self) -> None:
        """Waking costs more than parsing, so tokens are left to pile up in the kernel."""
        connection = self._response.connection
        if connection and (transport := connection.transport) and not transport.is_closing():
            transport.pause_reading()
            try:
                await asyncio.sleep(GATHER_SECONDS)
            finally:
                if not transport.is_closing():
                    transport.resume_reading()


def _cause(error: Exception) -> str:
    """In words of our own, since aiohttp's may hold a URL with a key in it."""
    match error:
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return "the proxy in HTTP_PROXY or HTTPS_PROXY failed"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted; SSL_CERT_FILE names further authorities"
        case aiohttp.ClientSSLError():
            return "TLS failed"
        case aiohttp.ClientConnectorDNSError():
            return "its name is unknown"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
        case aiohttp.ClientConnectorError() | TimeoutError():
            return "it accepts no connection"
        case ValueError():
            return "its URL, headers or proxy cannot be used together"
    return "the connection broke"
