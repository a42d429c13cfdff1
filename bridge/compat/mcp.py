"""What the bridge needs of the MCP SDK's client, beyond its documented API."""

import codecs
import logging
from collections.abc import Callable
from encodings import utf_8
from typing import Any, Self

import httpx2
from mcp.shared.exceptions import MCPError, SessionNotFoundError

MAX_MESSAGE_BYTES = 64 * 2**20  # from a server: one line, event or body
BOUNDED_UTF_8 = "bridge_bounded_utf_8"  # the encoding to give `stdio_client`

log = logging.getLogger(__name__)


def never_arrived(error: MCPError) -> bool:
    # The SDK also fails to connect while it resumes the answer of a call that did arrive.
    refused = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    at_first_send = error.message.startswith("HTTP request failed")
    return isinstance(error, SessionNotFoundError) or (refused and at_first_send)


class Watched:
    """A stream of messages that reports its end, which the SDK keeps to itself."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._on_end()
        await self._stream.aclose()


class _BoundedLines(utf_8.IncrementalDecoder):
    """The SDK gathers a line of stdout without limit, and lets only a decoder see it grow."""

    _length = 0  # of the line so far

    def decode(self, input: Any, final: bool = False) -> str:
        first, *others = input.split(b"\n")
        if self._length + len(first) > MAX_MESSAGE_BYTES:
            log.warning("a tool server sent more than %d bytes at once", MAX_MESSAGE_BYTES)
            raise ConnectionError  # the SDK takes it as a broken pipe, and stops the server
        self._length = len(others[-1]) if others else self._length + len(first)
        return super().decode(input, final)


_codec = codecs.CodecInfo(utf_8.encode, utf_8.decode, incrementaldecoder=_BoundedLines)
codecs.register({BOUNDED_UTF_8: _codec}.get)
