"""Agents that run elsewhere, behind the same `respond` as those that run here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bridge.config import AgentSettings
from bridge.core.seal import Sealer

if TYPE_CHECKING:
    from bridge.agents.agent import RemoteAgent


def build_remote(name: str, settings: AgentSettings, sealer: Sealer) -> RemoteAgent:
    """An `Agent` and a `Dependency`. It does no I/O, and is cheap enough to build for one turn."""
    # Late, since aiohttp is slow to import and most bridges have no remote agent.
    from bridge.agents.agent import RemoteAgent
    from bridge.agents.agent_zero import AgentZero
    from bridge.agents.hermes import Hermes

    if settings.type == "agent_zero":
        return RemoteAgent(name, settings, AgentZero(name, settings, sealer))
    return RemoteAgent(name, settings, Hermes(name, settings))
