"""Sealing for payloads that may be large: a paused turn or a result can hold many images."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import orjson

from bridge.core.run import Caller
from bridge.core.seal import Sealer

T = TypeVar("T")

MAX_INLINE_BYTES = 128 * 1024  # about a millisecond's work; more goes to a thread


async def seal(sealer: Sealer, payload: Any, kind: str, caller: Caller, seconds: float) -> str:
    encoded = orjson.dumps(payload)
    work = partial(
        sealer.seal, orjson.Fragment(encoded), kind=kind, bound_to=[caller.id], ttl=seconds
    )
    return await _sized(work, len(encoded))


async def unseal(sealer: Sealer, token: str, kind: str, caller: Caller) -> Any:
    return await _sized(partial(sealer.open, token, kind=kind, bound_to=[caller.id]), len(token))


async def _sized(work: Callable[[], T], size: int) -> T:
    return work() if size <= MAX_INLINE_BYTES else await asyncio.to_thread(work)
