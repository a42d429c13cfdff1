"""Who sent the MCP request in hand, and to which endpoint."""

from contextvars import ContextVar
from typing import NamedTuple

from fastmcp.server.dependencies import get_context, get_http_request
from mcp.shared.exceptions import MCPError
from mcp_types import jsonrpc

from bridge.api.http import HOLD, caller_of, header
from bridge.core.run import Caller
from bridge.service.requests import Hold

AGENT = "bridge.agent"  # the scope key for the agent whose own endpoint was called


class Origin(NamedTuple):
    caller: Caller
    agent: str | None
    traceparent: str | None
    hold: Hold | None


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
    traceparent = request.meta.get("traceparent") if request and request.meta else None
    http = request.request if request else None
    if not isinstance(traceparent, str):
        traceparent = header(http.scope, b"traceparent") if http else None
    return Origin(*endpoint_of_call.get(), traceparent, http.scope[HOLD] if http else None)
