"""One agent, ready to take turns, and what it depends on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from bridge.config import AgentSettings
from bridge.core.dependency import Dependency, Health
from bridge.core.messages import Json
from bridge.core.model import Model
from bridge.core.run import Limits
from bridge.core.turn import Agent
from bridge.core.usercode import UserCode
from bridge.tools import Toolbox

Condition = Literal["ok", "degraded", "error"]


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    name: str
    settings: AgentSettings
    agent: Agent
    limits: Limits
    model: Model | None = None  # a remote agent has neither this nor a toolbox
    toolbox: Toolbox | None = None
    answerers: Sequence[Dependency] = ()  # its models, or the remote agent; any one will do
    required: Sequence[Dependency] = ()
    optional: Sequence[Dependency] = ()
    code: Sequence[UserCode] = ()  # its functions and hooks, and those of its sub-agents

    @property
    def title(self) -> str:
        return self.settings.title or self.name

    @property
    def description(self) -> str:
        return self.settings.description or f"The {self.title} agent."

    @property
    def dependencies(self) -> list[Dependency]:
        return list(dict.fromkeys([*self.answerers, *self.required, *self.optional]))

    @property
    def ready(self) -> bool:
        return not self._broken and all(each.health.status == "ok" for each in self.required)

    @property
    def condition(self) -> Condition:
        if self._broken:
            return "error"
        troubled = any(each.health.status == "error" for each in self.dependencies)
        return "degraded" if troubled or self._hung or not self.ready else "ok"

    def health(self) -> Json:
        healths = [*(each.health for each in self.dependencies), *self._hung]
        if problem := self._tool_problem:
            healths.append(Health("tools", self.name, "error", problem))
        return {"status": self.condition, "dependencies": [asdict(each) for each in healths]}

    @property
    def _hung(self) -> list[Health]:
        return [
            Health("tools", each.name, "error", problem)
            for each in self.code
            if (problem := each.problem)
        ]

    @property
    def _tool_problem(self) -> str | None:
        return self.toolbox.problem if self.toolbox else None

    @property
    def _broken(self) -> bool:
        # A model that has not been probed yet gets the benefit of the doubt.
        return (
            all(each.health.status == "error" for each in self.answerers)
            or any(each.health.status == "error" for each in self.required)
            or self._tool_problem is not None
        )
