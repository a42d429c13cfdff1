"""The tokens that a call used, under each server's names for them."""

from typing import Any

from bridge.core.messages import Json
from bridge.core.result import Usage
from bridge.models.codec import count

DETAILS = ("prompt_tokens_details", "input_tokens_details", "prompt_token_details")
# As OpenAI and Together, DeepSeek, Mistral, and gateways to Claude call them.
CACHE_READS = (
    "cached_tokens",
    "prompt_cache_hit_tokens",
    "num_cached_tokens",
    "cache_read_input_tokens",
)
CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens")
ANTHROPIC_COUNTS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
BILLED_APART = ("compaction", "advisor_message")


def openai_usage(used: Json) -> tuple[Usage, int, float | None]:
    """Of either of OpenAI's APIs, with the tokens written to a cache and any stated cost."""
    read = count(used.get("prompt_tokens") or used.get("input_tokens"))
    written = count(used.get("completion_tokens") or used.get("output_tokens"))
    total, details = count(used.get("total_tokens")), _first(DETAILS, used) or {}
    cached = count(_first(CACHE_READS, details) or _first(CACHE_READS, used))
    stored = count(_first(CACHE_WRITES, details) or _first(CACHE_WRITES, used))
    if cached > read or total == read + cached + stored + written:
        read += cached + stored  # counted apart, as Anthropic does
    if read:
        written = max(written, total - read)  # Gemini and xAI count reasoning only in the total
    return Usage(read, written, cached), stored, _cost(used) if "cost" in used else None


def _first(keys: tuple[str, ...], values: Json) -> Any:
    return next(filter(None, map(values.get, keys)), None)


def _cost(used: Json) -> float | None:
    costs = [used["cost"]]
    if used.get("is_byok"):  # that is only OpenRouter's fee, and the vendor bills the rest
        costs.append((used.get("cost_details") or {}).get("upstream_inference_cost"))
    sound = all(isinstance(each, int | float) and each >= 0 for each in costs)
    return float(sum(costs)) if sound else None


def anthropic_usage(used: Json) -> tuple[Usage, int]:
    """With the tokens written to a cache."""
    # The server's own compaction, and an advisor's answer, are billed but not in the totals.
    steps = used.get("iterations") or ()
    billed = steps if any(each.get("type") in BILLED_APART for each in steps) else [used]
    fresh, cached, stored, written = (
        sum(count(each.get(key)) for each in billed) for key in ANTHROPIC_COUNTS
    )
    return Usage(fresh + cached + stored, written, cached), stored
