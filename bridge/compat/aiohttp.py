"""aiohttp below its documented API, and as the SDKs wrap it."""

import asyncio
from collections.abc import Callable

import aiohttp
import httpx2
from aiohttp.abc import AbstractStreamWriter

MAX_JOINED_BYTES = 256 * 1024


class RawBody(aiohttp.Payload):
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


async def leave_unread(response: aiohttp.ClientResponse, seconds: float) -> None:
    """Wait, while what arrives stays in the kernel and wakes nobody."""
    connection = response.connection
    if connection and (transport := connection.transport) and not transport.is_closing():
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


def use_sessions(client: httpx2.AsyncClient, session: Callable[[], aiohttp.ClientSession]) -> None:
    """For an SDK's `DefaultAioHttpClient`, whose own sessions keep cookies and limit calls."""
    for transport in filter(None, [client._transport, *client._mounts.values()]):
        transport.client = session  # type: ignore[attr-defined]


def response_under(response: httpx2.Response) -> aiohttp.ClientResponse:
    """Of a response from such a client."""
    found: aiohttp.ClientResponse = response.stream._stream._aiohttp_response  # type: ignore[union-attr]
    return found
