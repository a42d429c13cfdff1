"""Which module serves each `type` in agents.yaml. A module is imported only when it is used."""

from importlib import import_module
from types import ModuleType

# Each has `Settings`, a subclass of `AgentSettings`, and `build(name, settings, parts) -> Entry`.
AGENTS = {
    "standard": "bridge.agents.standard",
    "agent_zero": "bridge.agents.agent_zero",
    "hermes": "bridge.agents.hermes",
    "python": "bridge.agents.python",
    "workflow": "bridge.agents.workflow",
    "bridge": "bridge.agents.remote_bridge",
}

# Each has `build(settings, provider, health) -> ServedModel`.
PROVIDERS = {
    "anthropic": "bridge.models.messages",
    "openai": "bridge.models.responses",
    "openai_compatible": "bridge.models.chat",
    "embedded": "bridge.models.embedded.model",
}


def agent_kind(name: str) -> ModuleType:
    return import_module(AGENTS[name])


def provider_kind(name: str) -> ModuleType:
    return import_module(PROVIDERS[name])
