"""A converted model, loaded and answering."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path

import ctranslate2
import orjson
from ctranslate2 import GenerationStepResult as Step
from tokenizers import CompiledTokenizer, Tokenizer

from bridge.core.errors import ModelError
from bridge.core.messages import Json
from bridge.models.embedded.templates import (
    CALL,
    CALL_END,
    CHATML,
    TEMPLATES,
    Chat,
    Control,
    Template,
)

MIN_ANSWER_TOKENS = 16
# With tools before it, a model this small calls one for half of the questions that need none, and
# answers the others worse. But it is seldom as sure of such a call as of one that is needed.
SURE = math.log(0.99)
# CTranslate2 never drops a prompt that it has cached, and a token there takes about 60 kB.
MAX_CACHED_TOKENS = 4096


def read_tokenizer(folder: Path, template: Template) -> CompiledTokenizer:
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
    tokenizer.add_special_tokens(list(template.tool_marks))  # or a tool's result could close itself
    return tokenizer.compile()


def to_prompt(
    tokenizer: CompiledTokenizer, chat: Chat, template: Template = CHATML, tools: Sequence[str] = ()
) -> list[str]:
    prompt: list[str] = []
    for kind, pieces in groupby(template.write(chat, tools), type):
        if kind is Control:
            prompt += map(str, pieces)
        else:  # a control token in someone's text stays the letters that it is written in
            text = "".join(pieces)
            prompt += tokenizer.tokenize(text, add_special_tokens=False, encode_special_tokens=True)
    return prompt


class Chatbot:
    def __init__(self, folder: Path) -> None:
        try:
            shape = orjson.loads((folder / "shape.json").read_bytes())
            self._template = TEMPLATES[shape["model_type"]]
            self._tokenizer = read_tokenizer(folder, self._template)
            self._generator = ctranslate2.Generator(str(folder))
        except Exception as error:  # the libraries raise plain exceptions
            raise ModelError(f"cannot load the model ({error}); delete {folder}") from error
        self.context_window: int = shape["max_position_embeddings"]
        self.calls_tools = bool(self._template.tool_marks)
        self._cached: set[tuple[str, ...]] = set()

    def answer(
        self,
        chat: Chat,
        tools: Sequence[str],
        may_call: bool,
        window: int,
        max_tokens: int,
        options: Json,
        on_text: Callable[[str], None],
    ) -> Json:
        prompt = to_prompt(self._tokenizer, chat, self._template, tools)
        if len(prompt) + MIN_ANSWER_TOKENS > window:
            raise ModelError(
                f"the conversation takes {len(prompt)} of the model's {window} tokens, which "
                "leaves no room for an answer; send less",
                code="context_overflow",
            )
        limit, may_call = min(max_tokens, window - len(prompt)), may_call and bool(tools)
        opening = self._opening(prompt) if tools else []
        steps = self._generate(opening, prompt[len(opening) :], may_call, limit, options)
        if may_call and chat[-1][0] == "user":
            first = next(steps)
            if first.token == CALL and first.log_prob >= SURE:
                return self._read(chain([first], steps), len(prompt), on_text)
            steps.close()
            without_tools = to_prompt(self._tokenizer, chat, self._template)
            steps = self._generate([], without_tools, False, limit, options)
        return self._read(steps, len(prompt), on_text)

    def _generate(
        self, opening: list[str], rest: list[str], may_call: bool, limit: int, options: Json
    ) -> Generator[Step, None, None]:
        yield from self._generator.generate_tokens(
            rest,
            static_prompt=opening or None,
            max_length=limit,
            return_log_prob=may_call,
            suppress_sequences=[[CALL]] if self.calls_tools and not may_call else None,
            **_sampling(options),
        )

    def _read(
        self, steps: Iterator[Step], input_tokens: int, on_text: Callable[[str], None]
    ) -> Json:
        decoder = self._tokenizer.decode_stream(skip_special_tokens=True)
        count, finish, in_call = 0, "max_tokens", False
        calls: list[str] = []
        for step in steps:
            count += 1
            if step.token == self._template.end:
                finish = "end"
            elif step.token in (CALL, CALL_END):
                if in_call := step.token == CALL:
                    calls.append("")
            elif text := decoder.step(step.token_id):
                if in_call:
                    calls[-1] += text
                elif not calls:  # what follows a call was written without its result
                    on_text(text)
        if finish == "max_tokens":
            calls = []  # the last may be cut short, and the others may depend on it
        usage = {"input_tokens": input_tokens, "output_tokens": count}
        return {"finish": finish, "calls": calls, **usage}

    def _opening(self, prompt: list[str]) -> list[str]:
        """The instructions and tools, if they can be cached. Reading them is most of a step."""
        opening = tuple(prompt[: prompt.index(self._template.end)])
        if sum(map(len, self._cached | {opening})) > MAX_CACHED_TOKENS:
            return []
        self._cached.add(opening)
        return list(opening)


def _sampling(options: Json) -> Json:
    """Without a temperature, the likeliest token always wins."""
    temperature = options.get("temperature", 0)
    return {
        "repetition_penalty": options.get("repetition_penalty", 1),
        "sampling_temperature": temperature or 1,
        "sampling_topk": int(options.get("top_k", 0)) if temperature else 1,
        "sampling_topp": options.get("top_p", 1),
    }
