"""The threads for slow checks, of which a caller has one at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

THREADS = 4

# Not the default pool, where slow checks would hold up images and name look-ups.
_threads = ThreadPoolExecutor(THREADS, "schema")
_shares: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


async def in_thread(check: Callable[[], T], caller: str) -> T:
    loop = asyncio.get_running_loop()
    share = _shares.setdefault((loop, caller), asyncio.Lock())

    def release(done: asyncio.Future[T]) -> None:
        share.release()
        done.exception()  # or asyncio logs that of a check that nobody waits for

    await share.acquire()
    # Held until the thread is done, or a caller could take them all by leaving and coming back.
    checking = loop.run_in_executor(_threads, check)
    checking.add_done_callback(release)
    return await asyncio.shield(checking)
