"""For each resume token, whether it is spent: in Redis where that answers, else in this process.

A command that we gave up on may have been carried out, or may be yet. Neither may cost the caller
their token, so a spend that comes late does nothing, and one that got no answer is undone.
"""

import asyncio
import secrets
from contextlib import suppress

from bridge.core.run import Caller
from bridge.service.store.memory import MemoryStore
from bridge.service.store.redis import RedisDown, RedisStore

MAX_MARKS = 100_000  # from each process; beyond it, whoever holds most loses their oldest tokens
UNDO_SECONDS = 0.25  # between tries

# Replicas of every release read and write these two words, so the attempt has a key of its own.
UNSPENT, SPENT = "unspent", "spent"
IN_REDIS = "in Redis"
LATE = "late"

# The mark's time to live is the clock, so ours need not agree with Redis's.
_SPEND = f"""
local mark, spender, undone = unpack(KEYS)
local attempt, least_left = ARGV[1], tonumber(ARGV[2])
local before, left = redis.call('GET', mark), redis.call('PTTL', mark)
if before == '{SPENT}' and redis.call('GET', spender) == attempt then
    return '{UNSPENT}'  -- the same command again, after a connection broke
end
if before ~= '{UNSPENT}' then return before end
if left <= math.max(least_left, 0) or redis.call('GET', undone) then return '{LATE}' end
redis.call('SET', spender, attempt, 'PX', left)
redis.call('SET', mark, '{SPENT}', 'KEEPTTL')
return before
"""
_UNDO = f"""
local mark, spender, undone = unpack(KEYS)
local attempt = ARGV[1]
redis.call('SET', undone, 'yes', 'EX', 60)  -- the spend may still be on its way
if redis.call('GET', spender) == attempt then
    redis.call('DEL', spender)
    redis.call('SET', mark, '{UNSPENT}', 'XX', 'KEEPTTL')
end
"""


class Marks:
    def __init__(self, redis: RedisStore | None, seconds: float) -> None:
        self._redis = redis
        self._seconds = seconds
        self._memory = MemoryStore(MAX_MARKS)  # those in Redis too, which bounds them there
        self._unanswered: dict[str, set[str]] = {}  # attempts to spend each mark; none ran a tool
        self._undoing: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._undoing:
            self._undoing.cancel()
            await asyncio.wait([self._undoing])

    async def new(self, caller: Caller) -> tuple[str, bool]:
        """A mark, and whether it is in Redis."""
        if self._redis:
            with suppress(RedisDown):  # the turn is not lost: this process can still resume it
                mark = f"approval:{secrets.token_hex(16)}"
                await self._redis.put(mark, UNSPENT, self._seconds)
                await self._keep(mark, IN_REDIS, caller)
                return mark, True
        mark = secrets.token_hex(16)
        await self._keep(mark, UNSPENT, caller)
        return mark, False

    async def spend(self, mark: str, in_redis: bool, caller: Caller) -> str | None:
        """What the mark was. If this raises, the mark is as it was, or will be put back."""
        if in_redis and self._redis:
            return await self._spend_in(self._redis, mark)
        if (before := self._memory.get(mark)) == UNSPENT:
            self._memory.put(mark, SPENT, self._seconds, caller.id)
        return before

    async def _keep(self, mark: str, value: str, caller: Caller) -> None:
        dropped = self._memory.put(mark, value, self._seconds, caller.id)
        if self._redis and dropped:
            with suppress(RedisDown):
                await self._redis.delete([key for each in dropped for key in _keys(each)])

    async def _spend_in(self, redis: RedisStore, mark: str) -> str | None:
        await self._undo(redis, mark)
        before, seconds_left = await redis.get(mark)
        if before != UNSPENT:
            return before
        attempt, least_left = secrets.token_hex(16), seconds_left - redis.patience
        try:
            before = await _run(redis, _SPEND, mark, attempt, round(least_left * 1000))
        except (RedisDown, asyncio.CancelledError):
            self._unanswered.setdefault(mark, set()).add(attempt)
            if self._undoing is None or self._undoing.done():
                self._undoing = asyncio.create_task(self._undo_all(redis))
            raise
        if before == LATE:
            raise RedisDown
        return before

    async def _undo_all(self, redis: RedisStore) -> None:
        while self._unanswered:
            try:
                for mark in list(self._unanswered):
                    await self._undo(redis, mark)
            except RedisDown:
                await asyncio.sleep(UNDO_SECONDS)

    async def _undo(self, redis: RedisStore, mark: str) -> None:
        while attempts := self._unanswered.get(mark):
            attempt = next(iter(attempts))
            await _run(redis, _UNDO, mark, attempt)
            attempts.discard(attempt)
        self._unanswered.pop(mark, None)


async def _run(redis: RedisStore, script: str, mark: str, attempt: str, *more: int) -> str | None:
    return await redis.run(script, [*_keys(mark), f"undone:{attempt}"], attempt, *more)


def _keys(mark: str) -> list[str]:
    return [mark, f"spender:{mark}"]
