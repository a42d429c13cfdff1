"""What is known of each pending turn, sealed, in this process and in Redis.

The process that runs a turn rewrites its record in Redis at every beat, and looks there for a
request to cancel. A record that has not been rewritten for long is that of a lost turn.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bridge.core.context import Context
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.result import Result
from bridge.core.run import Caller
from bridge.core.seal import Sealer
from bridge.service.requests import Origin
from bridge.service.store import Store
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
    bound: Context = field(default_factory=dict)  # the values that a caller must have to see it

    @property
    def state(self) -> str:
        """A stop reason, "cancelled" or "error"."""
        outcome = self.outcome
        return "error" if isinstance(outcome, BridgeError) else outcome.stop_reason

    @property
    def result(self) -> Result:
        """Raises the turn's error, if it failed."""
        if isinstance(self.outcome, BridgeError):
            raise self.outcome.with_traceback(None)
        return self.outcome


class Records:
    def __init__(self, redis: RedisStore | None, sealer: Callable[[], Sealer]) -> None:
        self._redis = redis
        memory = MemoryStore(MAX_RESULTS, MAX_RESULT_CHARS)
        self._store = Store(KIND, KEEP_SECONDS, memory, redis, sealer)

    @property
    def beat_seconds(self) -> float | None:
        return BEAT_SECONDS if self._redis else None

    async def publish(self, key: str, running: Record, caller: Caller) -> bool:
        """Tell other replicas of a running turn. False if they could not be told."""
        return await self._store.publish(key, _pack(running), caller)

    async def store(self, key: str, ended: Record, caller: Caller) -> None:
        if (dropped := await self._store.put(key, _pack(ended), caller)) and self._redis:
            with suppress(RedisDown):
                await self._redis.delete(list(map(_cancel_key, dropped)))

    async def send(self, key: str) -> bool:
        """Pass a stored result on to Redis, if that is still to do. False: try again later."""
        return await self._store.send(key)

    async def read(self, key: str, origin: Origin) -> Record | None:
        record, age = await self._read(key, origin)
        if _stale(record, age):
            # Redis may have been away instead. If so, the turn's process will soon beat again.
            await asyncio.sleep(2 * BEAT_SECONDS)
            record, age = await self._read(key, origin)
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

    async def _read(self, key: str, origin: Origin) -> tuple[Record | None, float]:
        packed, age = await self._store.get(key, origin.caller, origin.reserve)
        return packed and _unpack(packed), age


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
    error.turn_id = record.result.turn_id
    return error


def _pack(record: Record) -> list[Any]:
    """Replicas of other releases read and write this too."""
    end = record.outcome
    if isinstance(end, BridgeError):
        outcome: Json = {"error": [end.code, end.message, end.retry_after, end.turn_id]}
    else:
        output = [end.output] if end.structured else []
        outcome = {"result": [end.text, output, end.stop_reason, list(end.usage), end.fields]}
    if record.bound:
        outcome["bound"] = record.bound
    return [record.agent, record.created, outcome, record.updated]


def _unpack(packed: list[Any]) -> Record:
    agent, created, outcome, updated = packed
    bound = outcome.get("bound", {})
    if "error" in outcome:
        code, message, retry_after, turn_id = outcome["error"]
        error = BridgeError(code, message, retry_after=retry_after)
        error.turn_id = turn_id
        return Record(agent, created, error, updated, bound)
    text, output, _, _, fields = outcome["result"]
    result = Result.from_json({**fields, "text": text, "output": next(iter(output), None)}, agent)
    return Record(agent, created, replace(result, structured=bool(output)), updated, bound)
