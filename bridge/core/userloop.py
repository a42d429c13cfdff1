"""The event loop on which users' async code runs: one for the process, in a daemon thread.

asyncio lets a `SystemExit` in any task stop that task's loop, and waits for every task as a loop
closes, so such code cannot share the loop that serves. It is always the same loop, since clients
and locks that the code keeps between calls are bound to it.
"""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

MAX_POOL_THREADS = 64
STOP_SECONDS = 1.0  # for a cancelled task to clean up

_starting = threading.Lock()


def start(work: Callable[[], Coroutine[Any, Any, T]]) -> tuple[Future[T], Callable[[], object]]:
    """Run `work`, which must not raise, in a copy of this context.

    Gives a future that is done only once it has really ended, and a function that cancels it.
    """
    with _starting:
        user_loop = _user_loop(os.getpid())  # a forked process has lost the thread
        user_loop.run()
    ended: Future[T] = Future()
    user_loop.loop.call_soon_threadsafe(user_loop.begin, work, ended)
    return ended, partial(user_loop.loop.call_soon_threadsafe, user_loop.cancel, ended)


def before_start(work: Callable[[], T]) -> T:
    """`work()`, in the loop's thread if the loop has yet to run. Blocks.

    For imports: what they open, such as a sqlite3 connection, may serve only that thread.
    """
    done: Future[T] = Future()
    with _starting:
        user_loop = _user_loop(os.getpid())
        if waiting := not user_loop.runs:
            user_loop.first.put((done, partial(contextvars.copy_context().run, work)))
    return done.result() if waiting else work()


class _UserLoop:
    def __init__(self, pid: int) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_DaemonPool())
        self.runs = False
        self.first: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._pid = pid
        # A task that nothing holds is collected, and one that catches `GeneratorExit` then spins.
        self._tasks: dict[Future[Any], asyncio.Task[Any]] = {}
        threading.Thread(target=self._run, name="user code", daemon=True).start()
        atexit.register(self._at_exit)

    def run(self) -> None:
        if not self.runs:
            self.runs = True
            self.first.put(None)

    def begin(self, work: Callable[[], Coroutine[Any, Any, T]], ended: Future[T]) -> None:
        def end(task: asyncio.Task[T]) -> None:
            del self._tasks[ended]
            if task.cancelled():
                ended.cancel()
            else:
                ended.set_result(task.result())

        self._tasks[ended] = self.loop.create_task(work())
        self._tasks[ended].add_done_callback(end)

    def cancel(self, ended: Future[Any]) -> None:
        if task := self._tasks.get(ended):
            task.cancel()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        for job in iter(self.first.get, None):
            _do(*job)
        asyncio.set_event_loop(self.loop)  # an import that called `asyncio.run` has unset it
        while True:
            # The task that raised it has it as its result, and whoever awaits that task is told.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _at_exit(self) -> None:
        if self._pid == os.getpid() and self.runs:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(_cancel_others(), self.loop).result(STOP_SECONDS)


_user_loop = cache(_UserLoop)


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        if not task.cancelling():
            task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


class _DaemonPool(ThreadPoolExecutor):
    """For `asyncio.to_thread`. The process cannot exit while a call hangs in the standard pool."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._workers = 0

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if not self._idle.acquire(blocking=False) and self._workers < MAX_POOL_THREADS:
            threading.Thread(target=self._work, name="user code", daemon=True).start()
            self._workers += 1
        future: Future[Any] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while True:
            _do(*self._jobs.get())
            self._idle.release()


def _do(future: Future[Any], job: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
