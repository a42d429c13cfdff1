"""A caller that is cheap enough to load a bridge, and never sends anything twice by itself."""

import asyncio
import re
from collections import deque
from dataclasses import dataclass

import aiohttp
import orjson

from tests.support.bridge import LEGACY, MODERN
from tests.support.models import ScriptedModel

ROUTES = ("mcp", "mcp-legacy", "rest", "rest-stream", "openai", "openai-stream")
ROUTES += ("responses", "responses-stream")
TURN_SECONDS = 120


@dataclass
class Response:
    status: int  # 0: the connection broke
    body: bytes
    head: str = ""

    def answers(self, number):
        """Whether it holds the whole answer to this very turn, and no failure."""
        failed = re.search(rb'"isError":true|"error":\{', self.body)
        return self.status == 200 and not failed and answer(number).encode() in self.body


def question(number):
    return f"question-{number}."


def answer(number):
    return f"answer-{number}."  # one word, so that a stream has it in one piece


def number_of(seen):
    """Which turn a request to the model belongs to."""
    return int(re.search(r"question-(\d+)", seen.text)[1])


def request(route, agent, message, **arguments):
    """The path, the headers and the body."""
    kind, _, variant = route.partition("-")
    headers, stream = {"Content-Type": "application/json"}, variant == "stream"
    if kind == "rest":
        body = {"message": message, "stream": stream, **arguments}
        return f"/v1/agents/{agent}/messages", headers, body
    if kind == "openai":
        messages = [*arguments.get("history", ()), {"role": "user", "content": message}]
        body = {"model": agent, "messages": messages, "stream": stream}
        return "/v1/chat/completions", headers, body
    if kind == "responses":
        items = [*arguments.get("history", ()), {"role": "user", "content": message}]
        return "/v1/responses", headers, {"model": agent, "input": items, "stream": stream}
    return tool_call(route, f"{agent}_send_message", {"message": message, **arguments})


def tool_call(route, tool, arguments):
    headers, meta = {"Content-Type": "application/json"}, {"progressToken": 1}
    headers["Accept"] = "application/json, text/event-stream"
    headers["MCP-Protocol-Version"] = MODERN if route == "mcp" else LEGACY
    if route == "mcp":
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": tool}
        meta["io.modelcontextprotocol/protocolVersion"] = MODERN
        meta["io.modelcontextprotocol/clientCapabilities"] = {}
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    return "/mcp", headers, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


class Caller:
    def __init__(self, url):
        self._url = url

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(
            self._url,
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=TURN_SECONDS),
        )
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    async def turn(self, route, agent, message, key=None, **arguments):
        return await self.send(*request(route, agent, message, **arguments), key)

    async def send(self, path, headers=(), body=None, key=None):
        """A GET where there is no body."""
        headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
        method = "GET" if body is None else "POST"
        data = orjson.dumps(body) if isinstance(body, dict) else body
        try:
            async with self._session.request(method, path, headers=headers, data=data) as response:
                return Response(response.status, await response.read(), str(response.raw_headers))
        except aiohttp.ClientError as error:
            return Response(0, type(error).__name__.encode())


async def in_parallel(width, work, numbers):
    """Await `work(number)` for each of `numbers`, `width` at a time."""
    left = iter(numbers)

    async def worker():
        for number in left:
            await work(number)

    async with asyncio.TaskGroup() as group:
        for _ in range(width):
            group.create_task(worker())


def forgetful_model(respond):
    """A scripted model that keeps no requests."""
    model = ScriptedModel()
    model.requests, model.respond = deque(maxlen=0), respond
    return model
