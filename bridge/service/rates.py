"""How often each caller may start a turn."""

import hashlib
import time
from collections import OrderedDict, deque
from functools import cache, partial
from time import monotonic

from limits import RateLimitItem, parse
from limits.aio.storage import RedisStorage
from limits.aio.strategies import MovingWindowRateLimiter as SharedLimiter

from bridge.service.store.redis import Breaker, RedisDown, RedisStore


class Rates:
    """Counts in Redis where there is one that answers, and otherwise in this process."""

    def __init__(self, redis: RedisStore | None) -> None:
        self._local = _LocalLimiter()
        self._redis = redis
        self._breaker = Breaker()
        if redis:
            storage = RedisStorage(
                "async+redis://",
                implementation="redispy",
                key_prefix="bridge:rate",
                connection_pool=redis.pool,  # type: ignore[arg-type]
            )
            self._limiter = SharedLimiter(storage)

    async def seconds_to_wait(self, caller: str, rate: str) -> float | None:
        """Count a turn, or say how long it is until one is allowed."""
        limit = _parse(rate)
        if self._redis and self._breaker.may_try():
            try:
                wait = await self._redis.ask(partial(_hit, self._limiter, limit, caller))
            except RedisDown:
                self._breaker.trip()
            else:
                self._breaker.reset()
                if wait is None:  # here too, so that losing Redis gives nobody a fresh allowance
                    self._local.hit(limit, caller)
                return wait
        return self._local.hit(limit, caller)


class _LocalLimiter:
    """The library's own never forgets a caller, and starts a thread that walks all of them."""

    def __init__(self) -> None:
        # When each counted turn leaves its window. The caller counted longest ago comes first.
        self._windows: OrderedDict[tuple[str, RateLimitItem], deque[float]] = OrderedDict()

    def hit(self, limit: RateLimitItem, caller: str) -> float | None:
        windows, now = self._windows, monotonic()
        while windows and next(iter(windows.values()))[-1] <= now:
            windows.popitem(last=False)
        window = windows.setdefault((caller, limit), deque())
        while window and window[0] <= now:
            window.popleft()
        if len(window) >= limit.amount:
            return window[0] - now
        window.append(now + limit.get_expiry())
        windows.move_to_end((caller, limit))
        return None


async def _hit(limiter: SharedLimiter, limit: RateLimitItem, caller: str) -> float | None:
    key = hashlib.sha256(caller.encode()).hexdigest()  # a token's subject may be an email address
    if await limiter.hit(limit, key):
        return None
    return (await limiter.get_window_stats(limit, key)).reset_time - time.time()


_parse = cache(parse)
