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
from bridge.models.embedded.chat import read_tokenizer
from bridge.models.embedded.templates import TEMPLATES

SUPPORTED = (
    "the embedded provider runs SmolLM2 models, and Granite 4.0 models that are neither hybrids "
    "nor mixtures of experts; serve others with Ollama or llama.cpp"
)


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
    template = TEMPLATES.get(shape.get("model_type"))
    dense = set(shape.get("layer_types", ())) <= {"attention"} and not shape.get(
        "num_local_experts"
    )
    rotary = shape.get("position_embedding_type", "rope") == "rope" and not shape.get(
        "rope_scaling"
    )
    if not (template and dense and rotary):
        raise ModelError(f"this is not a plain Llama or Granite model: {SUPPORTED}")
    added = read_tokenizer(source, template).added_tokens.values()
    if not set(template.turn_marks) <= {token.content for token in added if token.special}:
        raise ModelError(f"this model does not chat in {template.name}: {SUPPORTED}")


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
    _fill(spec.decoder, Weights(source / "model.safetensors"), shape)
    template = TEMPLATES[shape["model_type"]]
    tokenizer = read_tokenizer(source, template)
    spec.register_vocabulary(tokenizer.decode_tokens(range(shape["vocab_size"])))
    spec.config.bos_token = template.turn_marks[0]
    spec.config.eos_token = spec.config.unk_token = template.end
    stretch = shape.get("embedding_multiplier", 1)
    spec.config.layer_norm_epsilon = shape["rms_norm_eps"] / stretch**2  # see `_fill`
    spec.validate()
    spec.optimize(quantization="float32")  # a model this small answers worse in int8
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    shutil.copyfile(source / "config.json", target / "shape.json")


def _fill(decoder: Any, weights: Weights, shape: Json) -> None:
    """Granite is Llama with four scale factors, which are folded into the weights here.

    The embeddings are also the output layer, so they stay as they are, and all that is added to
    them is divided by their factor. A norm cancels that, once its epsilon is divided too.
    """
    read = weights.read
    residual = shape.get("residual_multiplier", 1) / shape.get("embedding_multiplier", 1)
    decoder.scale_embeddings = False
    decoder.embeddings.weight = read("model.embed_tokens")
    tied = "lm_head.weight" not in weights.index
    decoder.projection.weight = decoder.embeddings.weight if tied else read("lm_head")
    decoder.layer_norm.gamma = read("model.norm") / shape.get("logits_scaling", 1)
    for number, layer in enumerate(decoder.layer):
        at, attention, ffn = f"model.layers.{number}", layer.self_attention, layer.ffn
        query, key, value = (read(f"{at}.self_attn.{x}_proj") for x in "qkv")
        if factor := shape.get("attention_multiplier"):  # in place of one over this root
            query = query * (factor * (len(query) / shape["num_attention_heads"]) ** 0.5)
        attention.layer_norm.gamma = read(f"{at}.input_layernorm")
        attention.linear[0].weight = np.vstack([query, key, value])
        attention.linear[1].weight = read(f"{at}.self_attn.o_proj") * residual
        if shape["model_type"] == "llama":
            gate, up, down = (read(f"{at}.mlp.{x}_proj") for x in ("gate", "up", "down"))
        else:
            gate, up = np.split(read(f"{at}.shared_mlp.input_linear"), 2)
            down = read(f"{at}.shared_mlp.output_linear")
        ffn.layer_norm.gamma = read(f"{at}.post_attention_layernorm")
        ffn.linear_0.weight, ffn.linear_0_noact.weight = gate, up
        ffn.linear_1.weight = down * residual
