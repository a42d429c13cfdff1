"""Whether a server turned a call away for a forgotten session, and so never ran it."""

import json
import uuid

import httpx2

PING_SECONDS = 10.0
SESSION_HEADERS = ("mcp-session-id", "mcp-protocol-version", "accept")


def is_call(request: httpx2.Request) -> bool:
    """Whether it is a tool call within a session."""
    in_session = "mcp-session-id" in request.headers
    return in_session and json.loads(request.content).get("method") == "tools/call"


async def was_turned_away(refusal: httpx2.Response, client: httpx2.AsyncClient) -> bool:
    """A tool that ran can fail with any status and words. But a ping does not then fail alike."""
    request = refusal.request
    headers = {name: request.headers[name] for name in SESSION_HEADERS if name in request.headers}
    ping = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "ping"}
    try:
        body = await refusal.aread()
        # Servers modelled on the TypeScript SDK's examples say 400, where the standard says 404.
        if refusal.status_code == 400 and b"session" not in body.lower():
            return False
        async with client.stream(
            "POST", request.url, json=ping, headers=headers, timeout=PING_SECONDS
        ) as answer:
            if answer.status_code != refusal.status_code:
                return False
            return _rpc_message(await answer.aread()) == _rpc_message(body)
    except (httpx2.HTTPError, httpx2.StreamError):
        return False


def _rpc_message(body: bytes) -> object:
    try:
        return json.loads(body)["error"]["message"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
