"""A model behind an HTTP API. It makes one attempt at a call, and knows how it is doing."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import orjson

from bridge.config import ModelSettings
from bridge.core.dependency import Health
from bridge.core.errors import ModelError
from bridge.core.messages import Json, Message, Part, ToolCall, ToolResult
from bridge.core.model import Completion, ModelInfo, ModelRequest
from bridge.core.run import Run
from bridge.core.streaming import TextStream
from bridge.core.tool import Toolset
from bridge.models.abandoned import estimating
from bridge.models.api import ANSWER_TOOL, Answer, Api, Prompt, arguments_of
from bridge.models.codec import encode
from bridge.models.conversation import tidy
from bridge.models.failures import Refused
from bridge.models.fallback import Outage
from bridge.models.media import pdf_pages
from bridge.models.prices import Published, look_up
from bridge.models.probe import probe
from bridge.models.provider import FOREIGN, Once, Provider
from bridge.schema.portable import portable

LONG_ANSWER_TOKENS = 4096
MAX_CHARS_PER_TOKEN = 8  # twice what prose takes
# Ollama's smallest window holds more than this, and a count below that is a placeholder.
MIN_CUT_CHARS, MIN_REAL_TOKENS = 8000, 20
# Models whose chat template writes `<think>` for them.
TEMPLATE_OPENS_THOUGHT = re.compile(r"deepseek-r1|qwq|qwen3.*thinking|qwen3\.5", re.IGNORECASE)
NOT_ENFORCED = "refused to enforce the schema, so it was only asked to keep it"
ANSWER_DESCRIPTION = "Give your final answer by calling this, once you need no other tool."


class Pace:
    """How fast a model has been writing. Each call counts for more than the one before it."""

    def __init__(self) -> None:
        self._seconds, self._tokens = 0.0, 0.0

    def note(self, seconds: float, tokens: int) -> None:
        self._seconds = self._seconds * 0.8 + seconds
        self._tokens = self._tokens * 0.8 + tokens

    def forget(self) -> None:
        self._seconds, self._tokens = 0.0, 0.0

    def writes(self, tokens: int, *, within: float) -> bool:
        return tokens * self._seconds < within * self._tokens


class HttpModel:
    def __init__(
        self, api: type[Api], settings: ModelSettings, provider: Provider, health: Health
    ) -> None:
        self.health = health
        self.info = ModelInfo(
            settings.model, settings.context_window, settings.max_output_tokens, settings.vision
        )
        self._provider, self._settings = provider, settings
        self._api = api(self.info, provider.host)
        self.info.pdf_pages = pdf_pages(settings, self.info)
        self._pace = Pace()
        known = bool(TEMPLATE_OPENS_THOUGHT.search(settings.id))
        stated = settings.unopened_thought
        self._unopened_thought = known if stated is None else stated
        # No price list knows a compatible server on plain HTTP, and loading one takes a second.
        vendor, url = api.sdk, provider.settings.base_url or ""
        listed = provider.name != FOREIGN and (vendor is not None or provider.url.scheme == "https")
        self._price = Once(lambda: look_up(settings.id, url, vendor)) if listed else None

    async def probe(self) -> None:
        try:
            self.health.set("ok", await probe(self._provider, self._api, self._settings, self.info))
        except (Refused, ModelError) as error:
            self.health.set("error", self._explain(error).message)
        else:
            await self._published()

    async def close(self) -> None:
        """The connections belong to `Models`."""

    async def complete(self, request: ModelRequest, run: Run) -> Completion:
        await self._provider.transport(self._api)
        published = await self._published()
        try:
            async with self._provider.slots:
                if run.caller.budget:
                    with estimating(request, run, published):
                        return await self._negotiate(request, run, published)
                return await self._negotiate(request, run, published)
        except (Refused, ModelError) as failure:
            error = self._explain(failure)
            busy = isinstance(failure, Refused) and failure.status == 429 and error.retryable
            if isinstance(error, Outage) and not busy:
                # Every caller can read health.
                self.health.set("error", self._explain(failure, quoted=False).message)
                self._pace.forget()
            raise error from None

    async def _published(self) -> Published | None:
        published = await self._price.get() if self._price else None
        if published and not self.info.context_window:
            self.info.context_window = published.context_window
        return published

    def _explain(self, error: Refused | ModelError, *, quoted: bool = True) -> ModelError:
        if isinstance(error, ModelError):
            return error
        name, settings = self._provider.name, self._provider.settings
        return error.explain(name, settings.api_key, settings.surplus_path, quoted=quoted)

    async def _negotiate(
        self, request: ModelRequest, run: Run, price: Published | None
    ) -> Completion:
        """Call, and do without what the server turns down, where the answer does not need it."""
        mode = self._provider.settings.structured_output if request.form else "prompt"
        while True:
            try:
                return await self._call(request, run, mode, price)
            except Refused as refusal:
                if refusal.blames_reasoning and request.messages:
                    # The tools or the prompt have changed under it. History is sent without any.
                    history = [*request.history, *request.messages]
                    request = replace(request, history=history, messages=())
                elif refusal.blames_form and mode != "prompt":
                    run.warn(f"{self.info.name} {NOT_ENFORCED}")
                    mode = "prompt"
                else:
                    raise

    async def _call(
        self, request: ModelRequest, run: Run, mode: str, price: Published | None
    ) -> Completion:
        prompt = self._prompt(request, mode)
        body = self._api.body(prompt)
        data = encode(_merge(self._settings.options, {"model": self._settings.id, **body}))
        del body  # its data URLs would lie in memory for as long as the model takes
        text = TextStream(run if request.streams else None)
        reader = self._api.reader(unopened_thought=self._unopened_thought)
        try:
            answer = await self._provider.post(self._api, data, reader, text.say)
        except Refused as refusal:
            refusal.discount_echoes(data)
            raise
        parts = _answer_as_text(answer.parts) if mode == "tool" else answer.parts
        message, usage = Message("assistant", tuple(parts)), answer.usage
        text.settle(message.text)
        self._pace.note(time.monotonic() - text.started, usage.output_tokens)
        if self.health.status != "ok":
            self.health.set("ok")
        if len(data) > max(MIN_CUT_CHARS, usage.input_tokens * MAX_CHARS_PER_TOKEN):
            self._warn_if_cut(prompt, answer, run)
        if price and usage.total_tokens:
            usage = usage._replace(cost_usd=price.cost(usage, answer.cache_writes))
        return Completion(message, self.info.name, answer.finish, usage, text.first_token_seconds)

    def _prompt(self, request: ModelRequest, mode: str) -> Prompt:
        limit = self._settings.max_output_tokens
        # A plain call is silent until its end, so it is made only where that will come in time.
        longest = min(limit or LONG_ANSWER_TOKENS, LONG_ANSWER_TOKENS)
        quick = self._pace.writes(longest, within=self._provider.settings.idle_timeout)
        tools: Sequence[object] = request.tools.encoded(_tool_encoder(type(self._api)))
        if self._provider.is_ollama and not request.may_call:
            tools = ()  # it ignores `tool_choice`
        prompt = Prompt(
            instructions=request.instructions if request.instructions.strip() else "",
            messages=tidy(request, self.info.name),
            tools=tools,
            choice="none" if tools and not request.may_call else "auto",
            schema=request.form.schema if request.form and mode == "native" else None,
            stream=request.streams or not quick,
            max_tokens=limit,
            options=self._settings.options,
        )
        if request.form and mode == "tool":
            schema = portable(request.form.schema)
            prompt.tools = [*tools, self._api.tool(ANSWER_TOOL, ANSWER_DESCRIPTION, schema)]
            prompt.choice = "answer" if prompt.choice == "none" else "required"
        return prompt

    def _warn_if_cut(self, prompt: Prompt, answer: Answer, run: Run) -> None:
        """Ollama cuts a prompt to its window, and only the count of tokens gives that away."""
        parts = (part for message in prompt.messages for part in message.parts)
        sent = len(prompt.instructions) + sum(
            len(part if isinstance(part, str) else part.text)
            for part in parts
            if isinstance(part, str | ToolResult)
        )
        read = answer.usage.input_tokens
        if read >= MIN_REAL_TOKENS and sent > max(MIN_CUT_CHARS, read * MAX_CHARS_PER_TOKEN):
            run.warn(
                f"{self.info.name} read far less than it was sent, so its server has probably cut "
                "the prompt: raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )


@cache
def _tool_encoder(api: type[Api]) -> Callable[[Toolset], list[orjson.Fragment]]:
    return lambda tools: [
        orjson.Fragment(encode(api.tool(name, tool.description, portable(tool.schema))))
        for name, tool in tools.by_name.items()
    ]


def _merge(options: Json, body: Json) -> Json:
    """A model's options join the request's objects and lists, and give way to its other values."""
    merged = options | body
    for key in options.keys() & body.keys():
        option, own = options[key], body[key]
        if key in ("max_tokens", "store"):
            merged[key] = option
        elif isinstance(option, dict) and isinstance(own, dict) and key != "tool_choice":
            merged[key] = option | own
        elif isinstance(option, list) and isinstance(own, list):
            merged[key] = own + [item for item in option if item not in own]
    return merged


def _answer_as_text(parts: Sequence[Part]) -> Sequence[Part]:
    calls = [part for part in parts if isinstance(part, ToolCall)]
    answers = [call for call in calls if call.name == ANSWER_TOOL]
    if answers and len(answers) == len(calls):
        return [answers[0].problem or arguments_of(answers[0])]
    # An answer given beside other calls came before their results, and is asked for again.
    return [part for part in parts if part not in answers]
