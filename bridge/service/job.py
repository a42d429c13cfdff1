"""A turn in a task of its own, so that it can outlive the request that began it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from bridge.core.errors import BridgeError
from bridge.core.events import Event, StepStarted, ToolFinished, ToolStarted, TurnFinished
from bridge.core.result import Usage
from bridge.core.run import Listener, Run
from bridge.core.turn import Result
from bridge.service.admission import on_accepted
from bridge.service.records import Record
from bridge.service.requests import Call

MAX_RECENT_TOOLS = 10
CANCELLED = "[Stopped (cancelled): the turn was ended on request. What its tools did still stands.]"

Work = Callable[[Call], Coroutine[Any, Any, Result]]


class Job:
    """Listens to its turn, to tell how far it has got, and passes events on to whoever waits."""

    def __init__(self, agent: str, work: Work, call: Call) -> None:
        self.agent = agent
        self.caller = call.caller
        self.created = time.time()
        self.stored = asyncio.Event()  # it has ended, and its record has been offered to Redis
        self._listeners: list[Listener] = []
        self._run: Run | None = None
        self._steps = 0
        self._doing = "waiting for a free slot"
        self._recent: deque[str] = deque(maxlen=MAX_RECENT_TOOLS)
        self.judged = asyncio.Event()  # admission has accepted it, or it has ended
        context = copy_context()
        context.run(on_accepted.set, self.judged.set)
        self.task = asyncio.create_task(work(replace(call, listener=self)), context=context)
        self.task.add_done_callback(lambda _: self.judged.set())

    def __call__(self, run: Run, event: Event) -> None:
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
        return Record(self.agent, self.created, self._pending(handle))

    def ended(self, handle: str) -> Record:
        return Record(self.agent, self.created, self._outcome(handle))

    def _outcome(self, handle: str) -> Result | BridgeError:
        if self.task.cancelled():
            return cancelled(self._pending(handle))
        try:
            return self.task.result()
        except BridgeError as error:
            return error

    def _pending(self, handle: str) -> Result:
        run = self._run
        usage = run.usage if run else Usage()
        progress = f"After {time.time() - self.created:.0f} s: {self._doing}."
        if self._recent:
            progress += f" Latest tool calls: {', '.join(self._recent)}."
        text = (
            f"[Not finished (pending): {self.agent} is still working, so this is not its answer. "
            f'{progress} Call get_reply with {{"handle": "{handle}"}} to wait for the answer. '
            "Do not send the message again: that would start the work a second time.]"
        )
        fields = {
            "turn_id": run.turn_id if run else None,
            "conversation_id": run.conversation_id if run else None,
            "model": None,
            "stop_reason": "pending",
            "steps": self._steps,
            "usage": usage._asdict(),
            "warnings": list(run.warnings) if run else [],
            "messages": [],
            "handle": handle,
            "progress": progress,
        }
        return Result(text, None, "pending", usage, fields)


def cancelled(unfinished: Result) -> Result:
    dropped = ("progress", "calls", "resume_token")
    fields = {name: value for name, value in unfinished.fields.items() if name not in dropped}
    return Result(
        CANCELLED, None, "cancelled", unfinished.usage, {**fields, "stop_reason": "cancelled"}
    )
