"""Turns that have outlived their request, found again by a handle."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bridge.core.errors import BridgeError
from bridge.core.result import Result
from bridge.service.approvals import Approvals
from bridge.service.context import holds
from bridge.service.job import Converse, Job, cancelled
from bridge.service.records import (
    BEAT_SECONDS,
    KEEP_SECONDS,
    LOST_SECONDS,
    Record,
    Records,
    key_of,
)
from bridge.service.requests import Origin, Request

MAX_HANDLE_CHARS = 256
POLL_SECONDS = 0.25  # while a caller waits for another replica's turn


class Pending:
    """A wrapper around `converse`, which takes a turn to its end."""

    def __init__(self, converse: Converse, records: Records, approvals: Approvals) -> None:
        self._converse = converse
        self._records = records
        self._approvals = approvals
        self._jobs: dict[str, Job] = {}
        self._aborted = False
        self.tasks: set[asyncio.Task[Any]] = set()  # empty once every result is stored

    def abort(self) -> None:
        """Stop waiting for Redis to come back."""
        self._aborted = True

    async def run(self, request: Request, origin: Origin, wait: float | None) -> Result:
        """The result if it comes within `wait`, else a pending one. A task is pending at once.

        A turn that is turned away gets no handle, so refusals take no room in the store.
        """
        job = self._start(request, origin)
        handle, started = secrets.token_hex(16), time.monotonic()
        try:
            with job.heard_by(origin.listener):
                await job.reaches(job.accepted)
                if job.task.done():
                    return job.task.result()
                # A task that other replicas cannot find is of no use, so it runs as a plain call.
                if not (origin.as_task and await self._publish(job, handle)):
                    left = None if wait is None else started + wait - time.monotonic()
                    await job.wait(left)
                    if job.task.done():
                        return job.task.result()
                    await self._publish(job, handle)
        except asyncio.CancelledError:
            job.task.cancel()
            raise
        self._keep(job, handle)
        return job.running(handle).result

    async def resume(self, handle: str, paused: Record, approve: bool, origin: Origin) -> None:
        """Go on with a turn that awaits approval, under the handle that it has.

        The handle passes to it only once it has begun, and an earlier error is raised. Otherwise
        an answer that is sent twice would replace the record with its own failure.
        """
        job = self._start(await self._approvals.answer(paused.result, approve, origin), origin)
        job.created = paused.created

        async def take_over() -> None:
            await job.reaches(job.begun)
            await self._publish(job, handle)
            self._keep(job, handle)

        await asyncio.shield(self._track(asyncio.create_task(take_over())))

    async def look(self, handle: str, origin: Origin, wait: float = 0) -> Record:
        """The turn's record, as soon as it has ended, or after `wait`."""
        key, end = key_of(handle, origin.caller), time.monotonic() + wait
        while True:
            job = self._jobs.get(key)
            record = job.running(handle) if job else await self._records.read(key, origin)
            if record is None or not (origin.reaches(record.agent) and holds(origin, record.bound)):
                raise _unknown()
            left = end - time.monotonic()
            if record.state != "pending" or left <= 0:
                return record
            if job:
                with job.heard_by(origin.listener), suppress(TimeoutError):
                    await job.wait(left)
                    if not job.task.done():
                        return job.running(handle)
                    await asyncio.wait_for(job.stored.wait(), end - time.monotonic())
            else:
                await asyncio.sleep(min(POLL_SECONDS, left))

    async def cancel(self, handle: str, origin: Origin) -> Record:
        """A turn that has ended already keeps its result."""
        record, key = await self.look(handle, origin), key_of(handle, origin.caller)
        if record.state == "pending":
            if job := self._jobs.get(key):
                job.task.cancel()
            else:
                await self._records.ask_to_cancel(key)
            record = await self.look(handle, origin, 2 * LOST_SECONDS)
        if record.state == "approval":
            await self._approvals.withdraw(record.result, origin)
            record = replace(record, outcome=cancelled(record.result), updated=time.time())
            await self._records.store(key, record, origin.caller)
        return record

    def _start(self, request: Request, origin: Origin) -> Job:
        job = Job(self._converse, request, origin)
        self._track(job.task)
        if origin.hold:
            origin.hold(job.task)
        return job

    async def _publish(self, job: Job, handle: str) -> bool:
        key = key_of(handle, job.caller)
        return await self._records.publish(key, job.running(handle), job.caller)

    def _keep(self, job: Job, handle: str) -> None:
        key = key_of(handle, job.caller)
        self._jobs[key] = job
        self._track(asyncio.create_task(self._keeper(job, handle, key)))

    async def _keeper(self, job: Job, handle: str, key: str) -> None:
        records = self._records
        try:
            while not (await asyncio.wait([job.task], timeout=records.beat_seconds))[0]:
                if await records.must_cancel(key):
                    job.task.cancel()
                else:
                    await self._publish(job, handle)
            await records.store(key, job.ended(handle), job.caller)
        finally:
            if self._jobs.get(key) is job:
                del self._jobs[key]
            job.stored.set()
        self._track(asyncio.create_task(self._resend(key)))

    async def _resend(self, key: str) -> None:
        while not self._aborted:
            if await self._records.send(key):
                return
            await asyncio.sleep(BEAT_SECONDS)

    def _track(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        self.tasks.add(task)
        task.add_done_callback(self._release)
        return task

    def _release(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        # A turn's own error has been reported, even where its caller has left. A bug has not.
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, BridgeError):
            raise error


def _unknown() -> BridgeError:
    return BridgeError(
        "not_found",
        "no turn has this handle. Send it exactly as it was given, with the same credentials "
        "and context. "
        f"A result is kept for up to {KEEP_SECONDS / 60:g} minutes; without server.redis_url, "
        "only by the process that issued the handle, and it is lost when that stops",
    )
