"""Running a parser where it can hang, crash or eat memory at the cost of one file."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from bridge.core.errors import BridgeError
from bridge.documents.kinds import MAX_MEMORY_BYTES, MAX_SECONDS, unreadable

PARSERS_AT_ONCE = 4
# -P: a file in the working folder must not stand in for a library.
COMMAND = (sys.executable, "-P", "-m", "bridge.documents.worker")
# What Python needs to start. A parser that a file has taken over finds no key in its environment.
_INHERITED = ("PYTHON", "PATH", "HOME", "LD_LIBRARY_PATH", "SYSTEMROOT", "APPDATA")

_pool = ThreadPoolExecutor(PARSERS_AT_ONCE, thread_name_prefix="documents")


class Interrupted(BridgeError):
    """The parser gave no verdict, and might on another try."""


async def in_child(raw: bytes, *arguments: str) -> Any:
    """What the worker makes of the file. Raises `BridgeError`."""
    child = _ParserProcess()
    try:
        return await asyncio.get_running_loop().run_in_executor(_pool, child.run, raw, arguments)
    finally:
        child.end()


class _ParserProcess:
    """Started in a thread, since starting a process would hold up the event loop."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()

    def end(self) -> None:
        self._ended.set()
        if self._process:
            self._process.kill()

    def run(self, raw: bytes, arguments: tuple[str, ...]) -> Any:
        inherited = {key: value for key, value in os.environ.items() if key.startswith(_INHERITED)}
        with subprocess.Popen(
            [*COMMAND, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # openpyxl imports NumPy where it finds it, which reserves memory for every core.
            env={**inherited, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the bridge, which lets running turns finish
        ) as process:
            self._process = process
            if self._ended.is_set():
                process.kill()
            try:
                output, _ = process.communicate(raw, timeout=MAX_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                late = f"takes more than {MAX_SECONDS} s to read. Send the part that matters"
                raise Interrupted("too_large", late) from None
        if process.returncode:
            cause = f"is damaged, or takes more than {MAX_MEMORY_BYTES >> 20} MiB of memory to read"
            raise Interrupted("invalid_request", unreadable(cause).message)
        answer = orjson.loads(output)
        if "value" not in answer:
            raise BridgeError(answer["code"], answer["message"])
        return answer["value"]
