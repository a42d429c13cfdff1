"""A stand-in for Agent Zero v1.7, written from its source: its MCP server and its image route.

`zero.respond = fn(message) -> text`, sync or async, is the agent behind them.
"""

import asyncio
import inspect
import re
import secrets
import socket
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_request
from fastmcp.server.http import create_sse_app
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse

TOKEN = "zero-Token_12345"


@dataclass
class Chat:
    project: str | None
    messages: list[str] = field(default_factory=list)
    work: asyncio.Task | None = None


class AgentZero:
    def __init__(self, token=TOKEN):
        self.token = token
        self.url = ""
        self.enabled = True
        # As on anyio 4.14 or later: the first HTTP session dies, and no other opens.
        self.http_works = True
        self.sse_works = True
        self.streams = 0  # those of its SSE endpoint that are open
        self.projects = {"garden"}
        self.chats = {}
        self.prompts = []  # all that reached the agent
        self.uploads = {}  # base64, by file name
        self.sessions = set()  # those of MCP that are open
        self.stopped = 0  # pieces of work that a finished chat ended
        self.respond = lambda message: "ok"
        self.on_new_chat = lambda: None  # sync or async; the caller does not know the id yet

    def settings(self, **more):
        return {"type": "agent_zero", "url": self.url, "token": self.token, **more}

    async def send_message(
        self,
        message: str,
        attachments: list[str] | None = None,
        chat_id: str | None = None,
        persistent_chat: bool | None = None,
    ) -> dict:
        project = get_http_request().scope["project"]
        if chat_id and chat_id not in self.chats:
            return _error("Chat not found", chat_id)
        keeps = bool(chat_id or persistent_chat)
        chat_id = chat_id or await self._new_chat(project)
        if project and project not in self.projects:
            return _error(f"Failed to activate project: {project}", "")
        told_id = chat_id if keeps else ""
        if not message:
            return _error("Message is required", told_id)
        try:
            response = await self._run(chat_id, message)
        except RuntimeError as error:
            return _error(f"MCP Chat message failed: {error}", told_id)
        if not keeps:
            del self.chats[chat_id]
        return {"status": "success", "response": response, "chat_id": told_id}

    async def finish_chat(self, chat_id: str) -> dict:
        if chat_id not in self.chats:
            return _error("Chat not found", chat_id)
        work = self.chats.pop(chat_id).work
        self.stopped += bool(work and work.cancel())
        return {"status": "success", "response": "Chat finished", "chat_id": chat_id}

    async def api_message(self, request):
        if request.headers.get("X-API-KEY") != self.token:
            return PlainTextResponse("Invalid API key", 401)
        body = await request.json()
        if not body.get("message"):
            return JSONResponse({"error": "Message is required"}, 400)
        self.uploads |= {each["filename"]: each["base64"] for each in body.get("attachments", ())}
        chat_id = body.get("context_id") or await self._new_chat(body.get("project_name"))
        if chat_id not in self.chats:
            return JSONResponse({"error": "Context not found"}, 404)
        try:
            response = await self._run(chat_id, body["message"])
        except RuntimeError as error:
            # It writes this JSON by hand, without escaping, and leaves the chat's id out.
            return PlainTextResponse(f'{{"error": "{error}"}}', 500)
        return JSONResponse({"context_id": chat_id, "response": response})

    async def _new_chat(self, project):
        chat_id = secrets.token_hex(4)
        self.chats[chat_id] = Chat(project)
        await _awaited(self.on_new_chat())
        return chat_id

    async def _run(self, chat_id, message):
        async def think():
            return await _awaited(self.respond(message))

        chat = self.chats[chat_id]
        chat.messages.append(message)
        self.prompts.append(message)
        # The work belongs to the chat: it goes on when the caller leaves.
        chat.work = asyncio.create_task(think())
        await asyncio.wait([chat.work])
        if chat.work.cancelled():
            raise RuntimeError("killed")
        return chat.work.result()

    async def _counted(self, work, is_stream):
        self.streams += is_stream
        try:
            await work
        finally:
            self.streams -= is_stream

    def app(self):
        server = FastMCP("Agent Zero stand-in", tools=[self.send_message, self.finish_chat])
        mcp = server.http_app(path="/http/", json_response=True, stateless_http=False)

        sse = create_sse_app(server, message_path="/messages/", sse_path="/sse")

        async def route(scope, receive, send):
            if scope["type"] == "lifespan":
                return await mcp(scope, receive, send)
            request = Request(scope, receive)
            found = re.fullmatch(
                r"/mcp/t-(.*?)(?:/p-([^/]+))?(/http/?|/sse|/messages/)", scope["path"]
            )
            if scope["path"] == "/api/api_message":
                response = await self.api_message(request)
            elif not found or found[1] != self.token:
                response = PlainTextResponse("MCP forbidden", 403)
            elif not self.enabled or (found[3] == "/sse" and not self.sse_works):
                response = PlainTextResponse("Internal Server Error", 500)
            elif not found[3].startswith("/http"):
                root = f"/mcp/t-{self.token}"
                inner = {**scope, "root_path": root, "path": root + found[3], "project": found[2]}
                return await self._counted(sse(inner, receive, send), request.method == "GET")
            elif not self.http_works and self.sessions:
                response = PlainTextResponse("Internal Server Error", 500)
            else:
                if request.method == "DELETE":
                    self.sessions.discard(request.headers["Mcp-Session-Id"])
                inner = {**scope, "path": found[3], "project": found[2]}
                return await mcp(inner, receive, noting_sessions(request, send))
            return await response(scope, receive, send)

        def noting_sessions(request, send):
            async def noting(message):
                its_id = dict(message.get("headers", ())).get(b"mcp-session-id")
                if its_id and "Mcp-Session-Id" not in request.headers:
                    self.sessions.add(its_id.decode())
                await send(message)

            return noting

        return route


def _error(text, chat_id):
    return {"status": "error", "error": text, "chat_id": chat_id}


async def _awaited(value):
    return await value if inspect.isawaitable(value) else value


@asynccontextmanager
async def agent_zero(token=TOKEN):
    zero = AgentZero(token)
    config = uvicorn.Config(
        zero.app(), log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        zero.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield zero
        finally:
            server.should_exit = True
            await serving
