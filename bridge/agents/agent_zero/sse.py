"""Agent Zero's SSE endpoint: requests are posted, and their answers come on one stream."""

import aiohttp

from bridge.agents.remote import MAX_RECEIVED_BYTES, DataLines, HttpSession
from bridge.core.messages import Json


class SseConnection:
    """One request at a time. The answer to one that was given up is passed over."""

    def __init__(self, link: HttpSession, response: aiohttp.ClientResponse) -> None:
        self._link, self._peer, self._response = link, link.peer, response
        self._lines = DataLines(response.content, MAX_RECEIVED_BYTES, self._peer.too_long)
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
        with self._peer.reaching():
            if (data := await self._lines.next()) is None:
                raise ConnectionResetError
        return data
