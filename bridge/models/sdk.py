"""Requests through the raw call of an official SDK, which builds no object for what it carries."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2

from bridge.models.failures import MAX_ERROR_BYTES
from bridge.models.transport import Response, Transport, Unreachable

# Each request brings its own URL and key. These stop the SDK from looking for any elsewhere.
NO_KEY = "none"
NO_URL = "http://provider.invalid"


class Sdk:
    def __init__(self, name: str, pool: Transport) -> None:
        http = httpx2.AsyncClient(transport=_OnPool(pool), trust_env=False)
        common: dict[str, Any] = {"api_key": NO_KEY, "base_url": NO_URL, "http_client": http}
        self._sdk: Any
        self._client: Any
        if name == "anthropic":
            import anthropic

            self._sdk = anthropic
            self._client = anthropic.AsyncAnthropic(**common, max_retries=0, open_telemetry=False)
        else:
            import openai

            self._sdk = openai
            self._client = openai.AsyncOpenAI(**common, max_retries=0)
        lines = os.environ.get(f"{name.upper()}_CUSTOM_HEADERS", "").split("\n")
        ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
        unwanted = (*ambient, "authorization", "openai-organization", "openai-project")
        self._omitted = {header.lower(): self._sdk.Omit() for header in unwanted}

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[Response]:
        options = {"headers": {**self._omitted, **headers}, "follow_redirects": False}
        call = {"cast_to": httpx2.Response, "options": options, "stream": True}
        try:
            try:
                if body is None:
                    response = await self._client.get(url, **call)
                else:
                    response = await self._client.post(url, content=body, **call)
            except self._sdk.APIStatusError as error:
                response = error.response
            try:
                yield Response(response.status_code, response.headers, response.aiter_bytes())
            finally:
                await response.aclose()
        except self._sdk.APIConnectionError as error:
            cause = error.__cause__
            raise cause if isinstance(cause, Unreachable) else Unreachable("it failed") from None


class _OnPool(httpx2.AsyncBaseTransport):
    """The SDKs' own aiohttp transport keeps cookies and reads error bodies of any size."""

    def __init__(self, pool: Transport) -> None:
        self._pool = pool

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = dict(request.headers)
        del headers["accept-encoding"]  # the pool names those that it can decode
        stack = AsyncExitStack()
        sending = self._pool.send(str(request.url), headers, request.content or None)
        response = await stack.enter_async_context(sending)
        wait = response.headers.get("retry-after", "").encode("ascii", "ignore")
        body = _Body(response, stack)
        return httpx2.Response(response.status, headers={b"retry-after": wait}, stream=body)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response, stack: AsyncExitStack) -> None:
        self._response, self._stack = response, stack

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._response.chunks:
            yield chunk
            size += len(chunk)
            if self._response.status >= 300 and size > MAX_ERROR_BYTES:
                return

    async def aclose(self) -> None:
        await self._stack.aclose()
