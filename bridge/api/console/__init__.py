"""The web console: static files that talk to the REST API."""

import asyncio
import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridge.api.http import json_response
from bridge.config import Settings
from bridge.config.launch import entry_name, launch_entry
from bridge.core.errors import BridgeError
from bridge.service import Service

FOLDER = Path(__file__).with_name("static")
PAGE = "index.html"
DESKTOP_ENTRY = "claude-desktop.json"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
FORWARDED = ("forwarded", "via", "x-forwarded-for", "x-real-ip")

# Not `mimetypes`: on Windows it asks the registry, which may call a script plain text.
TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "font-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Nothing but the sanitiser may turn a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types dompurify",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new ones
}


class File(NamedTuple):
    body: bytes
    media_type: str
    etag: str


def routes(service: Service) -> list[Route]:
    async def console(request: Request) -> Response:
        if not service.settings.server.console:
            raise BridgeError(
                "not_found", "the console is off (server.console). MCP is served at /mcp"
            )
        if request.path_params.get("name") == DESKTOP_ENTRY:
            return _desktop_entry(service.settings, request)
        return await static_file(request)

    return [Route("/", console), Route("/console/{name:path}", console)]


def _desktop_entry(settings: Settings, request: Request) -> Response:
    """It names this machine's paths, which are for nobody but the person who sits at it."""
    ends = request.url.hostname, request.client and request.client.host
    near = all(end in LOOPBACK for end in ends) and not any(map(request.headers.get, FORWARDED))
    if settings.auth is not None or not near or not settings.path.is_file():
        raise BridgeError(
            "not_found",
            "only a bridge without `auth` gives this entry, and only to its own machine. "
            "Run `agent-bridge client-config claude-desktop`",
        )
    return json_response({"mcpServers": {entry_name(settings): launch_entry(settings)}})


async def static_file(request: Request) -> Response:
    file = (await asyncio.to_thread(_files)).get(request.path_params.get("name"))
    if file is None:
        raise BridgeError("not_found", "the console has no such file. Its page is at /")
    headers = {**HEADERS, "ETag": file.etag}
    if file.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(file.body, headers=headers, media_type=file.media_type)


@cache
def _files() -> dict[str | None, File]:
    """By name under /console/, and the page under None. No caller's text ever becomes a path."""
    paths = (path for path in FOLDER.rglob("*") if path.suffix in TYPES)
    names = (path.relative_to(FOLDER).as_posix() for path in paths)
    return {None if name == PAGE else name: _read(FOLDER / name) for name in names}


def _read(path: Path) -> File:
    body = path.read_bytes()
    return File(body, TYPES[path.suffix], f'"{hashlib.sha256(body).hexdigest()[:32]}"')
