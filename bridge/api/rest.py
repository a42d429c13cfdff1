"""The REST API."""

from dataclasses import replace
from functools import partial

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridge.api.discovery import capabilities
from bridge.api.http import (
    call_of,
    caller_of,
    error_body,
    json_response,
    make_room,
    read_json,
    while_connected,
)
from bridge.api.sse import EventStream, Work
from bridge.catalog import Entry
from bridge.core.errors import BridgeError
from bridge.core.events import Event, TurnFailed
from bridge.core.messages import Json
from bridge.core.run import Run
from bridge.core.turn import Result
from bridge.inputs import read_flag
from bridge.service import Call, Service
from bridge.service.generate import generate, generated
from bridge.telemetry import describe


def routes(service: Service) -> list[Route]:
    async def agents(request: Request) -> Response:
        entries = service.agents(caller_of(request.scope))
        return json_response({"agents": [_listing(entry) for entry in entries]})

    async def messages(request: Request) -> Response:
        agent, body = request.path_params["agent"], await read_json(request)
        stream = read_flag(body.pop("stream", None), "stream")
        return await _answer(request, partial(service.send_message, agent, body), stream=stream)

    async def replies(request: Request) -> Response:
        # Never a stream: the turn's events have passed, perhaps on another replica.
        body = await read_json(request)

        async def work(call: Call) -> Result:
            return make_room(request.scope, await service.long.get_reply(body, call))

        return await _answer(request, work, stream=False)

    async def resume(request: Request) -> Response:
        body = await read_json(request)
        stream = read_flag(body.pop("stream", None), "stream")
        return await _answer(request, partial(service.long.resume, body), stream=stream)

    async def generation(request: Request) -> Response:
        agent, body = request.path_params["agent"], await read_json(request)
        result = await while_connected(request, generate(service, agent, body, call_of(request)))
        return json_response(generated(result))

    return [
        Route("/v1/agents", agents),
        Route("/v1/agents/{agent}/messages", messages, methods=["POST"]),
        Route("/v1/agents/{agent}/generate", generation, methods=["POST"]),
        Route("/v1/replies", replies, methods=["POST"]),
        Route("/v1/resume", resume, methods=["POST"]),
    ]


async def _answer(request: Request, work: Work, *, stream: bool) -> Response:
    call = replace(call_of(request), can_pause=True)
    if stream:
        return EventStream(work, call, _Events())
    result = await while_connected(request, work(replace(call, can_wait=True)))
    output = result.output.value if result.output else None
    return json_response({"text": result.text, "output": output, **result.fields})


class _Events:
    def __init__(self) -> None:
        self._failed = False

    def event(self, run: Run, event: Event) -> bytes:
        self._failed = isinstance(event, TurnFailed)
        return _frame(describe(run, event, content=True))

    def failure(self, error: BridgeError) -> bytes:
        return b"" if self._failed else _frame({"event": TurnFailed.name, **error_body(error)})


def _frame(data: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (data["event"].encode(), orjson.dumps(data))


def _listing(entry: Entry) -> Json:
    settings = entry.settings
    return {
        "name": entry.name,
        "title": entry.title,
        "description": entry.description,
        "type": settings.type,
        "suggestions": settings.suggestions,
        "tiers": list(settings.tiers),
        "poses": settings.persona.poses if settings.persona else [],
        "generate": settings.generate is not None,
        **capabilities(entry),
        **entry.health(),
    }
