"""From Hugging Face's files to CTranslate2's. Its own converter would bring in PyTorch."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from ctranslate2 import specs
from numpy.typing import NDArray

from bridge.core.errors import ModelError
from bridge.core.messages import Json
from bridge.models.embedded.chat import END, START, read_tokenizer

SUPPORTED = "the embedded provider runs SmolLM2 models; serve others with Ollama or llama.cpp"


class Weights:
    """A safetensors file: a length, a JSON index of that length, then the numbers."""

    def __init__(self, path: Path) -> None:
        mapped = np.memmap(path, np.uint8, "r")
        start = 8 + int.from_bytes(mapped[:8].tobytes(), "little")
        self.index: Json = orjson.loads(mapped[8:start].tobytes())
        self._data = mapped[start:]

    def read(self, name: str) -> NDArray[np.float32]:
        entry = self.index[f"{name}.weight"]
        raw = self._data[slice(*entry["data_offsets"])]
        if entry["dtype"] == "BF16":  # the upper half of a float32, which NumPy does not know
            numbers = (raw.view("<u2").astype("<u4") << 16).view("<f4")
        else:
            numbers = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
        return np.asarray(numbers, np.float32).reshape(entry["shape"])


def check(source: Path) -> None:
    """Refuse a model that would convert, but then talk nonsense. Needs only the small files."""
    shape = orjson.loads((source / "config.json").read_bytes())
    if shape.get("model_type") != "llama" or shape.get("rope_scaling"):
        raise ModelError(f"this is not a plain Llama model: {SUPPORTED}")
    added = read_tokenizer(source).added_tokens.values()
    if not {START, END} <= {token.content for token in added if token.special}:
        raise ModelError(f"this model does not chat in ChatML: {SUPPORTED}")


def convert(source: Path, target: Path) -> None:
    shape = orjson.loads((source / "config.json").read_bytes())
    spec = specs.TransformerDecoderModelSpec.from_config(
        shape["num_hidden_layers"],
        shape["num_attention_heads"],
        num_heads_kv=shape["num_key_value_heads"],
        activation=specs.Activation.SWISH,
        pre_norm=True,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=shape["rope_theta"],
    )
    _fill(spec.decoder, Weights(source / "model.safetensors"))
    tokenizer = read_tokenizer(source)
    spec.register_vocabulary(tokenizer.decode_tokens(range(shape["vocab_size"])))
    spec.config.bos_token, spec.config.eos_token, spec.config.unk_token = START, END, END
    spec.config.layer_norm_epsilon = shape["rms_norm_eps"]
    spec.validate()
    spec.optimize(quantization="float32")  # a model this small answers worse in int8
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    shutil.copyfile(source / "config.json", target / "shape.json")


def _fill(decoder: Any, weights: Weights) -> None:
    read = weights.read
    decoder.scale_embeddings = False
    decoder.embeddings.weight = read("model.embed_tokens")
    tied = "lm_head.weight" not in weights.index
    decoder.projection.weight = decoder.embeddings.weight if tied else read("lm_head")
    decoder.layer_norm.gamma = read("model.norm")
    for number, layer in enumerate(decoder.layer):
        at, attention, ffn = f"model.layers.{number}", layer.self_attention, layer.ffn
        attention.layer_norm.gamma = read(f"{at}.input_layernorm")
        attention.linear[0].weight = np.vstack([read(f"{at}.self_attn.{x}_proj") for x in "qkv"])
        attention.linear[1].weight = read(f"{at}.self_attn.o_proj")
        ffn.layer_norm.gamma = read(f"{at}.post_attention_layernorm")
        ffn.linear_0.weight = read(f"{at}.mlp.gate_proj")
        ffn.linear_0_noact.weight = read(f"{at}.mlp.up_proj")
        ffn.linear_1.weight = read(f"{at}.mlp.down_proj")
