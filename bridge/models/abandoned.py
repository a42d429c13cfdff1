"""A provider bills a call that is cut off, and reports nothing. Under a budget, it is estimated."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from bridge.core.model import ModelRequest
from bridge.core.result import Usage
from bridge.core.run import Run
from bridge.core.tokens import CHARS_PER_TOKEN, request_tokens
from bridge.models.prices import Published


@contextmanager
def estimating(request: ModelRequest, run: Run, price: Published | None) -> Iterator[None]:
    """Or a caller could read each answer for nothing, by leaving just before its end."""
    before = run.streamed_chars
    try:
        yield
    except asyncio.CancelledError:
        usage = Usage(request_tokens(request), (run.streamed_chars - before) // CHARS_PER_TOKEN)
        run.unreported = usage._replace(cost_usd=price.cost(usage, 0)) if price else usage
        raise
