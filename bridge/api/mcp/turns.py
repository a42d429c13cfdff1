"""The tools that run a turn, or take one further. Any of them may end pending, or paused."""

from collections.abc import Awaitable, Callable
from functools import partial

from fastmcp import Context
from fastmcp.server.dependencies import get_context
from fastmcp.tools import Tool, ToolResult
from fastmcp.tools.base import InputRequiredToolResult
from fastmcp.utilities.tasks import TASKS_EXTENSION_ID
from mcp_types import InputRequiredResult, ToolAnnotations
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Scope

from bridge.api.http import make_room
from bridge.api.mcp import approval, schemas
from bridge.api.mcp.delivery import DELIVERY, Delivery
from bridge.api.mcp.origin import Origin
from bridge.api.mcp.progress import Notifier
from bridge.api.mcp.tasks import TaskCreated
from bridge.api.mcp.tools import BridgeTool, success
from bridge.catalog import Entry
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.turn import Result
from bridge.service import Call, Service

Work = Callable[[Json, Call], Awaitable[Result]]

# The Python SDK refuses an event past 1 MiB, and one photo takes more than that.
MAX_WHOLE_TOKEN_CHARS = 256 * 1024


def send_message(service: Service, entry: Entry, name: str) -> Tool:
    image_paths = service.stdio and bool(service.settings.server.image_roots)
    return BridgeTool(
        name=name,
        title=entry.title,
        description=schemas.description(entry),
        parameters=schemas.message_schema(entry, image_paths=image_paths),
        handle=partial(_handle, service, partial(service.send_message, entry.name), opens=True),
    )


def get_reply(service: Service) -> Tool:
    properties = {
        "handle": {"type": "string", "description": "The handle from the pending result."},
        "cancel": {"type": "boolean", "description": "End the turn instead of waiting for it."},
    }
    return BridgeTool(
        name="get_reply",
        description="Wait for the answer of an agent whose result was pending. "
        "If it is pending again, call this again with the same handle.",
        parameters={"type": "object", "properties": properties, "required": ["handle"]},
        annotations=ToolAnnotations(destructive_hint=False, idempotent_hint=True),
        handle=partial(_handle, service, partial(_stored, service)),
    )


def resume(service: Service) -> Tool:
    properties = {
        "resume_token": {"type": "string", "description": 'From _meta["bridge/turn"].'},
        "approve": {"type": "boolean", "description": "The person's decision."},
    }
    return BridgeTool(
        name="resume",
        description="For applications, not for models: pass on a person's decision about the "
        "tool calls for which a turn has paused. Only the application is given the token.",
        parameters={"type": "object", "properties": properties, "required": list(properties)},
        annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True),
        handle=partial(_handle, service, service.long.resume),
    )


async def _stored(service: Service, arguments: Json, call: Call) -> Result:
    result, scope = await service.long.get_reply(arguments, call), _http_scope()
    return make_room(scope, result) if scope else result


def _http_scope() -> Scope | None:
    request = get_context().request_context
    return request.request.scope if request and request.request else None


async def _handle(
    service: Service, work: Work, arguments: Json, origin: Origin, *, opens: bool = False
) -> ToolResult:
    """`opens`: these arguments open the turn, and an answer to `input_required` repeats them."""
    context, sent = get_context(), arguments
    session = context.session
    modern = session.protocol_version in MODERN_PROTOCOL_VERSIONS
    if modern and (answer := _answer(context)):
        work, arguments = partial(service.long.resume, repeated=arguments), answer
    # On the earlier revisions a question needs a lasting connection, which only stdio has.
    asks = service.stdio and not modern and approval.can_ask(session)
    scope = _http_scope()
    delivery: Delivery | None = scope[DELIVERY] if scope else None
    if delivery and sent.get("transcript"):
        delivery.expect([sent.get("message"), sent.get("images")])
    async with Notifier(context) as notifier:
        call = Call(
            origin.caller,
            notifier,
            can_pause=True,
            can_wait=True,
            traceparent=origin.traceparent,
            as_task=modern and context.client_extension_settings(TASKS_EXTENSION_ID) is not None,
            ask=partial(approval.ask, session) if asks else None,
            agent=origin.agent,
            hold=origin.hold,
        )
        result = await work(arguments, call)
    if result.stop_reason == "pending" and call.as_task:
        handle = result.fields["handle"]
        return TaskCreated(handle, await service.long.detached.look(handle, call))
    if result.stop_reason == "approval" and modern and approval.can_ask(session):
        token = result.fields["resume_token"]
        if opens and not service.stdio and len(token) > MAX_WHOLE_TOKEN_CHARS:
            token = await service.long.lightened(token, call)
        requests = approval.input_requests(result.fields["calls"], token)
        question = InputRequiredResult(input_requests={**requests}, request_state=token)
        return InputRequiredToolResult(question)
    return success(delivery.fitted(result) if delivery else result)


def _answer(context: Context) -> Json | None:
    """`resume`'s arguments, if this call answers `input_required`. Without state, it does not."""
    token = context.request_state
    if token is None:
        return None
    key = approval.question_key(token)
    answer = (context.input_responses or {}).get(key)
    if answer is None:
        raise BridgeError(
            "invalid_request", f"inputResponses lacks {key!r}. Ask the user, and send it again"
        )
    return {"resume_token": token, "approve": approval.is_yes(answer)}
