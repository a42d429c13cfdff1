"""The one way to run a user's code, which may block, raise anything, or never end."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar, cast

from bridge.core import userloop

T = TypeVar("T")

MAX_THREADS = 64
MAX_HUNG = MAX_THREADS


class CodeFailed(Exception):
    """The code raised, or was not run. `str()` says which, and runs none of that code."""

    raised = ""  # the name of the exception's class


class _Outcome(NamedTuple):
    value: Any = None
    failure: CodeFailed | None = None
    later: Awaitable[Any] | None = None  # what a plain function returned to be awaited


class UserCode:
    """The calls of one function or method. None of them runs on the caller's event loop.

    The exception is async code that is `hosted`: a program gave it to a `Bridge` as an object,
    and it may use what that program has opened on its own loop.
    """

    def __init__(self, name: str, *, hosted: bool = False) -> None:
        self.name = name
        self._hosted = hosted
        self._free_threads = asyncio.Semaphore(MAX_THREADS)
        # The calls that nobody waits for, and from when each counts as hung.
        self._left_behind: dict[asyncio.Future[_Outcome], float] = {}

    @property
    def problem(self) -> str | None:
        """Why calls are turned away, until one of the earlier ones ends."""
        now = time.monotonic()
        if sum(due <= now for due in self._left_behind.values()) < MAX_HUNG:
            return None
        return (
            f"{MAX_HUNG} earlier calls of {self.name} are past their time and have not ended. "
            "Give what it waits for a time-out, and reload"
        )

    async def run(
        self, work: Callable[[], Any], read: Callable[[Any], T], *, is_async: bool, patience: float
    ) -> T:
        """`read(work())`, with an awaitable awaited in between. Raises `CodeFailed`.

        `read` makes plain data of the result, since even its `__str__` is the user's code. The
        caller sets the time limit. Cancellation takes effect at once and is passed on to async
        code; a call that goes on is left behind, and counts as hung `patience` s after its start.
        """
        if problem := self.problem:
            raise CodeFailed(f"Not run: {problem}.")
        due = time.monotonic() + patience
        if is_async:
            outcome = await self._on_user_loop(work, read, due)
        else:
            outcome = await self._in_thread(work, read, due)
            if (later := outcome.later) is not None:
                outcome = await self._on_user_loop(lambda: later, read, due)
        if outcome.failure:
            raise outcome.failure
        return cast(T, outcome.value)

    async def _in_thread(
        self, work: Callable[[], Any], read: Callable[[Any], Any], due: float
    ) -> _Outcome:
        ended: Future[_Outcome] = Future()

        def body() -> None:
            try:
                value = work()
                later = inspect.isawaitable(value)
                outcome = _Outcome(later=value) if later else _Outcome(read(value))
            except BaseException as error:
                outcome = _failed(error)
            ended.set_result(outcome)

        await self._free_threads.acquire()
        # Not an executor's thread, which the process would wait for as it exits.
        context = contextvars.copy_context()
        try:
            threading.Thread(target=context.run, args=[body], name=self.name, daemon=True).start()
        except RuntimeError as error:
            ended.set_result(_failed(error))
        call = asyncio.wrap_future(ended)
        call.add_done_callback(lambda _: self._free_threads.release())
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            self._leave_behind(call, due)
            raise

    async def _on_user_loop(
        self, work: Callable[[], Any], read: Callable[[Any], Any], due: float
    ) -> _Outcome:
        async def body() -> _Outcome:
            try:
                value = work()
                return _Outcome(read(await value if inspect.isawaitable(value) else value))
            except BaseException as error:
                return _failed(error)

        call: asyncio.Future[_Outcome]
        cancel: Callable[[], object]
        if self._hosted:
            call = asyncio.create_task(body())
            cancel = call.cancel
        else:
            ended, cancel = userloop.start(body)
            call = asyncio.wrap_future(ended)
        try:
            # Not `await call`: code that cancels its own task must not cancel the caller.
            await asyncio.wait([call])
        except asyncio.CancelledError:
            cancel()
            self._leave_behind(call, max(due, time.monotonic() + userloop.STOP_SECONDS))
            raise
        return _failed(asyncio.CancelledError()) if call.cancelled() else call.result()

    def _leave_behind(self, call: asyncio.Future[_Outcome], due: float) -> None:
        self._left_behind[call] = due
        call.add_done_callback(self._left_behind.pop)


def _failed(error: BaseException) -> _Outcome:
    try:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except BaseException:
        text = type(error).__name__
    failure = CodeFailed(text)
    failure.raised = type(error).__name__
    return _Outcome(failure=failure)
