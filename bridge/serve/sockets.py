"""Binding the server's ports, and what must hold for them to be served."""

import ipaddress
import socket
from typing import NamedTuple

from bridge.config import Settings
from bridge.service import needs_shared_store

BACKLOG = 4096


class StartError(Exception):
    """The server cannot start. The text says why, and how to proceed."""


class Sockets(NamedTuple):
    main: socket.socket
    ops: socket.socket | None


def bind(settings: Settings, host: str, port: int) -> Sockets:
    ops_port = settings.server.ops_port
    return Sockets(_listen(host, port), None if ops_port is None else _listen(host, ops_port))


def check_servable(settings: Settings, *, host: str, workers: int) -> None:
    """Holds at start and at every reload."""
    if workers > 1 and (reason := needs_shared_store(settings)):
        raise StartError(f"refusing --workers {workers}: {reason}. Set server.redis_url")
    if settings.server.approvals == "page":
        raise StartError(
            "`server.approvals: page` opens a browser on this machine, so it needs --stdio. "
            "Remove it: `serve --stdio --desktop` turns it on by itself"
        )
    if settings.auth is None and not _is_loopback(host):
        raise StartError(
            f"refusing to serve {host} to anyone who can reach it. Add `auth: {{keys: ...}}` to "
            "agents.yaml, or `auth: none` if something else guards it, or use --host 127.0.0.1"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        raise StartError(
            f"cannot listen on {host}:{port}: {error}. Choose another --host or --port"
        ) from None
