"""Who sent the MCP request in hand, and to which endpoint."""

from contextvars import ContextVar
from dataclasses import replace

from fastmcp.server.dependencies import get_context, get_http_request
from mcp.shared.exceptions import MCPError
from mcp_types import jsonrpc
from starlette.types import Scope

from bridge.api.http import caller_of, origin_of
from bridge.core.run import Caller
from bridge.service import Origin, Service

AGENT = "bridge.agent"  # the scope key for the agent whose own endpoint was called
CONTEXT = "bridge/context"  # in `_meta`, which the application writes, and not its model


# Of the tool call in hand. FastMCP passes a tool nothing but its arguments.
endpoint_of_call: ContextVar[tuple[Caller, str | None]] = ContextVar("endpoint_of_call")


def endpoint_of_request(service: Service) -> tuple[Caller, str | None]:
    """On stdio, whoever started the process is the caller."""
    try:
        scope = get_http_request().scope
    except RuntimeError:
        if service.stdio:
            return service.stdio_caller, None
        raise MCPError(
            jsonrpc.INTERNAL_ERROR,
            "internal: the bridge cannot tell who sent this request, so nothing was done. "
            "Its operator should install the versions in its constraints.txt",
        ) from None
    return caller_of(scope), scope[AGENT]


def current_origin() -> Origin:
    request = get_context().request_context
    caller, agent = endpoint_of_call.get()
    origin = origin_of(request.request) if request and request.request else Origin(caller)
    given = request.meta.get("traceparent") if request and request.meta else None
    traceparent = given if isinstance(given, str) else origin.traceparent
    context = request.meta.get(CONTEXT) if request and request.meta else None
    return replace(origin, agent=agent, traceparent=traceparent, context=context)


def http_scope() -> Scope | None:
    request = get_context().request_context
    return request.request.scope if request and request.request else None
