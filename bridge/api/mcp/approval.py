"""Asking the client's user for an approval, in the ways that MCP has."""

import hashlib
import json
from collections.abc import Sequence

from mcp.server.request_state import RequestStateSecurity
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitRequest, ElicitRequestFormParams, ElicitResult
from pydantic import ValidationError

from bridge.core.messages import Json
from bridge.core.result import WaitingCall
from bridge.core.text import visible
from bridge.service.approvals import APPROVAL_SECONDS

# A required field, since some clients accept an empty form without showing it to anyone.
FORM: Json = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve"}},
    "required": ["approve"],
}


def can_ask(session: ServerSession) -> bool:
    elicitation = session.client_capabilities.elicitation if session.client_capabilities else None
    # A capability that names no mode means forms.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


async def ask(session: ServerSession, calls: Sequence[WaitingCall]) -> bool | None:
    """On the earlier revisions. It belongs to no request, so it outlasts a pending answer."""
    try:
        return is_yes(await session.elicit_form(_question(calls), FORM))
    except (MCPError, ValidationError):
        return None


def input_requests(calls: Sequence[WaitingCall], token: str) -> dict[str, ElicitRequest]:
    params = ElicitRequestFormParams(message=_question(calls), requested_schema=FORM)
    return {question_key(token): ElicitRequest(params=params)}


def question_key(token: str) -> str:
    """Differs for each pause, so that a late answer to one question never approves the next."""
    return "approve-" + hashlib.sha256(token[-64:].encode(errors="replace")).hexdigest()[:16]


def is_yes(answer: object) -> bool:
    if not isinstance(answer, ElicitResult) or answer.action != "accept":
        return False
    return (answer.content or {}).get("approve") is True


def _question(calls: Sequence[WaitingCall]) -> str:
    """On one line, since Claude Code shows only the first three."""
    shown = (f"{call.agent} to call {call.name} {visible_json(call.input)}" for call in calls)
    return visible(f"Allow {', and '.join(shown)}?")


def visible_json(arguments: Json, indent: int | None = None) -> str:
    lines = json.dumps(arguments, indent=indent, ensure_ascii=False).split("\n")
    return "\n".join(map(visible, lines))


class _AlreadySealed:
    """Our only `requestState` is a resume token, which is sealed and bound to its caller.

    The SDK's own seal would add a third to its size, and could not follow a reloaded secret.
    """

    def seal(self, payload: bytes) -> str:
        return payload.decode()

    def unseal(self, token: str) -> bytes:
        return token.encode(errors="replace")


REQUEST_STATE = RequestStateSecurity(
    codec=_AlreadySealed(), ttl=APPROVAL_SECONDS, bind_principal=None, audience="agent-bridge"
)
