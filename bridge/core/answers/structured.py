"""Structured answers: ask for a form, read what comes back, and have the model mend it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import orjson

from bridge.core.answers.extract import json_values, scan
from bridge.core.errors import BridgeError
from bridge.core.messages import Json, Message, assistant, user
from bridge.core.model import Completion, Model, ModelInfo, Request
from bridge.core.run import Run
from bridge.core.schema import Schema
from bridge.core.turn import Form, Mismatch, Output
from bridge.core.usage import Usage

MAX_REPAIRS = 2

ASK = "Give your final answer as JSON alone, with no other text. It must match this JSON Schema:\n"
REPAIR = "That answer cannot be used: {}. Send the whole answer again, mended, as JSON alone."

_DEFINITIONS = ("$defs", "definitions")
_NOT_AT_THE_ROOT = {"anyOf", "oneOf", "allOf", "$ref", "enum", "not"}


class SchemaForm:
    """An answer that matches a schema. Providers want an object, so others go under `result`."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        document = schema.document
        self._wrapped = document.get("type") != "object" or bool(_NOT_AT_THE_ROOT & document.keys())
        self.schema = _under_result(document) if self._wrapped else document

    async def read(self, text: str, run: Run) -> Output:
        first: list[str] = []
        for value in await scan(json_values, text):
            wrapped = self._wrapped and isinstance(value, dict) and value.keys() == {"result"}
            for shape in (value["result"], value) if wrapped else (value,):
                if not (problems := await self._schema.problems(shape, run.caller.id)):
                    return Output(shape)
                first = first or problems
        raise Mismatch("; ".join(first))


def _under_result(document: Json) -> Json:
    # Providers follow references only into the root's definitions, so those stay at the root,
    # and a schema that refers to itself joins them.
    name = "result"
    while name in document.get("$defs", ()):
        name += "_"
    moved = _repointed(document, f"#/$defs/{name}")
    recursive = moved != document
    outer = {key: moved.pop(key) for key in ("$schema", "$id", *_DEFINITIONS) if key in moved}
    if recursive:
        outer["$defs"] = {**outer.get("$defs", {}), name: moved}
    return {
        "type": "object",
        "properties": {"result": {"$ref": f"#/$defs/{name}"} if recursive else moved},
        "required": ["result"],
        "additionalProperties": False,
        **outer,
    }


def _repointed(node: Any, root: str) -> Any:
    if isinstance(node, list):
        return [_repointed(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _repointed(each, root) for key, each in node.items()}
    if isinstance(reference := node.get("$ref"), str):
        start, *steps = reference.split("/")
        if start == "#" and not (steps and steps[0] in _DEFINITIONS):
            copy["$ref"] = root + reference[1:]
    return copy


@dataclass(frozen=True, slots=True)
class Structured:
    """A model whose answers have the request's form, where it has one."""

    model: Model

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    async def complete(self, request: Request, run: Run) -> Completion:
        if request.form is None:
            return await self.model.complete(request, run)
        ask = ASK + orjson.dumps(request.form.schema).decode()
        instructions = f"{request.instructions}\n\n{ask}" if request.instructions else ask
        asking = replace(request, instructions=instructions, streams=False)
        completion = await self.model.complete(asking, run)
        if completion.finish == "pause" or (completion.message.calls and request.may_call):
            return completion
        return await self._answer(completion, asking, request.form, run)

    async def _answer(
        self, completion: Completion, request: Request, form: Form, run: Run
    ) -> Completion:
        usage, repairs = Usage(), 0
        while True:
            usage = usage.plus(completion.usage)
            if completion.finish == "refusal":
                return replace(completion, usage=usage)
            try:
                output = await form.read(_paused(request.messages) + completion.message.text, run)
            except Mismatch as mismatch:
                if completion.finish == "max_tokens" or repairs == MAX_REPAIRS:
                    raise _given_up(completion, mismatch) from None
                request = _repair(request, completion.message, mismatch)
            else:
                message = assistant(orjson.dumps(output.value).decode())
                finish = "end" if completion.finish == "pause" else completion.finish
                return replace(
                    completion, message=message, finish=finish, usage=usage, output=output
                )
            repairs += 1
            completion = await self.model.complete(request, run)


def _paused(messages: Sequence[Message]) -> str:
    """The start of an answer that the provider interrupted."""
    said = list(takewhile(lambda message: message.role == "assistant", reversed(messages)))
    return "".join(message.text for message in reversed(said))


def _repair(request: Request, answer: Message, mismatch: Mismatch) -> Request:
    if answer.calls:  # made although forbidden; they have no results, so they cannot be sent back
        answer = assistant(answer.text.strip() or "(no answer)")
    messages = [*request.messages, answer, user(REPAIR.format(mismatch))]
    return replace(request, messages=messages, may_call=False)


def _given_up(completion: Completion, mismatch: Mismatch) -> BridgeError:
    if completion.finish == "max_tokens":
        what = "was cut off by its token limit; raise max_output_tokens or ask for less"
    else:
        what = (
            f"missed the schema {MAX_REPAIRS + 1} times; simplify the schema or use a stronger "
            f"model. The last time: {mismatch}"
        )
    return BridgeError("invalid_output", f"the answer from {completion.model} {what}")
