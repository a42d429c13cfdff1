"""Resume tokens. The paused turn travels in the token; we remember only whether it is spent.

A token is marked as it is issued, and one without a mark is refused. So whatever loses the marks
(a restart, an emptied Redis) makes tokens void, and never makes a spent one good again.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bridge.agents import Entry
from bridge.catalog import Catalog
from bridge.core.context import EVERY_NAME
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.result import Result
from bridge.core.run import Caller
from bridge.core.seal import open_for, seal_for
from bridge.inputs import Arguments, absent, read_flag, read_token, refuse_others
from bridge.service.context import holds, not_held, pinned
from bridge.service.marks import SPENT, UNSPENT, Marks
from bridge.service.paused import PausedTurn
from bridge.service.requests import Origin, Unanswered, read_sent
from bridge.service.store.redis import RedisStore

APPROVAL_SECONDS = 3600.0

KIND = "resume_token"


class Ticket(NamedTuple):
    """An opened token."""

    paused: PausedTurn
    mark: str
    in_redis: bool  # where its mark is


class Approvals:
    def __init__(self, redis: RedisStore | None, catalog: Callable[[], Catalog]) -> None:
        self._marks = Marks(redis, APPROVAL_SECONDS)
        self._catalog = catalog

    async def close(self) -> None:
        await self._marks.close()

    async def issue(self, paused: PausedTurn, caller: Caller) -> str:
        token = await self._seal(Ticket(paused, *await self._marks.new(caller)), caller)
        # Half, because an answer to `input_required` repeats the first request beside the token.
        if len(token) > (limit := self._catalog().settings.server.max_request_bytes // 2):
            raise BridgeError(
                "too_large",
                f"a tool needs approval and did not run, as the paused turn takes {len(token):,} "
                f"bytes and the limit is {limit:,}. Send less history or fewer images, "
                "or raise server.max_request_bytes",
            )
        return token

    async def read(
        self, arguments: Mapping[str, Any], origin: Origin, repeated: Json | None = None
    ) -> "ResumeTurn":
        """The request that `resume`'s arguments make. A light token needs the first `repeated`."""
        refuse_others(arguments, "resume_token", "approve")
        token = read_token(arguments, "resume_token", "the paused result's turn fields")
        if absent(arguments.get("approve")):
            raise BridgeError("invalid_request", "approve is missing. Send true or false")
        approve = read_flag(arguments["approve"], "approve")
        via = "resume" if repeated is None else "form"
        return ResumeTurn(self, await self.open(token, origin), approve, repeated, via)

    async def answer(
        self, paused: Result, approve: bool | Unanswered, origin: Origin, via: str = "form"
    ) -> "ResumeTurn":
        return ResumeTurn(
            self, await self.open(paused.resume_token or "", origin), approve, via=via
        )

    async def lightened(self, token: str, origin: Origin) -> str:
        """The same approval, in a token that needs send_message's arguments repeated."""
        ticket = await self.open(token, origin)
        light = ticket._replace(paused=await asyncio.to_thread(ticket.paused.light))
        return await self._seal(light, origin.caller)

    async def open(self, token: str, origin: Origin) -> Ticket:
        state, mark, in_redis = await open_for(self._catalog().sealer, token, KIND, origin.caller)
        if origin.agent not in (None, state["agent"]):
            raise BridgeError(
                "invalid_request",
                "this resume_token was issued for another agent. Send it to that one, or to /mcp",
            )
        paused = PausedTurn(state)
        if not holds(origin, paused.bound):
            raise not_held(KIND, paused.bound)
        return Ticket(paused, mark, in_redis)

    async def spend(self, ticket: Ticket, caller: Caller) -> None:
        """Returns for one caller of all that present this token, and raises for the others."""
        before = await self._marks.spend(ticket.mark, ticket.in_redis, caller)
        if before == SPENT:
            raise BridgeError(
                "invalid_request",
                "this resume_token was already used, and an approval is good once. "
                "Nothing was run again",
            )
        if before != UNSPENT:
            raise BridgeError(
                "invalid_request",
                "this resume_token is not known here: it came from another process, or from "
                "before a restart. Nothing was run. Start a new turn; replicas need a working "
                "server.redis_url to take each other's tokens",
            )

    async def withdraw(self, paused: Result, origin: Origin) -> None:
        """The turn will never go on."""
        await self.spend(await self.open(paused.resume_token or "", origin), origin.caller)
        self._catalog().let_go(paused.turn_id)

    async def _seal(self, ticket: Ticket, caller: Caller) -> str:
        payload = [ticket.paused.state, ticket.mark, ticket.in_redis]
        return await seal_for(self._catalog().sealer, payload, KIND, caller, APPROVAL_SECONDS)


@dataclass(frozen=True, slots=True)
class ResumeTurn:
    """A `Request` to go on with a paused turn, as a person has decided."""

    approvals: Approvals
    ticket: Ticket
    approve: bool | Unanswered
    repeated: Json | None = None
    via: str = "resume"  # as `ToolDecided` has it

    @property
    def agent(self) -> str:
        return self.ticket.paused.agent

    def authorise(self, catalog: Catalog, origin: Origin) -> Entry:
        return catalog.agent(self.agent, origin.caller)

    async def read(self, catalog: Catalog, origin: Origin) -> Arguments:
        """The token is spent last, once the turn has its slot and nothing stands in its way."""
        paused = self.ticket.paused
        entry = catalog.entries[self.agent]
        _check_resumable(entry, paused, origin)
        # For a bind that is newer than the pause.
        bound = pinned(origin, entry.bound - {EVERY_NAME})
        if not bound.items() <= paused.state.get("context", {}).items():
            raise not_held(KIND, bound)
        if paused.is_light:
            sent = await read_sent(self.repeated or {}, catalog, origin)
            paused = await asyncio.to_thread(paused.refilled, sent.turn)
        if isinstance(self.approve, Unanswered):
            arguments = paused.arguments(None, f"nobody answered the approval: {self.approve}")
        else:
            arguments = paused.arguments(self.approve)
        arguments.decided_via = self.via
        await self.approvals.spend(self.ticket, origin.caller)
        return arguments


def _check_resumable(entry: Entry, paused: PausedTurn, origin: Origin) -> None:
    if entry.settings.type != paused.kind:
        raise BridgeError(
            "invalid_request",
            f"{entry.name} has become an agent of another type since the turn paused. "
            "Start a new turn",
        )
    for each in entry.required:
        if each.health.status == "error":
            outcome = "nothing was run, and the resume_token is still good. Send it again later"
            if origin.page:
                outcome = "the turn ended at its approval, and the waiting calls did not run"
            raise BridgeError(
                "upstream_error",
                f"{each.health.name} is down, so {outcome}. The cause: {each.health.detail}",
            )
