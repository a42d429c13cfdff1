import platform
import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, psutil
from bridge.serve import allocator

def resident():
    return psutil.Process().memory_info().rss >> 20

async def main():
    allocator.RETURN_SECONDS = 0.01
    with allocator.reusing_memory():
        before = resident()
        len([b"x" * (10_000_000 + number) for number in range(20)])
        kept = resident() - before
        await asyncio.sleep(0)
        await asyncio.sleep(0.05)
        print(kept, resident() - before)

asyncio.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_for_a_while_and_then_given_back():
    kept, left = map(int, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())

    assert kept > 150 and left < 20
