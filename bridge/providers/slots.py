"""A provider's `max_concurrent`, which counts the calls of every catalog that is still in use."""

import asyncio
import math
from collections import OrderedDict


class Calls:
    """Those running at one provider, and those waiting, in order. It outlives reloads."""

    def __init__(self) -> None:
        self._running = 0
        self._waiting: OrderedDict[asyncio.Future[None], float] = OrderedDict()

    async def enter(self, limit: float) -> None:
        if self._running < limit and not self._waiting:
            self._running += 1
            return
        admitted = asyncio.get_running_loop().create_future()
        self._waiting[admitted] = limit
        try:
            await admitted
        except asyncio.CancelledError:
            if admitted.cancelled():
                self._waiting.pop(admitted, None)
                self._admit()
            else:
                self.leave()
            raise

    def leave(self) -> None:
        self._running -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._running < next(iter(self._waiting.values())):
            admitted, _ = self._waiting.popitem(last=False)
            if not admitted.cancelled():
                self._running += 1
                admitted.set_result(None)


class Slots:
    """One catalog's limit on those calls."""

    def __init__(self, calls: Calls, limit: int | None) -> None:
        self._calls, self._limit = calls, limit or math.inf

    async def __aenter__(self) -> None:
        await self._calls.enter(self._limit)

    async def __aexit__(self, *exception: object) -> None:
        self._calls.leave()
