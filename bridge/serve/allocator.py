"""Has glibc keep freed memory for the next request, and give it back now and then.

Left alone, it gives back at once what a large request has freed. The next one then gets fresh pages
from the kernel, which costs more than all the rest of its turn.
"""

import asyncio
import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

RETURN_SECONDS = 60.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
KEPT_BYTES = 2**30
# As far as glibc raises it by itself, which it stops doing once either threshold is set.
MMAP_BYTES = 32 * 2**20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """For a process of the bridge's own. Does nothing with another C library."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "gnu_get_libc_version"):
        yield
        return
    libc.mallopt(M_MMAP_THRESHOLD, MMAP_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
    returning = asyncio.create_task(_keep_returning(libc.malloc_trim))
    try:
        yield
    finally:
        returning.cancel()


async def _keep_returning(trim: Callable[[ctypes.c_size_t], int]) -> None:
    while True:
        await asyncio.sleep(RETURN_SECONDS)
        trim(ctypes.c_size_t(0))
