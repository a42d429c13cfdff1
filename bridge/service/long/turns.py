"""Turns that take more than one request: those that are pending, and those that await approval."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from bridge.catalog import Catalog, Entry
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.run import Caller
from bridge.core.text import clip
from bridge.core.turn import Result
from bridge.inputs import Arguments, absent, read_arguments, read_flag
from bridge.service.approvals import APPROVAL_SECONDS, Approvals, Ticket
from bridge.service.job import Work, cancelled
from bridge.service.pending import Detached
from bridge.service.records import Record, Records, key_of
from bridge.service.requests import Call
from bridge.service.store.redis import RedisStore
from bridge.service.turns import Turns

STDIO_MAX_WAIT = 50.0  # desktop clients give up on a tool after 60 s
MAX_HANDLE_CHARS = 256


class LongTurns:
    def __init__(
        self,
        turns: Turns,
        approvals: Approvals,
        redis: RedisStore | None,
        catalog: Callable[[], Catalog],
        agent: Callable[[str, Caller], Entry],
        *,
        stdio: bool,
    ) -> None:
        self._turns = turns
        self._approvals = approvals
        self._catalog = catalog
        self._agent = agent
        self._default_wait = STDIO_MAX_WAIT if stdio else None
        self._redis = redis
        self._records = Records(redis, lambda: catalog().sealer)
        self.detached = Detached(self._records)

    @property
    def max_wait(self) -> float | None:
        return self._catalog().settings.server.max_wait or self._default_wait

    async def run(self, agent: str, work: Work, call: Call) -> Result:
        """Do `work`, which is one turn, for as long as this call can wait."""
        if call.ask:
            work = partial(self._asking, work)
        wait = self.max_wait
        # Without either, this may be one of many replicas, and a poll could reach any of them.
        if call.can_wait and (wait is not None or (call.as_task and self._redis)):
            return await self.detached.run(agent, work, call, wait)
        return await work(call)

    async def get_reply(self, arguments: Mapping[str, Any], call: Call) -> Result:
        _only(arguments, "handle", "cancel")
        handle = _required(arguments, "handle", "a pending result")[:MAX_HANDLE_CHARS]
        if read_flag(arguments.get("cancel"), "cancel"):
            return (await self.cancel(handle, call)).result
        return (await self.detached.look(handle, call, self.max_wait or 0)).result

    async def cancel(self, handle: str, call: Call) -> Record:
        record = await self.detached.cancel(handle, call)
        if record.state == "approval":
            ticket = await self._open(record.result.fields["resume_token"], call)
            await self._approvals.spend(ticket, call.caller)
            record = Record(record.agent, record.created, cancelled(record.result))
            await self._records.store(key_of(handle, call.caller), record, call.caller)
        return record

    async def lightened(self, token: str, call: Call) -> str:
        """The same approval, in a token that needs send_message's arguments `repeated`."""
        ticket = await self._open(token, call)
        light = ticket._replace(paused=await asyncio.to_thread(ticket.paused.light))
        return await self._approvals.token(light, call.caller, self._catalog())

    async def resume(
        self, arguments: Mapping[str, Any], call: Call, repeated: Json | None = None
    ) -> Result:
        _only(arguments, "resume_token", "approve")
        token = _required(arguments, "resume_token", "the paused result's turn fields")
        if absent(arguments.get("approve")):
            raise BridgeError("invalid_request", "approve is missing. Send true or false")
        approve = read_flag(arguments["approve"], "approve")
        ticket = await self._open(token, call)
        work = partial(self._resumed, ticket, approve, repeated=repeated)
        return await self.run(ticket.paused.agent, work, call)

    async def resume_in_place(self, handle: str, paused: Record, approve: bool, call: Call) -> None:
        """Go on with a detached turn that awaits approval, under the handle that it has."""
        ticket = await self._open(paused.result.fields["resume_token"], call)
        begun = asyncio.get_running_loop().create_future()
        work = partial(self._resumed, ticket, approve, begun=begun)
        await self.detached.go_on(handle, paused, work, call, begun)

    async def _open(self, token: str, call: Call) -> Ticket:
        ticket = await self._approvals.open(token, call.caller, self._catalog())
        if call.agent not in (None, ticket.paused.agent):
            raise BridgeError(
                "invalid_request",
                "this resume_token was issued for another agent. Send it to that one, or to /mcp",
            )
        return ticket

    async def _resumed(
        self,
        ticket: Ticket,
        approve: bool,
        call: Call,
        *,
        repeated: Json | None = None,
        begun: asyncio.Future[None] | None = None,
    ) -> Result:
        paused = ticket.paused
        entry = self._agent(paused.agent, call.caller)

        async def read() -> Arguments:
            # The token is spent last, once the turn has its slot and nothing stands in its way.
            _check_resumable(entry)
            whole = paused
            if paused.is_light:
                sent = await read_arguments(repeated or {})
                whole = await asyncio.to_thread(paused.refilled, sent.turn)
            arguments = whole.arguments(approve)
            await self._approvals.spend(ticket, call.caller)
            if begun:
                begun.set_result(None)
            return arguments

        return await self._turns.run(self._catalog(), entry, read, call, paused.carried)

    async def _asking(self, work: Work, call: Call) -> Result:
        """The question is part of the work, so the person may think for longer than `max_wait`."""
        result = await work(call)
        while result.stop_reason == "approval" and call.ask:
            approve = None
            with suppress(TimeoutError):
                async with self._turns.deadline(APPROVAL_SECONDS):
                    approve = await call.ask(result.fields["calls"])
            if approve is None:
                break
            ticket = await self._open(result.fields["resume_token"], call)
            result = await self._resumed(ticket, approve, call)
        return result


def _check_resumable(entry: Entry) -> None:
    if entry.toolbox is None:
        raise BridgeError(
            "invalid_request",
            f"{entry.name} has become a remote agent since the turn paused. Start a new turn",
        )
    for each in entry.required:
        if each.health.status == "error":
            raise BridgeError(
                "upstream_error",
                f"{each.health.name} is down, so nothing was run, and the resume_token is still "
                f"good. Send it again later. The cause: {each.health.detail}",
            )


def _only(arguments: Mapping[str, Any], *names: str) -> None:
    """A misspelt `cancel` must fail, or the turn would go on."""
    for name, value in arguments.items():
        if name not in names and not absent(value):
            known = " and ".join(names)
            message = f"unknown argument {clip(name, 64)!r}. The arguments are {known}"
            raise BridgeError("invalid_request", message)


def _required(arguments: Mapping[str, Any], name: str, source: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str) or absent(value.strip()):
        raise BridgeError("invalid_request", f"{name} must be the text of that name in {source}")
    return value.strip()
