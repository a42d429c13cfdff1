"""How bytes reach a provider. Each way is loaded in a thread, when a model first needs it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from bridge.models.pool import Pool

T = TypeVar("T")


class Unreachable(Exception):
    """The connection could not be made, or it broke. The text holds no URL."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # looked up in any letter case
    chunks: AsyncIterator[bytes]


class Transport(Protocol):
    def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AbstractAsyncContextManager[Response]:
        """POST the body, or GET without one. Follows no redirect; raises `Unreachable`."""


class Once(Generic[T]):
    """A value that is slow to make: made in a thread, once, whoever asks and whoever gives up."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._task: asyncio.Future[T] | None = None

    async def get(self) -> T:
        if self._task is None:
            self._task = asyncio.ensure_future(asyncio.to_thread(self._make))
        return await asyncio.shield(self._task)


class Transports:
    """One pool of connections, used directly or by an SDK. Keys travel with each request."""

    def __init__(self) -> None:
        self._loaded = Once(_new_pool)
        self._pool: Pool | None = None
        self._sdks: dict[str, Once[Transport]] = {}

    async def get(self, sdk: str | None) -> Transport:
        pool = self._pool = self._pool or await self._loaded.get()
        if sdk is None:
            return pool
        if sdk not in self._sdks:
            self._sdks[sdk] = Once(lambda: _through(sdk, pool))
        return await self._sdks[sdk].get()

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()


def _new_pool() -> "Pool":
    from bridge.models.pool import Pool

    return Pool()


def _through(sdk: str, pool: Transport) -> Transport:
    from bridge.models.sdk import Sdk

    return Sdk(sdk, pool)
