"""A turn in a task of its own, so that it can outlive the request that began it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from bridge.core.errors import BridgeError
from bridge.core.events import Event, StepStarted, ToolFinished, ToolStarted, TurnFinished
from bridge.core.messages import Json
from bridge.core.result import Result
from bridge.core.run import Listener, Run
from bridge.service.records import Record
from bridge.service.requests import Origin, Request

MAX_RECENT_TOOLS = 10
CANCELLED = "[Stopped (cancelled): the turn was ended on request. What its tools did still stands.]"

Converse = Callable[[Request, Origin], Coroutine[Any, Any, Result]]


class Job:
    """Listens to its turn, to tell how far it has got, and passes events on to whoever waits."""

    def __init__(self, converse: Converse, request: Request, origin: Origin) -> None:
        self.agent = request.agent
        self.caller = origin.caller
        self.created = time.time()
        self.stored = asyncio.Event()  # it has ended, and its record has been offered to Redis
        self._listeners: list[Listener] = []
        self._run: Run | None = None
        self._bound: dict[str, str] = {}
        self._steps = 0
        self._doing = "waiting for a free slot"
        self._recent: deque[str] = deque(maxlen=MAX_RECENT_TOOLS)
        self.accepted, self.begun = asyncio.Event(), asyncio.Event()
        self._on_page = False
        self._next_page: asyncio.Future[None] = asyncio.Future()
        origin = replace(
            origin,
            listener=self,
            on_accepted=self.accepted.set,
            on_bound=self._bound.update,
            on_begun=self.begun.set,
            on_page=partial(self._page_opened, origin),
        )
        self.task = asyncio.create_task(converse(request, origin))

    async def reaches(self, stage: asyncio.Event) -> None:
        """Wait for `accepted` or `begun`. Raises the turn's error if it fails before that."""
        waiting = asyncio.create_task(stage.wait())
        self.task.add_done_callback(lambda _: waiting.cancel())
        await asyncio.wait([waiting])
        if not stage.is_set():
            self.task.result()

    async def wait(self, seconds: float | None) -> None:
        """Until the turn ends, or opens a page: the caller must then tell the person at once."""
        ends: list[asyncio.Future[Any]] = [self.task, self._next_page]
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    def _page_opened(self, origin: Origin) -> None:
        origin.on_page()
        self._on_page = True
        self._doing = "waiting for the user to approve a tool call on the page in their browser"
        self._next_page.set_result(None)
        self._next_page = asyncio.Future()

    def __call__(self, run: Run, event: Event) -> None:
        self._on_page = False
        if run.parent is None:
            self._run = run
        if isinstance(event, StepStarted):
            self._steps = self._steps if run.parent else event.step
            self._doing = f"{run.agent} is at step {event.step}, waiting for its model"
        elif isinstance(event, ToolStarted):
            self._doing = f"running {event.label}"
        elif isinstance(event, ToolFinished):
            self._recent.append(f"{event.label} ({event.outcome})")
        elif isinstance(event, TurnFinished) and event.result.stop_reason == "approval":
            self._doing = "waiting for the user to approve a tool call"
        for listener in self._listeners:
            listener(run, event)

    @contextmanager
    def heard_by(self, listener: Listener | None) -> Iterator[None]:
        listeners = [listener] if listener else []
        self._listeners += listeners
        try:
            yield
        finally:
            self._listeners = [each for each in self._listeners if each not in listeners]

    def running(self, handle: str) -> Record:
        return Record(self.agent, self.created, self._pending(handle), bound=self._bound)

    def ended(self, handle: str) -> Record:
        return Record(self.agent, self.created, self._outcome(handle), bound=self._bound)

    def _outcome(self, handle: str) -> Result | BridgeError:
        if self.task.cancelled():
            return cancelled(self._pending(handle))
        try:
            return self.task.result()
        except BridgeError as error:
            return error

    def _pending(self, handle: str) -> Result:
        progress = f"After {time.time() - self.created:.0f} s: {self._doing}."
        if self._recent:
            progress += f" Latest tool calls: {', '.join(self._recent)}."
        news = f"is still working, so this is not its answer. {progress}"
        if self._on_page:
            news = (
                "needs the user's approval for a tool call. A page has opened in their browser: "
                "tell them to approve or refuse there. You cannot do it for them."
            )
        text = (
            f"[Not finished (pending): {self.agent} {news} "
            f'Call get_reply with {{"handle": "{handle}"}} to wait for the answer. '
            "Do not send the message again: that would start the work a second time.]"
        )
        result = Result(text, "pending", steps=self._steps, handle=handle, progress=progress)
        if run := self._run:
            result.turn_id, result.conversation_id = run.turn_id, run.conversation_id
            result.usage, result.warnings = run.usage, list(run.warnings)
        return result


def cancelled(unfinished: Result) -> Result:
    dropped: Json = {"progress": None, "calls": None, "resume_token": None}
    return replace(unfinished, text=CANCELLED, stop_reason="cancelled", **dropped)
