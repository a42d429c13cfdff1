"""What is known of each detached turn, sealed, in this process and in Redis.

The process that runs a turn rewrites its record in Redis at every beat, and looks there for a
request to cancel. A record that has not been rewritten for long is that of a lost turn.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.result import Usage
from bridge.core.run import Caller
from bridge.core.seal import Sealer
from bridge.core.turn import Output, Result
from bridge.service.store import seal, unseal
from bridge.service.store.memory import MemoryStore
from bridge.service.store.redis import RedisDown, RedisStore

KEEP_SECONDS = 3600.0
MAX_RESULTS = 10_000  # from each process; whoever holds most gives up their oldest
MAX_RESULT_CHARS = 256 * 2**20  # all of them together, as sealed
BEAT_SECONDS = 1.0
LOST_SECONDS = 10.0

KIND = "handle"


def key_of(handle: str, caller: Caller) -> str:
    """Another caller's handle leads to another key, and no key gives its handle away."""
    return "turn:" + hashlib.sha256(repr((caller.id, handle)).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Record:
    agent: str
    created: float
    outcome: Result | BridgeError
    updated: float = field(default_factory=time.time)

    @property
    def state(self) -> str:
        """A stop reason, "cancelled" or "error"."""
        outcome = self.outcome
        return "error" if isinstance(outcome, BridgeError) else str(outcome.fields["stop_reason"])

    @property
    def result(self) -> Result:
        """Raises the turn's error, if it failed."""
        if isinstance(self.outcome, BridgeError):
            raise self.outcome.with_traceback(None)
        return self.outcome


class Records:
    def __init__(self, redis: RedisStore | None, sealer: Callable[[], Sealer]) -> None:
        self._redis = redis
        self._sealer = sealer
        self._results = MemoryStore(MAX_RESULTS, MAX_RESULT_CHARS)
        self._unsent: set[str] = set()  # results that Redis has yet to take

    @property
    def beat_seconds(self) -> float | None:
        return BEAT_SECONDS if self._redis else None

    async def publish(self, key: str, running: Record, caller: Caller) -> bool:
        """Tell other replicas of a running turn. False if they could not be told."""
        self._unsent.discard(key)
        try:
            if self._redis:
                await self._redis.put(key, await self._seal(running, caller), KEEP_SECONDS)
        except RedisDown:
            return False
        return True

    async def store(self, key: str, ended: Record, caller: Caller) -> None:
        dropped = self._results.put(key, await self._seal(ended, caller), KEEP_SECONDS, caller.id)
        if self._redis:
            self._unsent.add(key)
            if await self.send(key) and dropped:
                with suppress(RedisDown):
                    await self._redis.delete([*dropped, *map(_cancel_key, dropped)])

    async def send(self, key: str) -> bool:
        """Pass a stored result on to Redis, if that is still to do. False: try again later."""
        try:
            if self._redis and key in self._unsent and (sealed := self._results.get(key)):
                await self._redis.put(key, sealed, KEEP_SECONDS)
        except RedisDown:
            return False
        self._unsent.discard(key)
        return True

    async def read(self, key: str, caller: Caller) -> Record | None:
        record, age = await self._read(key, caller)
        if _stale(record, age):
            # Redis may have been away instead. If so, the turn's process will soon beat again.
            await asyncio.sleep(2 * BEAT_SECONDS)
            record, age = await self._read(key, caller)
        if record and _stale(record, age):
            await self.ask_to_cancel(key)  # should its process come back, it must not go on
            return replace(record, outcome=_lost(record))
        return record

    async def ask_to_cancel(self, key: str) -> None:
        if self._redis:
            await self._redis.put(_cancel_key(key), "yes", KEEP_SECONDS)

    async def must_cancel(self, key: str) -> bool:
        with suppress(RedisDown):
            return bool(self._redis and (await self._redis.get(_cancel_key(key)))[0])
        return False

    async def _read(self, key: str, caller: Caller) -> tuple[Record | None, float]:
        sealed, age = self._results.get(key), 0.0
        # Redis comes first, since another replica may have taken a paused turn further.
        if self._redis and key not in self._unsent:
            try:
                newest, seconds_left = await self._redis.get(key)
            except RedisDown:
                if sealed is None:
                    raise
            else:
                if newest:  # its age is by Redis's clock, so the replicas' clocks need not agree
                    sealed, age = newest, KEEP_SECONDS - seconds_left
        if sealed is None:
            return None, age
        agent, created, outcome, updated = await unseal(self._sealer(), sealed, KIND, caller)
        return Record(agent, created, _unpack(outcome), updated), age

    async def _seal(self, record: Record, caller: Caller) -> str:
        payload = [record.agent, record.created, _pack(record.outcome), record.updated]
        return await seal(self._sealer(), payload, KIND, caller, KEEP_SECONDS)


def _cancel_key(key: str) -> str:
    return f"cancel:{key}"


def _stale(record: Record | None, age: float) -> bool:
    return record is not None and record.state == "pending" and age > LOST_SECONDS


def _lost(record: Record) -> BridgeError:
    error = BridgeError(
        "internal",
        "this turn was lost: the replica that ran it stopped before it ended. It is not run "
        "again. Its tools may have run, so check for their effects before you send it anew",
    )
    error.turn_id = record.result.fields["turn_id"]
    return error


def _pack(outcome: Result | BridgeError) -> Json:
    if isinstance(outcome, BridgeError):
        return {"error": [outcome.code, outcome.message, outcome.retry_after, outcome.turn_id]}
    output = list(outcome.output or ())
    usage = list(outcome.usage)
    return {"result": [outcome.text, output, outcome.stop_reason, usage, outcome.fields]}


def _unpack(packed: Json) -> Result | BridgeError:
    if "error" in packed:
        code, message, retry_after, turn_id = packed["error"]
        error = BridgeError(code, message, retry_after=retry_after)
        error.turn_id = turn_id
        return error
    text, output, stop_reason, usage, fields = packed["result"]
    return Result(text, Output(*output) if output else None, stop_reason, Usage(*usage), fields)
