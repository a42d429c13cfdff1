"""Chat Completions, as OpenAI defined it and as Ollama, llama.cpp, vLLM and the rest speak it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from bridge.config import ModelSettings
from bridge.core.dependency import Health
from bridge.core.messages import Json, Message, Opaque, Part, ToolCall
from bridge.core.model import Finish, ModelInfo
from bridge.models.api import ANSWER_TOOL, Answer, Prompt, arguments_of, openai_usage, read_call
from bridge.models.codec import DONE, encode
from bridge.models.conversation import beside_results, data_url, file_fields, result_text
from bridge.models.failures import BROKEN_CALL, Refused
from bridge.models.http import HttpModel
from bridge.models.provider import Provider
from bridge.schema.portable import portable

FINISHES: dict[str, Finish] = {"length": "max_tokens", "content_filter": "refusal"}
FAILURES = ("error", "abort", "insufficient_system_resource")
REASONING = ("reasoning_content", "reasoning")
THINK, END_THINK = "<think>", "</think>"
# Where a chat template writes the opening tag itself, the model writes only the closing one.
UNOPENED_THOUGHT = re.compile(r"\n</think>\n")


def build(settings: ModelSettings, provider: Provider, health: Health) -> HttpModel:
    return HttpModel(Chat, settings, provider, health)


class Chat:
    sdk: ClassVar[str | None] = None
    root: ClassVar[str] = ""
    path: ClassVar[str] = "/chat/completions"

    def __init__(self, info: ModelInfo, host: str) -> None:
        self._maker = info.name
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        new = host.endswith((".openai.com", ".azure.com"))
        self._limit = "max_completion_tokens" if new else "max_tokens"

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def body(self, prompt: Prompt) -> Json:
        messages = (
            [{"role": "system", "content": prompt.instructions}] if prompt.instructions else []
        )
        for message in prompt.messages:
            role, parts = message
            if len(parts) == 1 and type(parts[0]) is str:
                messages.append({"role": role, "content": parts[0]})
            elif role == "user":
                messages += _heard(message)
            else:
                messages.append(_said(message))
        body: Json = {"messages": messages}
        if prompt.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if prompt.max_tokens:
            body[self._limit] = prompt.max_tokens
        if prompt.tools:
            body["tools"] = prompt.tools
        if prompt.choice == "answer":
            body["tool_choice"] = {"type": "function", "function": {"name": ANSWER_TOOL}}
        elif prompt.choice != "auto":
            body["tool_choice"] = prompt.choice
        # Compatible servers enforce a schema from the first token, which rules out tool calls.
        if prompt.schema and (not prompt.tools or prompt.choice == "none"):
            form = {"name": "answer", "schema": portable(prompt.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return body

    def reader(self, *, unopened_thought: bool = False) -> "ChatReader":
        return ChatReader(self._maker, unopened_thought=unopened_thought)


def _heard(message: Message) -> Iterator[Json]:
    for result in message.results:
        yield {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
    parts = beside_results(message)
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts):
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": data_url(part)}}
            if part.is_image
            else {"type": "file", "file": file_fields(part)}
            for part in parts
        ]
        yield {"role": "user", "content": content}
    elif texts:
        yield {"role": "user", "content": "\n\n".join(texts)}


def _said(message: Message) -> Json:
    """Opaque parts hold fields of the "message", fields of the next "call", or a "thought"."""
    said: Json = {"role": "assistant"}
    of_call: Json = {}
    texts, calls = [], []
    for part in message.parts:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": arguments_of(part)}
            calls.append({"id": part.id, "type": "function", "function": function, **of_call})
            of_call = {}
        elif isinstance(part, Opaque):
            said |= part.data.get("message", {})
            of_call = part.data.get("call", {})
            if "thought" in part.data:
                texts.append(f"{THINK}{part.data['thought']}{END_THINK}")
    said["content"] = "\n\n".join(texts)
    return {**said, "tool_calls": calls} if calls else said


@dataclass(slots=True)
class _Call:
    id: Any
    index: Any
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None  # Gemini's thought signature


class ChatReader:
    def __init__(self, maker: str, *, unopened_thought: bool = False) -> None:
        self.done = False
        self._unopened_thought = unopened_thought
        self._maker = maker
        self._text = _Text()
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Any] = []  # OpenRouter's signed reasoning
        self._extra: Any = None
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[tuple[Any, Any], _Call] = {}
        self._reason: str | None = None
        self._refused = False
        self._usage: Json = {}

    def whole(self, body: Any) -> None:
        for choice in body.get("choices") or ():
            choice["delta"] = message = choice.get("message") or {}
            for index, call in enumerate(message.get("tool_calls") or ()):
                call["index"] = index
        self.event(body)
        self.done = True

    def event(self, event: Any) -> str:
        if event is DONE:
            self.done = True
            return ""
        self._usage = event.get("usage") or self._usage
        choice: Json = (event.get("choices") or ({},))[0]
        if (reason := choice.get("finish_reason")) or event.get("error"):
            _check(event, choice)
            self._reason = reason
        delta = choice.get("delta") or {}
        text = delta.get("content") or ""
        if len(delta) > 1 or not text or type(text) is not str:
            text = self._take(delta)
        return self._text.add(text) if text else ""

    def _take(self, delta: Json) -> str:
        for key in REASONING:
            if isinstance(delta.get(key), str):
                self._reasoning.setdefault(key, []).append(delta[key])
        self._details += delta.get("reasoning_details") or ()
        self._extra = delta.get("extra_content") or self._extra
        for piece in delta.get("tool_calls") or ():
            self._take_call(piece)
        self._refused = self._refused or bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, str):
            return content
        return "".join([part["text"] for part in content if part["type"] == "text"])

    def _take_call(self, piece: Json) -> None:
        """A new id opens a new call; else the index tells which one goes on."""
        id_, index, function = piece.get("id"), piece.get("index"), piece.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else encode(arguments).decode()
        call = self._by_id.get((id_, index)) if id_ else self._by_index.get(index)
        if call is None and not name and self._calls and (index is None or index in self._by_index):
            call = self._by_index.get(index, self._calls[-1])
        if call is None or (name and _starts_another(call, name, arguments)):
            call = self._by_id[id_, index] = _Call(id_, index)
            self._calls.append(call)
        self._by_index[index] = call
        call.name = call.name or name or ""
        call.extra = piece.get("extra_content") or call.extra
        if arguments:
            call.arguments.append(arguments)

    def answer(self) -> Answer | None:
        if not (self.done or self._reason):
            return None
        finish = "refusal" if self._refused else FINISHES.get(self._reason or "", "end")
        # A server that gives the reasoning a field of its own has taken it out of the text.
        apart = any(map(any, self._reasoning.values()))
        thought, text = self._text.split(unopened=self._unopened_thought and not apart)
        fields: Json = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        fields |= {"reasoning_details": self._details} if self._details else {}
        fields |= {"extra_content": self._extra} if self._extra else {}
        parts: list[Part] = [Opaque(self._maker, {"message": fields})] if fields else []
        parts += [Opaque(self._maker, {"thought": thought})] if thought else []
        parts += [text] if text else []
        for call, extra in self._distinct_calls(finish):
            if extra:
                parts.append(Opaque(self._maker, {"call": {"extra_content": extra}}))
            parts.append(call)
        return Answer(parts, finish, *openai_usage(self._usage, "prompt", "completion"))

    def _distinct_calls(self, finish: Finish) -> Iterable[tuple[ToolCall, Any]]:
        """With their extras. Some servers send a finished call again, under its id and index."""
        found: dict[object, tuple[ToolCall, Any]] = {}
        indexes: dict[str, Any] = {}  # a repeat may leave the index out
        for place, sent in enumerate(self._calls):
            cut = finish == "max_tokens" and sent is self._calls[-1]
            call = read_call(sent.id, sent.name, "".join(sent.arguments), cut=cut)
            if sent.index is not None:
                indexes[call.id] = sent.index
            key: object = place
            if call.id:
                key = call.id, indexes.get(call.id), call.name, encode(call.input), call.problem
            found[key] = call, sent.extra or (found[key][1] if key in found else None)
        return found.values()


def _starts_another(call: _Call, name: str, arguments: str) -> bool:
    """For servers that give every call the same id and index, or neither."""
    closed = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
    again = closed and (arguments.lstrip().startswith("{") or not (arguments or call.id))
    return bool(call.name) and (name != call.name or again)


def _check(event: Json, choice: Json) -> None:
    reason = str(choice.get("finish_reason")).lower()
    if hermes := event.get("hermes"):
        if hermes.get("failed") or reason == "error":
            raise Refused({"message": hermes.get("error"), "hermes": hermes})
    elif error := event.get("error") or choice.get("error"):
        raise Refused(error)
    elif reason in FAILURES or BROKEN_CALL.search(reason):
        raise Refused(f"it ended with {reason}")


class _Text:
    """An answer's text. A leading <think> block is held back, however its tags are cut."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._state = "start"  # then "thinking" and "after" where there is a block; then "speaking"
        self._held = ""

    def add(self, piece: str) -> str:
        self._pieces.append(piece)
        if self._state == "speaking":
            return piece
        text, self._held = self._held + piece, ""
        if self._state == "start":
            if text.lstrip().startswith(THINK):
                self._state = "thinking"
            elif THINK.startswith(text.lstrip()):
                self._held = text[-100:]
                return ""
        if self._state == "thinking":
            thought, closed, text = text.partition(END_THINK)
            if not closed:
                self._held = thought[-len(END_THINK) :]
                return ""
            self._state = "after"
        if self._state == "after":
            text = text.lstrip()
        if text:
            self._state = "speaking"
        return text

    def split(self, *, unopened: bool) -> tuple[str, str]:
        """The thought, and the answer. `unopened`: a thought may lack its opening tag."""
        text = "".join(self._pieces)
        only_closed = unopened and THINK not in text and UNOPENED_THOUGHT.search(text)
        if not (only_closed or text.lstrip().startswith(THINK)):
            return "", text
        thought, _, answer = text.lstrip().removeprefix(THINK).partition(END_THINK)
        return thought, answer.lstrip()
