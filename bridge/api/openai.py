"""The OpenAI-compatible API: each agent is a model."""

import secrets
import time
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridge.api.http import (
    caller_of,
    error_body,
    error_response,
    json_response,
    origin_of,
    read_json,
    while_connected,
)
from bridge.api.sse import EventStream
from bridge.catalog import Entry
from bridge.core.errors import BridgeError
from bridge.core.events import Event, StepStarted, TextDelta, TextReset, TurnFinished
from bridge.core.messages import Json
from bridge.core.result import Result, StopReason
from bridge.core.run import Run
from bridge.inputs import read_flag, read_text
from bridge.inputs.completions import completion_arguments
from bridge.service import SendMessage, Service

PREFIXES = ("/v1/models", "/v1/chat/")
FINISH_REASONS: dict[StopReason, str] = {"max_tokens": "length", "refusal": "content_filter"}
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def routes(service: Service) -> list[Route]:
    created = int(time.time())

    def as_model(entry: Entry) -> Json:
        owner = service.settings.name
        return {"id": entry.name, "object": "model", "created": created, "owned_by": owner}

    async def models(request: Request) -> Response:
        entries = service.catalog.agents(caller_of(request.scope))
        return json_response({"object": "list", "data": [as_model(each) for each in entries]})

    async def model(request: Request) -> Response:
        entry = service.catalog.agent(request.path_params["agent"], caller_of(request.scope))
        return json_response(as_model(entry))

    async def completions(request: Request) -> Response:
        body = await read_json(request)
        origin = origin_of(request, {"user": body.get("user")})
        agent = read_text(body.get("model"), "model").strip()
        if not agent:
            raise BridgeError("invalid_request", "model is missing. Give an agent's name")
        asked = SendMessage(agent, completion_arguments(body))
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        head["model"] = agent
        if read_flag(body.get("stream"), "stream"):
            chunks = _CompletionChunks(head, _wants_usage(body.get("stream_options")))
            return EventStream(service, asked, origin, chunks)
        result = await while_connected(request, service.submit(asked, origin))
        return json_response(_completion(head, result))

    return [
        Route("/v1/models", models),
        Route("/v1/models/{agent}", model),
        Route("/v1/chat/completions", completions, methods=["POST"]),
    ]


def failure(error: BridgeError) -> Response:
    response = error_response(error, _error(error))
    if error.code not in ("overloaded", "rate_limited") or error.retry_after is None:
        # OpenAI's clients would send the turn again by themselves, and its tools may have run.
        response.headers["x-should-retry"] = "false"
    return response


def _error(error: BridgeError) -> Json:
    usual = "invalid_request_error" if error.status < 500 else "server_error"
    kind = ERROR_TYPES.get(error.status, usual)
    return {"error": {**error_body(error)["error"], "type": kind, "param": None}}


def _wants_usage(options: Any) -> bool:
    return isinstance(options, dict) and read_flag(options.get("include_usage"), "include_usage")


def _completion(head: Json, result: Result) -> Json:
    message = {"role": "assistant", "content": result.text}
    return {
        **head,
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(result)}],
        "usage": _usage(result),
        "bridge": result.fields,
    }


def _finish_reason(result: Result) -> str:
    return FINISH_REASONS.get(result.stop_reason, "stop")


def _usage(result: Result) -> Json:
    usage = result.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


class _CompletionChunks:
    """This protocol cannot take text back. After a reset, the retry must repeat what was sent."""

    def __init__(self, head: Json, with_usage: bool) -> None:
        self._head = {**head, "object": "chat.completion.chunk"}
        self._with_usage = with_usage
        self._opening: Json = {"role": "assistant"}
        self._sent: list[str] = []  # in this step
        self._to_repeat = ""
        self._gap = ""

    def event(self, run: Run, event: Event) -> bytes:
        if run.parent:
            return b""
        if isinstance(event, TextDelta):
            return self._text(event.text)
        if isinstance(event, TurnFinished):
            return self._end(event.result)
        if isinstance(event, TextReset):
            self._to_repeat = "".join(self._sent)
        elif isinstance(event, StepStarted) and self._sent:
            self._sent, self._to_repeat, self._gap = [], "", "\n\n"
        return b""

    def failure(self, error: BridgeError) -> bytes:
        return _frame(_error(error))

    def _text(self, text: str) -> bytes:
        repeated, text = text[: len(self._to_repeat)], text[len(self._to_repeat) :]
        if not self._to_repeat.startswith(repeated):
            raise _broken_off()
        self._to_repeat = self._to_repeat[len(repeated) :]
        if not text:
            return b""
        self._sent.append(text)
        gap, self._gap = self._gap, ""
        return self._chunk({"content": gap + text})

    def _end(self, result: Result) -> bytes:
        if self._to_repeat:
            raise _broken_off()
        frames = self._chunk({}, _finish_reason(result), bridge=result.fields)
        if self._with_usage:
            frames += _frame({**self._head, "choices": [], "usage": _usage(result)})
        return frames + b"data: [DONE]\n\n"

    def _chunk(self, delta: Json, finish_reason: str | None = None, **more: Json) -> bytes:
        opening, self._opening = self._opening, {}
        choice = {"index": 0, "delta": opening | delta, "finish_reason": finish_reason}
        return _frame({**self._head, "choices": [choice], **more})


def _broken_off() -> BridgeError:
    return BridgeError(
        "upstream_error", "the model failed in mid-answer. Discard the text so far, and ask again"
    )


def _frame(data: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(data)
