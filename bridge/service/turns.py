"""The life of one turn: admit, read, run, dispose, report."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from bridge.catalog import Catalog, Entry
from bridge.core.errors import BridgeError, bare
from bridge.core.events import TurnFailed, TurnFinished, TurnStarted
from bridge.core.run import Run
from bridge.core.text import answering
from bridge.core.turn import Result
from bridge.inputs import Arguments
from bridge.service.admission import RETRY_AFTER, Admission
from bridge.service.approvals import Approvals
from bridge.service.paused import Carried, Paused
from bridge.service.replay import as_sent
from bridge.service.requests import Call
from bridge.service.results import Relay, paused_result, result_of
from bridge.telemetry import Telemetry

# Arguments are read only once a turn has its slot, so that admission bounds image work too.
Read = Callable[[], Awaitable[Arguments]]

log = logging.getLogger(__name__)


class Turns:
    def __init__(self, admission: Admission, approvals: Approvals, telemetry: Telemetry) -> None:
        self._admission = admission
        self._approvals = approvals
        self._telemetry = telemetry
        self._deadlines: set[asyncio.Timeout] = set()
        self._aborted = False
        self._running = 0
        self.idle = asyncio.Event()
        self.idle.set()

    def abort(self) -> None:
        """End every turn now, with an error."""
        self._aborted = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    @asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """For a wait between two parts of a turn, which `abort` must end too."""
        async with asyncio.timeout(0 if self._aborted else seconds) as deadline:
            self._deadlines.add(deadline)
            try:
                yield
            finally:
                self._deadlines.discard(deadline)

    async def run(
        self, catalog: Catalog, entry: Entry, read: Read, call: Call, carried: Carried
    ) -> Result:
        """Raises nothing but `BridgeError` and cancellation."""
        self._running += 1
        self.idle.clear()
        try:
            return await self._run(catalog, entry, read, call, carried)
        except (BridgeError, asyncio.CancelledError) as error:
            raise bare(error) from None
        finally:
            self._running -= 1
            if not self._running:
                self.idle.set()

    async def _run(
        self, catalog: Catalog, entry: Entry, read: Read, call: Call, carried: Carried
    ) -> Result:
        run = self._new_run(catalog, entry, call)
        deadline = asyncio.timeout(entry.limits.timeout)
        started = False
        with catalog.in_use():
            try:
                if self._aborted:
                    raise self._too_late(run, started)
                async with deadline:
                    self._deadlines.add(deadline)
                    await self._admission.enter(entry, call.caller)
                    try:
                        arguments = await read()
                        started = True
                        sent = partial(as_sent, arguments, carried.schema)
                        with answering(lambda: (sent(), arguments.warnings)):
                            _start(run, arguments, carried)
                            reply = await entry.agent.respond(arguments.turn, run)
                    finally:
                        self._admission.leave(entry, call.caller)
                if reply.stop_reason == "approval":
                    paused = Paused.of(reply, arguments, carried, run)
                    token = await self._approvals.issue(paused, call.caller, catalog)
                    result = paused_result(reply, run, token)
                else:
                    result = result_of(reply, entry, arguments, run)
            except asyncio.CancelledError:
                _fail(run, None, started)
                raise
            except Exception as cause:
                error = self._too_late(run, started) if deadline.expired() else _typed(cause, run)
                _fail(run, error, started)
                raise error from None
            else:
                run.emit(TurnFinished(result, time.monotonic() - run.started))
                return result
            finally:
                self._deadlines.discard(deadline)
                await run.dispose()

    def _new_run(self, catalog: Catalog, entry: Entry, call: Call) -> Run:
        listeners = self._telemetry.listeners
        return Run(
            entry.name,
            secrets.token_hex(16),
            caller=call.caller,
            limits=entry.limits,
            listeners=(*listeners, Relay(call.listener, catalog)) if call.listener else listeners,
            streams=call.streams,
            can_pause=call.can_pause,
            traceparent=call.traceparent,
        )

    def _too_late(self, run: Run, started: bool) -> BridgeError:
        if self._aborted and started:
            # No `retry_after`, on which clients repeat a request without asking anyone.
            return BridgeError(
                "overloaded",
                "the server shut down before the turn ended. Its tools may have run, so check "
                "for their effects before you send it again",
            )
        if self._aborted:
            message = "the server shut down before the turn began. Send it again"
            return BridgeError("overloaded", message, retry_after=RETRY_AFTER)
        return BridgeError(
            "timeout",
            f"{run.agent} did not finish within {run.limits.timeout:g} s. "
            "Ask for less at once, or raise its limits.timeout",
        )


def _start(run: Run, arguments: Arguments, carried: Carried) -> None:
    run.turn_id, run.usage = carried.turn_id or run.turn_id, carried.usage
    run.conversation_id = arguments.conversation_id
    sent = partial(as_sent, arguments, carried.schema)
    run.emit(TurnStarted(None if arguments.turn.resume else sent))
    for warning in arguments.warnings:
        run.warn(warning)


def _fail(run: Run, error: BridgeError | None, started: bool) -> None:
    if error:
        error.turn_id = run.turn_id
    if not started:
        run.emit(TurnStarted())  # listeners rely on a start before every end
    run.emit(TurnFailed(error, time.monotonic() - run.started))


def _typed(cause: Exception, run: Run) -> BridgeError:
    if isinstance(cause, BridgeError):
        return cause
    log.error("turn %s hit a bug", run.turn_id, exc_info=cause)
    return BridgeError(
        "internal", f"the bridge failed unexpectedly. Look for turn {run.turn_id} in its log"
    )
