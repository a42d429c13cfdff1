"""The page on which a person approves tool calls, where their client cannot show a form.

A question has two addresses. The first is given to the browser on a command line, which other
programs can read, so it works once: it sets a cookie and leads to the second. That one is secret
too, because a browser sends a cookie to every port of a host whose path matches.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from bridge.api import console
from bridge.api.mcp.approval import visible, visible_json
from bridge.core.result import WaitingCall

COOKIE = "approval"
MAX_FORM_BYTES = 1024
ENDED_KEPT = 256  # so that a tab which is reloaded still says what became of its question

POLICY = (
    "default-src 'none'",
    "style-src 'self'",
    "font-src 'self'",
    "img-src 'self'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under `no-referrer`, our own form's Origin would be null
    "Cache-Control": "no-store",
}

# A notice's icon, as the console draws it, its title and its text.
Notice = tuple[str, str, str]
SHIELD = "M10 2.5 16 5v5c0 3.5-2.5 6-6 7.5C6.5 16 4 13.5 4 10V5zM7.5 10l2 2 3-3.5"
CHECK, CROSS = "m4.5 10.5 3.5 3.5 7.5-8", "m5.5 5.5 9 9m0-9-9 9"
GO_BACK = "You can close this tab and go back to your chat."
ENDINGS: dict[bool | None, Notice] = {
    True: (CHECK, "Approved", f"The agent goes on. {GO_BACK}"),
    False: (CROSS, "Refused", f"What it asked for was not run, and the agent is told. {GO_BACK}"),
    None: (CROSS, "This request has lapsed", "It was not run. Ask again in your chat."),
}
UNKNOWN = (CROSS, "There is no such request", "Ask again in your chat.")
FOREIGN = (CROSS, "Not from this page", "Answer in the tab that the bridge opened.")
NO_ANSWER = (CROSS, "That was no answer", "Go back, and choose Approve or Refuse.")
TAKEN = (
    CROSS,
    "This address has been used",
    "It works once. If no other tab of yours shows the request, another program has opened it: "
    "have your chat cancel the turn.",
)


def _secret() -> str:
    return secrets.token_urlsafe(32)


@dataclass(slots=True, eq=False)
class Question:
    calls: Sequence[WaitingCall]
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    # None: it has lapsed.
    decision: asyncio.Future[bool | None] = field(default_factory=asyncio.Future)
    ticket: str = field(default_factory=_secret, repr=False)
    name: str = field(default_factory=_secret, repr=False)
    cookie: str = field(default_factory=_secret, repr=False)


class Questions:
    """`origin` is where the routes are served, such as http://127.0.0.1:49152."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._ended: deque[Question] = deque(maxlen=ENDED_KEPT)
        self.waiting: list[Question] = []

    @contextmanager
    def asking(self, calls: Sequence[WaitingCall]) -> Iterator[Question]:
        question = Question(calls)
        self.waiting.append(question)
        try:
            yield question
        finally:
            if not question.decision.done():
                question.decision.set_result(None)
            question.calls = ()
            self.waiting.remove(question)
            self._ended.append(question)

    def address(self, question: Question) -> str:
        return f"{self._origin}/open/{question.ticket}"

    def routes(self) -> list[Route]:
        return [
            Route("/open/{ticket}", self._open),
            Route("/approval/{name}", self._page, methods=["GET", "POST"]),
            Route("/console/{name:path}", console.static_file),
        ]

    async def _open(self, request: Request) -> Response:
        question = self._find(request, "ticket")
        if question is None or request.method != "GET":
            return _notice(UNKNOWN, 404)
        if question.opened.is_set():
            return _notice(TAKEN, 403)
        question.opened.set()
        path = f"/approval/{question.name}"
        response = RedirectResponse(path, 303, HEADERS)
        response.set_cookie(COOKIE, question.cookie, path=path, httponly=True, samesite="strict")
        return response

    async def _page(self, request: Request) -> Response:
        question = self._find(request, "name")
        if question is None:
            return _notice(UNKNOWN, 404)
        if not _same(request.cookies.get(COOKIE, ""), question.cookie):
            return _notice(FOREIGN, 403)
        if request.method == "POST":
            return await self._decide(request, question)
        if question.decision.done():
            return _notice(ENDINGS[question.decision.result()], 200)
        return HTMLResponse(await asyncio.to_thread(_form, question.calls), headers=HEADERS)

    async def _decide(self, request: Request, question: Question) -> Response:
        # Another port of this host is the same site, so its pages' requests carry the cookie.
        ours = {"origin": self._origin, "sec-fetch-site": "same-origin"}
        if any(request.headers.get(name, value) != value for name, value in ours.items()):
            return _notice(FOREIGN, 403)
        approve = await _read_answer(request)
        if question.decision.done():
            return _notice(ENDINGS[question.decision.result()], 409)
        if approve is None:
            return _notice(NO_ANSWER, 400)
        question.decision.set_result(approve)
        return _notice(ENDINGS[approve], 200)

    def _find(self, request: Request, key: str) -> Question | None:
        # Another Host is a site that has pointed its own name at this machine.
        if f"http://{request.headers.get('host')}" != self._origin:
            return None
        given, known = request.path_params[key], (*self.waiting, *self._ended)
        return next((each for each in known if _same(given, getattr(each, key))), None)


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


async def _read_answer(request: Request) -> bool | None:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_FORM_BYTES:
            return None
    answers = tuple(value for name, value in parse_qsl(body.decode("latin-1")) if name == "approve")
    return answers == ("true",) if answers in (("true",), ("false",)) else None


def _form(calls: Sequence[WaitingCall]) -> str:
    several = len(calls) > 1
    title = f"Run these {len(calls)} tools?" if several else "Run this tool?"
    scope = " all" if several else ""
    body = f"""{"".join(map(_call, calls))}
<form class="row buttons" method="post">
<button class="button" name="approve" value="false">Refuse{scope}</button>
<button class="button primary" name="approve" value="true">Approve{scope}</button>
</form>"""
    return _document((SHIELD, title, "Nothing below has run. These are the exact arguments."), body)


def _call(call: WaitingCall) -> str:
    name, agent = escape(visible(call.name)), escape(visible(call.agent))
    arguments = escape(visible_json(call.input, indent=2), quote=False)
    return f"""<section class="code">
<div class="row"><h2>{name}</h2><span class="agent">asked by <b>{agent}</b></span></div>
<pre><code>{arguments}</code></pre>
</section>"""


def _notice(notice: Notice, status: int) -> Response:
    return HTMLResponse(_document(notice), status, HEADERS)


def _document(notice: Notice, body: str = "") -> str:
    icon, title, text = notice
    sheets = "\n".join(
        f'<link rel="stylesheet" href="/console/styles/{name}.css">'
        for name in ("base", "controls", "thread", "prose", "approval-page")
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title} · Agent Bridge</title>
<link rel="icon" href="/console/icon.svg">
{sheets}
<header class="row"><img src="/console/icon.svg" alt="" width="28" height="28">Agent Bridge</header>
<main class="approval">
<h1 class="row"><svg viewBox="0 0 20 20" aria-hidden="true"><path d="{icon}"/></svg>{title}</h1>
<p>{text}</p>
{body}
</main>
</html>
"""
