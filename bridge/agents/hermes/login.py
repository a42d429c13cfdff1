"""Getting into a Hermes dashboard: by a token, given or read from its page, or by a password."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import aiohttp

from bridge.agents.remote import MAX_RECEIVED_BYTES, HttpSession, RemotePeer
from bridge.core.fields import text_at
from bridge.core.messages import Json

# Hermes allows an address ten logins a minute, and would lock out a corrected password too.
LOGIN_PAUSE_SECONDS = 15.0
CLOSE_SECONDS = 1.0

_PAGE_TOKEN = re.compile(r'__HERMES_SESSION_TOKEN__="([!#-~]+)"')

T = TypeVar("T")


class Pass(NamedTuple):
    """One of the two is set."""

    token: str = ""
    cookies: str = ""


class Unauthorized(Exception):
    """Hermes turned the pass down, and so did nothing."""


class DashboardLogin:
    """Holds the pass that all of an agent's turns share."""

    def __init__(
        self, peer: RemotePeer, token: str | None, username: str | None, password: str | None
    ) -> None:
        self._peer, self._token, self._username, self._password = peer, token, username, password
        self._pass: Pass | None = None
        self._lock = asyncio.Lock()
        self._failure = ""
        self._next_login = 0.0
        peer.hide("token", token)
        peer.hide("password", password)

    async def connect(self, link: HttpSession) -> aiohttp.ClientWebSocketResponse:
        return await self._admitted(link, lambda its_pass: self._connect(link, its_pass))

    async def post(self, link: HttpSession, path: str, body: Json) -> Json:
        return await self._admitted(link, lambda its_pass: self._post(link, its_pass, path, body))

    async def _admitted(self, link: HttpSession, act: Callable[[Pass], Awaitable[T]]) -> T:
        """Act with the pass, and once more with a new one: a restart of Hermes voids the old."""
        for _ in range(2):
            async with self._lock:
                its_pass = self._pass = self._pass or await self._obtain(link)
            try:
                return await act(its_pass)
            except Unauthorized:
                if self._pass is its_pass:
                    self._pass = None
        raise self._peer.error(
            "refused the connection. Fix `token`, or leave it out to have it read from the "
            "dashboard, and check that `url` names the host that the dashboard listens on"
        )

    async def _obtain(self, link: HttpSession) -> Pass:
        status = await link.request("GET", "/api/status")
        if status.status != 200:
            wrong = f"has no dashboard at `url` (HTTP {status.status}). Run `hermes dashboard`"
            raise self._peer.error(wrong)
        if self._peer.parse(status.body).get("auth_required"):
            return Pass(cookies=await self._log_in(link))
        return Pass(token=self._token or await self._read_token(link))

    async def _read_token(self, link: HttpSession) -> str:
        found = _PAGE_TOKEN.search((await link.request("GET", "/")).text)
        if not found:
            raise self._peer.error("shows no token on its page. Set `token`")
        self._peer.hide("token", found[1])
        return found[1]

    async def _log_in(self, link: HttpSession) -> str:
        username, password = self._username, self._password
        if not (username and password):
            raise self._peer.error("wants a login. Set `username` and `password`")
        if time.monotonic() >= self._next_login:
            body = {"provider": "basic", "username": username, "password": password}
            response = await link.request("POST", "/auth/password-login", body)
            if response.status == 200 and response.cookies:
                for number, cookie in enumerate(response.cookies.split("; ")):
                    self._peer.hide(f"cookie {number}", cookie.partition("=")[2])
                return response.cookies
            self._failure = f"HTTP {response.status}"
            self._next_login = time.monotonic() + LOGIN_PAUSE_SECONDS
        raise self._peer.error(
            f"refused the login ({self._failure}). Check `username` and `password`; "
            "it allows ten attempts a minute"
        )

    async def _post(self, link: HttpSession, its_pass: Pass, path: str, body: Json) -> Json:
        token, cookies = its_pass
        headers = {"Cookie": cookies} if cookies else {"Authorization": f"Bearer {token}"}
        response = await link.request("POST", path, body, headers)
        if response.status == 401:
            raise Unauthorized
        if response.status != 200:
            raise self._peer.error(f"failed at {path}: {response.summary}")
        return self._peer.parse(response.body)

    async def _connect(self, link: HttpSession, its_pass: Pass) -> aiohttp.ClientWebSocketResponse:
        kind, secret = "token", its_pass.token
        if its_pass.cookies:
            reply = await self._post(link, its_pass, "/api/auth/ws-ticket", {})
            kind, secret = "ticket", text_at(reply, "ticket")
        with self._peer.reaching():
            try:
                return await link.http.ws_connect(
                    self._peer.url(f"/api/ws?{kind}={quote(secret, safe='')}"),
                    max_msg_size=MAX_RECEIVED_BYTES,
                    timeout=aiohttp.ClientWSTimeout(ws_close=CLOSE_SECONDS),
                )
            except aiohttp.WSServerHandshakeError as error:
                if error.status in (401, 403):
                    raise Unauthorized from None
                raise self._peer.error(
                    f"opened no WebSocket (HTTP {error.status}). A proxy must pass upgrades on"
                ) from None
