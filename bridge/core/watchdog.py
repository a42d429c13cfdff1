"""The one place that decides when a turn must stop calling tools and answer."""

from collections.abc import Sequence

from bridge.core.messages import ToolCall, ToolResult
from bridge.core.run import Run
from bridge.core.turn import StopReason

# The share of a turn's time that is kept for its last answer.
TIME_RESERVE = 0.1
# A timer can fire this much early, yet a call that is cut at the reserve leads to the last step.
TIMER_SLACK = 0.02


class Watchdog:
    def __init__(self, run: Run) -> None:
        self._run = run
        run.reserve = run.seconds_left * TIME_RESERVE
        self._last_round: object = None
        self._repeats = 0

    def saw(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        this_round = [
            (call.name, call.input, result.text, result.images)
            for call, result in zip(calls, results, strict=True)
        ]
        self._repeats = self._repeats + 1 if this_round == self._last_round else 1
        self._last_round = this_round

    def limit_reached(self, steps: int) -> StopReason | None:
        limits = self._run.limits
        if self._repeats >= limits.repeat_rounds:
            return "loop"
        if steps >= limits.max_steps:
            return "max_steps"
        if self._run.over_budget or self._run.seconds_left < self._run.reserve + TIMER_SLACK:
            return "budget"
        return None
