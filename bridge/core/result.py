"""What the caller of a turn gets, and what the turn has consumed."""

from typing import NamedTuple


class Usage(NamedTuple):
    input_tokens: int = 0  # includes cached_tokens
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None  # None where no model's price is known

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Usage") -> "Usage":
        priced = self.cost_usd is not None or other.cost_usd is not None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            (self.cost_usd or 0.0) + (other.cost_usd or 0.0) if priced else None,
        )
