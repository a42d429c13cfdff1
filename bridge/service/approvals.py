"""Resume tokens. The paused turn travels in the token; we remember only whether it is spent.

A token is marked as it is issued, and one without a mark is refused. So whatever loses the marks
(a restart, an emptied Redis) makes tokens void, and never makes a spent one good again.
"""

from typing import NamedTuple

from bridge.catalog import Catalog
from bridge.core.errors import BridgeError
from bridge.core.run import Caller
from bridge.service.marks import SPENT, UNSPENT, Marks
from bridge.service.paused import Paused
from bridge.service.store import seal, unseal
from bridge.service.store.redis import RedisStore

APPROVAL_SECONDS = 3600.0

KIND = "resume_token"


class Ticket(NamedTuple):
    """An opened token."""

    paused: Paused
    mark: str
    in_redis: bool  # where its mark is


class Approvals:
    def __init__(self, redis: RedisStore | None) -> None:
        self._marks = Marks(redis, APPROVAL_SECONDS)

    async def close(self) -> None:
        await self._marks.close()

    async def issue(self, paused: Paused, caller: Caller, catalog: Catalog) -> str:
        token = await self.token(Ticket(paused, *await self._marks.new(caller)), caller, catalog)
        # Half, because an answer to `input_required` repeats the first request beside the token.
        if len(token) > (limit := catalog.settings.server.max_request_bytes // 2):
            raise BridgeError(
                "too_large",
                f"a tool needs approval and did not run, as the paused turn takes {len(token):,} "
                f"bytes and the limit is {limit:,}. Send less history or fewer images, "
                "or raise server.max_request_bytes",
            )
        return token

    async def token(self, ticket: Ticket, caller: Caller, catalog: Catalog) -> str:
        payload = [ticket.paused.state, ticket.mark, ticket.in_redis]
        return await seal(catalog.sealer, payload, KIND, caller, APPROVAL_SECONDS)

    async def open(self, token: str, caller: Caller, catalog: Catalog) -> Ticket:
        state, mark, in_redis = await unseal(catalog.sealer, token, KIND, caller)
        return Ticket(Paused(state), mark, in_redis)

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
