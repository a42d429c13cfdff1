"""A converted model, loaded and answering."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import ctranslate2
import orjson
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
        opening = self._opening(prompt) if tools else []
        steps = self._generator.generate_tokens(
            prompt[len(opening) :],
            static_prompt=opening or None,
            max_length=min(max_tokens, window - len(prompt)),
            suppress_sequences=[[CALL]] if self.calls_tools and not (tools and may_call) else None,
            **_sampling(options),
        )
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
        usage = {"input_tokens": len(prompt), "output_tokens": count}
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
