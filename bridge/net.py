"""TLS and proxy rules for every outgoing connection. They are the model SDKs' own."""

import os
import ssl
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from bridge.compat.httpx import proxy_for

if TYPE_CHECKING:
    import aiohttp

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# For an httpx client's `mounts`. A proxy could not reach this machine's loopback.
NEVER_PROXIED: dict[str, None] = {f"all://{host}": None for host in LOOPBACK}


def tls() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE or SSL_CERT_DIR. Slow at first."""
    return _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls(*variables: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def proxy(url: str) -> str | None:
    host = urlsplit(url).hostname
    return None if host in LOOPBACK or f"[{host}]" in LOOPBACK else proxy_for(url)


def session(*, force_close: bool = False, **options: Any) -> "aiohttp.ClientSession":
    """With as many connections as there are calls, and no cookies for callers to share."""
    import aiohttp

    connector = aiohttp.TCPConnector(limit=0, ssl=tls(), force_close=force_close)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **options
    )
