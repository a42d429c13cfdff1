"""A bind that matches no parameter is an error: the model would go on choosing the value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bridge.config.problems import KeyPath, suggest
from bridge.core.screening import parameters
from bridge.core.tool import Toolset


@dataclass(frozen=True, slots=True)
class BindCheck:
    key: KeyPath  # where it is written
    # Of each agent that it holds for. None: its tools have never been listed, so it may yet match.
    toolsets: Sequence[Callable[[], Toolset | None]]

    @property
    def parameter(self) -> str:
        return str(self.key[-1])

    @property
    def fault(self) -> str | None:
        known: set[str] = set()
        for get in self.toolsets:
            if (tools := get()) is None or self.parameter in tools.encoded(parameters):
                return None
            known |= tools.encoded(parameters)
        fix = suggest(self.parameter, sorted(known)) or "Remove it"
        return f"no tool has a parameter named {self.parameter}. {fix}"

    @property
    def problem(self) -> str | None:
        return (fault := self.fault) and f"{'.'.join(map(str, self.key))}: {fault}"
