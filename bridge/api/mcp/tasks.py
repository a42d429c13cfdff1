"""The MCP tasks extension. A task is a pending turn, and its id is the turn's handle.

FastMCP's own engine for tasks is a job queue: it leaves arguments readable in Redis, and hands a
dead worker's job to another, which would run a turn's tools twice.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastmcp.server.dependencies import get_http_headers
from fastmcp.server.extensions import MethodBinding, ServerExtension
from fastmcp.utilities.tasks import TASKS_EXTENSION_ID
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import MCP_NAME_HEADER, decode_header_value
from mcp_types import ElicitResult, RequestParams, jsonrpc
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field

from bridge.api.http import origin_of
from bridge.api.mcp import approval
from bridge.api.mcp.files import with_small_images
from bridge.api.mcp.origin import CONTEXT, endpoint_of_request
from bridge.api.mcp.results import failure, success, typed, wire
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.service import Origin, Service
from bridge.service.pending import MAX_HANDLE_CHARS
from bridge.service.records import KEEP_SECONDS, Record

POLL_MILLISECONDS = 1000


def task_created(handle: str, record: Record) -> Json:
    return {**_task(handle, record, "working"), "resultType": "task"}


class _Params(RequestParams):
    task_id: str = Field(max_length=MAX_HANDLE_CHARS)
    input_responses: dict[str, ElicitResult] = Field(default_factory=dict)


_Method = Callable[[_Params, Origin, ServerSession], Awaitable[Json]]


class Tasks(ServerExtension):
    identifier = TASKS_EXTENSION_ID

    def __init__(self, service: Service) -> None:
        self._pending = service.pending
        self._service = service

    def methods(self) -> Sequence[MethodBinding]:
        methods = {"get": self._get, "update": self._update, "cancel": self._cancel}
        versions = frozenset(MODERN_PROTOCOL_VERSIONS)
        return [
            MethodBinding(f"tasks/{name}", _Params, partial(self._serve, method), versions)
            for name, method in methods.items()
        ]

    async def _serve(
        self, method: _Method, context: ServerRequestContext[Any, Any], params: _Params
    ) -> Json:
        if self.client_settings(context) is None:
            needed: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION_ID: {}}}}
            message = f"declare the extension {TASKS_EXTENSION_ID} in this request"
            raise MCPError(jsonrpc.MISSING_REQUIRED_CLIENT_CAPABILITY, message, needed)
        routed = get_http_headers(include_all=True).get(MCP_NAME_HEADER.lower())
        if routed is not None and decode_header_value(routed) != params.task_id:
            raise MCPError(jsonrpc.HEADER_MISMATCH, f"{MCP_NAME_HEADER} must equal taskId")
        caller, agent = endpoint_of_request(self._service)
        origin = origin_of(context.request) if context.request else Origin(caller)
        sent = (context.meta or {}).get(CONTEXT)
        origin = replace(origin, can_pause=True, agent=agent, context=sent)
        try:
            return await method(params, origin, context.session)
        except BridgeError as error:
            code = jsonrpc.INVALID_PARAMS if error.status < 429 else jsonrpc.INTERNAL_ERROR
            raise MCPError(code, str(error)) from None

    async def _get(self, params: _Params, origin: Origin, session: ServerSession) -> Json:
        record = await self._pending.look(params.task_id, origin)
        task = partial(_task, params.task_id, record)
        if record.state == "pending":
            return {**task("working"), "statusMessage": record.result.progress}
        if record.state == "cancelled":
            return task("cancelled")
        if record.state == "approval" and approval.can_ask(session):
            paused = record.result
            requests = approval.input_requests(paused.calls or (), paused.resume_token or "")
            asked = {key: wire(request) for key, request in requests.items()}
            return {**task("input_required"), "inputRequests": asked}
        # "failed" is for protocol errors. A turn's error is a tool result, as without a task.
        outcome = record.outcome
        if isinstance(outcome, BridgeError):
            result = failure(outcome)
        else:
            outcome = await with_small_images(outcome)
            result = success(outcome, desktop=self._service.settings.desktop)
        return {**task("completed"), "result": typed(result)}

    async def _update(self, params: _Params, origin: Origin, session: ServerSession) -> Json:
        """An answer to any question but the open one is ignored, as the extension requires."""
        record = await self._pending.look(params.task_id, origin)
        if record.state == "approval":
            key = approval.question_key(record.result.resume_token or "")
            if key in params.input_responses:
                approve = approval.is_yes(params.input_responses[key])
                await self._pending.resume(params.task_id, record, approve, origin)
        return {}

    async def _cancel(self, params: _Params, origin: Origin, session: ServerSession) -> Json:
        await self._pending.cancel(params.task_id, origin)
        return {}


def _task(handle: str, record: Record, status: str) -> Json:
    return {
        "taskId": handle,
        "status": status,
        "createdAt": datetime.fromtimestamp(record.created, UTC).isoformat(),
        "lastUpdatedAt": datetime.fromtimestamp(record.updated, UTC).isoformat(),
        "ttlMs": round((record.updated - record.created + KEEP_SECONDS) * 1000),
        "pollIntervalMs": POLL_MILLISECONDS,
    }
