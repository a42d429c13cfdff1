"""Who may start a turn now, who waits, and who is turned away."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from bridge.catalog import Entry
from bridge.config import ServerSettings
from bridge.core.errors import BridgeError, Code
from bridge.core.run import Caller
from bridge.service.requests import Origin
from bridge.service.store.redis import RedisStore
from bridge.telemetry import Metrics

if TYPE_CHECKING:
    from bridge.service.rates import Rates

RETRY_AFTER = 1.0


@dataclass(slots=True, eq=False)
class _Waiter:
    ticket: int
    entry: Entry
    admitted: asyncio.Future[None]


class Admission:
    """Only top-level turns come here: a sub-agent that queued could deadlock its parent."""

    def __init__(
        self, settings: ServerSettings, metrics: Metrics, redis: RedisStore | None
    ) -> None:
        self._settings = settings
        self._metrics = metrics
        self._redis = redis
        self._rates: Rates | None = None
        self._running = 0
        self._by_agent: Counter[str] = Counter()
        self._by_caller: Counter[str] = Counter()  # running or waiting
        # A queue for each agent, so that one at its own limit holds up no other.
        self._queues: dict[str, deque[_Waiter]] = {}
        self._waiting = 0
        self._tickets = count()

    def configure(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._admit_waiters()

    async def enter(self, entry: Entry, origin: Origin) -> None:
        """Take a slot, waiting for one if the queue has room. Give it back with `leave`."""
        caller = origin.caller
        if caller.rate:
            await self._check_rate(caller.id, caller.rate)
        if caller.max_concurrent and self._by_caller[caller.id] >= caller.max_concurrent:
            most = f"this key may run {caller.max_concurrent} turns at once. Wait for one to end"
            raise self._refusal("rate_limited", most)
        has_room = self._has_room(entry)
        if not has_room and self._waiting >= self._settings.max_queue:
            raise self._refusal("overloaded", "all slots and the queue are full. Try again shortly")
        self._by_caller[caller.id] += 1
        if origin.on_accepted:
            origin.on_accepted()
        if has_room:
            self._take(entry)
        else:
            await self._wait(entry, caller)

    def leave(self, entry: Entry, caller: Caller) -> None:
        self._running -= 1
        self._by_agent[entry.name] -= 1
        self._forget(caller)
        self._admit_waiters()

    async def _check_rate(self, caller: str, rate: str) -> None:
        if self._rates is None:
            from bridge.service.rates import Rates  # slow to import, and most bridges set no rate

            self._rates = Rates(self._redis)
        if (wait := await self._rates.seconds_to_wait(caller, rate)) is not None:
            wait = round(max(wait, 0.1), 1)
            raise self._refusal("rate_limited", f"over {rate}. Try again in {wait:g} s", wait)

    def _refusal(self, code: Code, message: str, retry_after: float = RETRY_AFTER) -> BridgeError:
        self._metrics.rejected(code)
        return BridgeError(code, message, retry_after=retry_after)

    async def _wait(self, entry: Entry, caller: Caller) -> None:
        waiter = _Waiter(next(self._tickets), entry, asyncio.get_running_loop().create_future())
        self._queues.setdefault(entry.name, deque()).append(waiter)
        self._waiting += 1
        self._metrics.queued(entry.name, 1)
        try:
            await asyncio.shield(waiter.admitted)
        except asyncio.CancelledError:
            if waiter.admitted.done():
                self.leave(entry, caller)
            else:
                self._dequeue(waiter)
                self._forget(caller)
            raise

    def _admit_waiters(self) -> None:
        while heads := [each[0] for each in self._queues.values() if self._has_room(each[0].entry)]:
            first = min(heads, key=lambda waiter: waiter.ticket)
            self._dequeue(first)
            self._take(first.entry)
            first.admitted.set_result(None)

    def _dequeue(self, waiter: _Waiter) -> None:
        name = waiter.entry.name
        self._queues[name].remove(waiter)
        if not self._queues[name]:
            del self._queues[name]
        self._waiting -= 1
        self._metrics.queued(name, -1)

    def _has_room(self, entry: Entry) -> bool:
        own = entry.settings.limits.max_concurrent
        return self._running < self._settings.max_concurrent and (
            own is None or self._by_agent[entry.name] < own
        )

    def _take(self, entry: Entry) -> None:
        self._running += 1
        self._by_agent[entry.name] += 1

    def _forget(self, caller: Caller) -> None:
        self._by_caller[caller.id] -= 1
        if not self._by_caller[caller.id]:
            del self._by_caller[caller.id]
