"""Agent Zero's SSE endpoint: requests are posted, and their answers come on one stream."""

import aiohttp

from bridge.agents.remote import MAX_RECEIVED_BYTES, HttpSession
from bridge.core.messages import Json


class SseConnection:
    """One request at a time. The answer to one that was given up is passed over."""

    def __init__(self, link: HttpSession, response: aiohttp.ClientResponse) -> None:
        self._link, self._peer, self._response = link, link.peer, response
        self._received = bytearray()
        self._path = ""

    async def begin(self, root: str) -> None:
        if self._response.status != 200:
            raise self._peer.error(f"offers no stream (HTTP {self._response.status})")
        # Only the query is taken: the path that it names lacks the project, and a proxy's prefix.
        query = (await self._data()).decode(errors="replace").partition("?")[2]
        self._path = f"{root}/messages/?{query}"

    async def exchange(self, message: Json) -> Json:
        response = await self._link.request("POST", self._path, message)
        if response.status >= 300:
            raise self._peer.error(f"failed: {response.summary}")
        while "id" in message:
            answer = self._peer.parse(await self._data())
            if answer.get("id") == message["id"] and "method" not in answer:
                return answer
        return {}

    def close(self) -> None:
        self._response.close()

    async def _data(self) -> bytes:
        while not (line := await self._line()).startswith(b"data:"):
            pass
        return line.removeprefix(b"data:").strip()

    async def _line(self) -> bytes:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            if (searched := len(self._received)) > MAX_RECEIVED_BYTES:
                raise self._peer.error(f"sent more than {MAX_RECEIVED_BYTES >> 20} MiB at once")
            with self._peer.reaching():
                if not (chunk := await self._response.content.readany()):
                    raise ConnectionResetError
            self._received += chunk
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return line
