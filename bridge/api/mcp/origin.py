"""Who sent the MCP request in hand, and to which endpoint."""

from contextvars import ContextVar
from dataclasses import replace

from fastmcp.server.dependencies import get_context, get_http_request
from mcp.shared.exceptions import MCPError
from mcp_types import jsonrpc
from starlette.types import Scope

from bridge.api.http import caller_of, origin_of
from bridge.core.run import Caller
from bridge.service import Origin

AGENT = "bridge.agent"  # the scope key for the agent whose own endpoint was called


# Of the tool call in hand. FastMCP passes a tool nothing but its arguments.
endpoint_of_call: ContextVar[tuple[Caller, str | None]] = ContextVar("endpoint_of_call")


def endpoint_of_request(stdio: bool) -> tuple[Caller, str | None]:
    """`stdio`: the process serves stdio, where whoever started it is the caller."""
    try:
        scope = get_http_request().scope
    except RuntimeError:
        if stdio:
            return Caller(), None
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
    return replace(origin, agent=agent, traceparent=traceparent)


def http_scope() -> Scope | None:
    request = get_context().request_context
    return request.request.scope if request and request.request else None
