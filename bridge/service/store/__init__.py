"""The only state that the bridge keeps: sealed, expiring, in this process and in any Redis."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bridge.core.run import Caller
from bridge.core.seal import Sealer, open_for, seal_for
from bridge.service.store.memory import MemoryStore
from bridge.service.store.redis import RedisDown, RedisStore, needs_shared_store, open_redis

__all__ = ["MemoryStore", "RedisDown", "RedisStore", "Store", "needs_shared_store", "open_redis"]


class Store:
    """JSON values of one kind, each readable by its caller alone. They outlast Redis's absence."""

    def __init__(
        self,
        kind: str,
        seconds: float,
        memory: MemoryStore,
        redis: RedisStore | None,
        sealer: Callable[[], Sealer],
    ) -> None:
        self._kind, self._seconds, self._sealer = kind, seconds, sealer
        self._memory, self._redis = memory, redis
        self._unsent: set[str] = set()  # what Redis has yet to take

    async def put(self, key: str, value: Any, caller: Caller) -> list[str]:
        """Gives the keys that were removed from Redis to make room."""
        dropped = self._memory.put(key, await self._seal(value, caller), self._seconds, caller.id)
        if self._redis:
            self._unsent.add(key)
            if await self.send(key) and dropped:
                with suppress(RedisDown):
                    await self._redis.delete(dropped)
                    return dropped
        return []

    async def publish(self, key: str, value: Any, caller: Caller) -> bool:
        """For other replicas only, and taking no room here. False if they could not be told."""
        self._unsent.discard(key)
        try:
            if self._redis:
                await self._redis.put(key, await self._seal(value, caller), self._seconds)
        except RedisDown:
            return False
        return True

    async def send(self, key: str) -> bool:
        """Pass a value on to Redis, if that is still to do. False: try again later."""
        try:
            if self._redis and key in self._unsent and (sealed := self._memory.get(key)):
                await self._redis.put(key, sealed, self._seconds)
        except RedisDown:
            return False
        self._unsent.discard(key)
        return True

    async def get(
        self, key: str, caller: Caller, reserve: Callable[[int], None] | None = None
    ) -> tuple[Any, float]:
        """The value or None, and how long ago Redis took it. Raises `RedisDown`.

        `reserve` is told its size before it is opened, since a request of a few bytes can fetch
        a value of any size, any number of times.
        """
        sealed, age = self._memory.get(key), 0.0
        # Redis comes first, since another replica may have written since.
        if self._redis and key not in self._unsent:
            try:
                newest, seconds_left = await self._redis.get(key)
            except RedisDown:
                if sealed is None:
                    raise
            else:
                if newest:  # its age is by Redis's clock, so the replicas' clocks need not agree
                    sealed, age = newest, self._seconds - seconds_left
        if sealed and reserve:
            reserve(len(sealed) * 3 // 4)  # without its base64
        return sealed and await open_for(self._sealer(), sealed, self._kind, caller), age

    async def _seal(self, value: Any, caller: Caller) -> str:
        return await seal_for(self._sealer(), value, self._kind, caller, self._seconds)
