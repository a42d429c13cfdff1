"""A converted model, loaded and answering."""

from collections.abc import Callable, Sequence
from pathlib import Path

import ctranslate2
import orjson
from tokenizers import CompiledTokenizer, Tokenizer

from bridge.core.errors import ModelError
from bridge.core.messages import Json

START, END = "<|im_start|>", "<|im_end|>"  # the ChatML template
MIN_ANSWER_TOKENS = 16


def read_tokenizer(folder: Path) -> CompiledTokenizer:
    return Tokenizer.from_file(folder / "tokenizer.json").compile()


def to_prompt(tokenizer: CompiledTokenizer, chat: Sequence[tuple[str, str]]) -> list[str]:
    def spelled(text: str) -> list[str]:
        """A control token in someone's text stays the letters that it is written in."""
        return tokenizer.tokenize(text, add_special_tokens=False, encode_special_tokens=True)

    prompt, newline = [], spelled("\n")
    for role, text in chat:
        prompt += [START, *spelled(f"{role}\n{text}"), END, *newline]
    return [*prompt, START, *spelled("assistant\n")]


class Chatbot:
    def __init__(self, folder: Path) -> None:
        try:
            self._tokenizer = read_tokenizer(folder)
            self._generator = ctranslate2.Generator(str(folder))
            shape = orjson.loads((folder / "shape.json").read_bytes())
        except Exception as error:  # the libraries raise plain exceptions
            raise ModelError(f"cannot load the model ({error}); delete {folder}") from error
        self.context_window: int = shape["max_position_embeddings"]

    def answer(
        self,
        chat: Sequence[tuple[str, str]],
        window: int,
        max_tokens: int,
        options: Json,
        on_text: Callable[[str], None],
    ) -> Json:
        prompt = to_prompt(self._tokenizer, chat)
        if len(prompt) + MIN_ANSWER_TOKENS > window:
            raise ModelError(
                f"the conversation takes {len(prompt)} of the model's {window} tokens, which "
                "leaves no room for an answer; send less",
                code="context_overflow",
            )
        decoder = self._tokenizer.decode_stream(skip_special_tokens=True)
        limit, count, finish = min(max_tokens, window - len(prompt)), 0, "max_tokens"
        for step in self._generator.generate_tokens(prompt, max_length=limit, **_sampling(options)):
            count += 1
            if step.token == END:
                finish = "end"
            elif text := decoder.step(step.token_id):
                on_text(text)
        return {"finish": finish, "input_tokens": len(prompt), "output_tokens": count}


def _sampling(options: Json) -> Json:
    """Without a temperature, the likeliest token always wins."""
    temperature = options.get("temperature", 0)
    return {
        "repetition_penalty": options.get("repetition_penalty", 1),
        "sampling_temperature": temperature or 1,
        "sampling_topk": int(options.get("top_k", 0)) if temperature else 1,
        "sampling_topp": options.get("top_p", 1),
    }
