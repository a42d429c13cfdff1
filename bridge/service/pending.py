"""Turns that have outlived their request, found again by a handle."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import Any

from bridge.core.errors import BridgeError
from bridge.core.turn import Result
from bridge.service.job import Job, Work
from bridge.service.records import (
    BEAT_SECONDS,
    KEEP_SECONDS,
    LOST_SECONDS,
    Record,
    Records,
    key_of,
)
from bridge.service.requests import Call

POLL_SECONDS = 0.25  # while a caller waits for another replica's turn


class Detached:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._jobs: dict[str, Job] = {}
        self._aborted = False
        self.tasks: set[asyncio.Task[Any]] = set()  # empty once every result is stored

    def abort(self) -> None:
        """Stop waiting for Redis to come back."""
        self._aborted = True

    async def run(self, agent: str, work: Work, call: Call, wait: float | None) -> Result:
        """The result if it comes within `wait`, else a pending one. A task is pending at once.

        A turn that is turned away gets no handle, so refusals take no room in the store.
        """
        job = self._start(agent, work, call)
        handle, started = secrets.token_hex(16), time.monotonic()
        try:
            with job.heard_by(call.listener):
                await job.judged.wait()
                if job.task.done():
                    return job.task.result()
                # A task that other replicas cannot find is of no use, so it runs as a plain call.
                if not (call.as_task and await self._publish(job, handle)):
                    left = None if wait is None else started + wait - time.monotonic()
                    await asyncio.wait([job.task], timeout=left)
                    if job.task.done():
                        return job.task.result()
                    await self._publish(job, handle)
        except asyncio.CancelledError:
            job.task.cancel()
            raise
        self._keep(job, handle)
        return job.running(handle).result

    async def go_on(
        self, handle: str, paused: Record, work: Work, call: Call, begun: asyncio.Future[None]
    ) -> None:
        """Give `work` a paused turn's handle once it has `begun`. An earlier error is raised.

        Not before, or an answer that is sent twice would replace the record with its own failure.
        """
        job = self._start(paused.agent, work, call)
        job.created = paused.created

        async def take_over() -> None:
            either: list[asyncio.Future[Any]] = [begun, job.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not begun.done():
                job.task.result()
            await self._publish(job, handle)
            self._keep(job, handle)

        await asyncio.shield(self._track(asyncio.create_task(take_over())))

    async def look(self, handle: str, call: Call, wait: float = 0) -> Record:
        """The turn's record, as soon as it has ended, or after `wait`."""
        key, end = key_of(handle, call.caller), time.monotonic() + wait
        while True:
            job = self._jobs.get(key)
            record = job.running(handle) if job else await self._records.read(key, call.caller)
            if record is None or not call.reaches(record.agent):
                raise _unknown()
            left = end - time.monotonic()
            if record.state != "pending" or left <= 0:
                return record
            if job:
                with job.heard_by(call.listener), suppress(TimeoutError):
                    await asyncio.wait_for(job.stored.wait(), left)
            else:
                await asyncio.sleep(min(POLL_SECONDS, left))

    async def cancel(self, handle: str, call: Call) -> Record:
        """A turn that has ended already keeps its result."""
        record = await self.look(handle, call)
        if record.state != "pending":
            return record
        key = key_of(handle, call.caller)
        if job := self._jobs.get(key):
            job.task.cancel()
        else:
            await self._records.ask_to_cancel(key)
        return await self.look(handle, call, 2 * LOST_SECONDS)

    def _start(self, agent: str, work: Work, call: Call) -> Job:
        job = Job(agent, work, call)
        self._track(job.task)
        if call.hold:
            call.hold(job.task)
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
        "no turn has this handle. Send it exactly as it was given, with the same credentials. "
        f"A result is kept for up to {KEEP_SECONDS / 60:g} minutes; without server.redis_url, "
        "only by the process that issued the handle, and it is lost when that stops",
    )
