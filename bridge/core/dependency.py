"""Something outside the process that agents need: a provider, a tool server, a remote agent."""

from dataclasses import dataclass
from typing import Literal, Protocol

from bridge.core.text import presentable

Status = Literal["starting", "ok", "error"]
Stage = Literal["waiting", "downloading", "converting", "loading"]
MAX_DETAIL_CHARS = 400


@dataclass(slots=True)
class Health:
    kind: str  # "model", "mcp_server" or "remote_agent"
    name: str
    status: Status = "starting"
    detail: str = ""  # for an error: the cause and the fix

    stage: Stage | None = None  # for a model that has yet to be put on this machine

    def as_json(self) -> dict[str, str]:
        return {"kind": self.kind, "name": self.name, "status": self.status, "detail": self.detail}

    def set(self, status: Status, detail: str = "", stage: Stage | None = None) -> None:
        self.status, self.stage = status, stage
        self.detail = presentable(detail, MAX_DETAIL_CHARS)


class Dependency(Protocol):
    """Built without I/O. The catalog probes it in the background, first at start, and closes it."""

    @property
    def health(self) -> Health: ...

    async def probe(self) -> None:
        """Connect if need be, and bring `health` up to date. Spends no tokens; raises nothing."""

    async def close(self) -> None: ...
