"""The embedded model as the bridge sees it: a `Model` and a `Dependency`."""

import asyncio
import logging
from dataclasses import replace

from bridge.config import EMBEDDED_MODEL, EMBEDDED_TOOL_MODEL, ModelSettings
from bridge.core.dependency import Health, Stage
from bridge.core.errors import ModelError
from bridge.core.messages import assistant
from bridge.core.model import Completion, ModelInfo, ModelRequest
from bridge.core.result import Usage
from bridge.core.run import Run
from bridge.core.streaming import TextStream
from bridge.core.tool import NO_TOOLS
from bridge.models.embedded.messages import read_call, to_chat, to_tools
from bridge.models.embedded.process import Child
from bridge.models.provider import Provider

MAX_OUTPUT_TOKENS = 1024
# Text with more characters than this for each token of the window is refused without counting.
MAX_CHARS_PER_TOKEN = 32
OPTIONS = {  # with the least and the greatest value of each
    "repetition_penalty": (0.1, 10),
    "temperature": (0, 1000),
    "top_k": (0, 200),
    "top_p": (0.01, 1),
}

STAGES: dict[Stage, str] = {
    "waiting": "waiting for another process that prepares it",
    "downloading": "downloading, this once",
    "converting": "converting, this once",
    "loading": "loading",
}


OTHER_MODELS = (
    "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a model, as in --model ollama/qwen3"
)
CALLS_NO_TOOLS = (
    f"this embedded model cannot call tools; for those, use {EMBEDDED_TOOL_MODEL}, {OTHER_MODELS}"
)
FIRST_RUN = {
    EMBEDDED_MODEL: "it chats, but calls no tools, reads no images and is often wrong",
    EMBEDDED_TOOL_MODEL: "it calls a few simple tools, but reads no images and is often wrong",
}

log = logging.getLogger(__name__)


def build(settings: ModelSettings, provider: Provider, health: Health) -> "EmbeddedModel":
    return EmbeddedModel(settings)


class EmbeddedModel:
    def __init__(self, model: ModelSettings) -> None:
        self.info = ModelInfo(
            model.model,
            model.context_window,
            model.max_output_tokens or MAX_OUTPUT_TOKENS,
            vision=False,
        )
        self.health = Health("model", model.model, detail="starting its process")
        self.calls_tools = model.model == EMBEDDED_TOOL_MODEL  # until the loaded model has said
        self._settings = model
        self._child = Child()
        self._loading: asyncio.Task[ModelError | None] | None = None
        self._answering = asyncio.Lock()  # one answer at a time: each takes all the model's threads

    async def probe(self) -> None:
        self._load()
        await asyncio.sleep(0)  # so that a faulty option shows at once

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._child.end()

    async def complete(self, request: ModelRequest, run: Run) -> Completion:
        text = TextStream(run if request.streams else None)
        async with self._answering:
            # Shielded, so that a download outlives a caller who gives up.
            if error := await asyncio.shield(self._load()):
                raise ModelError(error.message)
            if request.tools and not self.calls_tools:
                run.warn(CALLS_NO_TOOLS)
                request = replace(request, tools=NO_TOOLS)
            self._ask(request)
            try:
                return await self._read_answer(text)
            except ModelError:
                raise
            except BaseException:
                self._child.kill()  # the next turn starts another
                raise

    def _load(self) -> asyncio.Task[ModelError | None]:
        """The attempt that started the child, or a new one if that child is gone."""
        if self._loading is None and self.info.name in FIRST_RUN:
            log.warning(
                "%s is a small model for a first run: %s. For real work, %s.",
                self.info.name,
                FIRST_RUN[self.info.name],
                OTHER_MODELS,
            )
        if self._loading is None or (self._loading.done() and not self._child.alive):
            self._loading = asyncio.create_task(self._start())
        return self._loading

    async def _start(self) -> ModelError | None:
        try:
            self._check_options()
            await self._child.start(self._settings.id)
            while "doing" in (message := await self._child.receive()):
                self._report(message["doing"])
        except (ModelError, OSError) as error:
            self._child.kill()
            cause = error.message if isinstance(error, ModelError) else f"cannot start: {error}"
            self.health.set("error", cause, self.health.stage)  # the stage at which it failed
            return ModelError(cause)
        window, self.calls_tools = message["context_window"], message["calls_tools"]
        self.info.context_window = min(self._settings.context_window or window, window)
        self.health.set("ok")
        return None

    def _check_options(self) -> None:
        for name, value in self._settings.options.items():
            if name not in OPTIONS:
                raise ModelError(f"there is no option {name}; there are {', '.join(OPTIONS)}")
            least, most = OPTIONS[name]
            if not (isinstance(value, int | float) and least <= value <= most):
                raise ModelError(f"the option {name} must be a number from {least} to {most}")

    def _report(self, stage: Stage) -> None:
        # Reloading after a cancelled answer takes a moment, and must not make the agent unready.
        if self.health.status != "ok":
            self.health.set("starting", STAGES[stage], stage)
            log.info("%s: %s", self.info.name, STAGES[stage])

    def _ask(self, request: ModelRequest) -> None:
        chat, window = to_chat(request), self.info.context_window or 0
        tools = request.tools.encoded(to_tools)
        size = sum(len(role) + len(text) for role, text in chat) + sum(map(len, tools))
        if size > window * MAX_CHARS_PER_TOKEN:
            raise ModelError(
                f"the conversation is far longer than the model's {window} tokens; send less",
                code="context_overflow",
            )
        self._child.send(
            {
                "chat": chat,
                "tools": tools,
                "may_call": request.may_call,
                "window": window,
                "max_tokens": self.info.max_output_tokens,
                "options": dict(self._settings.options),
            }
        )

    async def _read_answer(self, text: TextStream) -> Completion:
        pieces: list[str] = []
        while "text" in (message := await self._child.receive()):
            pieces.append(message["text"])
            text.say(message["text"])
        said = ["".join(pieces)] if pieces else []
        return Completion(
            assistant(*said, *map(read_call, message["calls"])),
            self.info.name,
            message["finish"],
            Usage(message["input_tokens"], message["output_tokens"]),
            text.first_token_seconds,
        )
