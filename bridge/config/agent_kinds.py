"""An agent's keys depend on its `type`. Each kind declares its own; this joins them."""

from collections import defaultdict
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, create_model
from pydantic.fields import FieldInfo

from bridge.config.agents import AgentSettings
from bridge.config.values import lowered
from bridge.kinds import AGENTS, agent_kind

SUMMARY = "An agent. Each exposed one becomes a `send_message` tool."


def read_agent(value: Any, info: ValidationInfo) -> AgentSettings:
    """The settings of its kind. Another kind's key may stay if it only spells out its default."""
    if isinstance(value, AgentSettings):
        return value
    kind = lowered(value.get("type") or "standard") if isinstance(value, dict) else "standard"
    if not isinstance(kind, str) or kind not in AGENTS:
        return any_agent().model_validate(value, context=info.context)  # which names the kinds
    settings: type[AgentSettings] = agent_kind(kind).Settings
    if isinstance(value, dict):
        own = settings.model_fields
        value = {key: each for key, each in value.items() if key in own or not _idle(key, each)}
    return settings.model_validate(value, context=info.context)


def _idle(key: str, value: Any) -> bool:
    try:
        return bool(getattr(any_agent()(**{key: value}), key) == getattr(any_agent()(), key))
    except ValidationError:
        return False


@cache
def any_agent() -> type[AgentSettings]:
    """Every kind's keys as one section, for editors, the reference and advice on a wrong key."""
    kinds = Annotated[Literal[*AGENTS], BeforeValidator(lowered)]  # type: ignore[valid-type]
    described = AgentSettings.model_fields["type"].description
    fields: dict[str, Any] = {"type": (kinds, Field("standard", description=described))}
    for key, by_kind in _own_keys().items():
        first = next(iter(by_kind.values()))
        default = None if first.is_required() else first.default
        annotation = first.rebuild_annotation()
        fields[key] = annotation, Field(default, description=_described(by_kind), repr=first.repr)
    return create_model("AgentSettings", __base__=AgentSettings, __doc__=SUMMARY, **fields)


def _own_keys() -> dict[str, dict[str, FieldInfo]]:
    keys: dict[str, dict[str, FieldInfo]] = defaultdict(dict)
    for kind in AGENTS:
        for key, info in agent_kind(kind).Settings.model_fields.items():
            if key not in AgentSettings.model_fields:
                keys[key][kind] = info
    return keys


def _described(by_kind: dict[str, FieldInfo]) -> str:
    kinds: dict[str | None, list[str]] = defaultdict(list)
    for kind, info in by_kind.items():
        kinds[info.description].append(f"`{kind}`")
    return " ".join(f"{', '.join(names)}: {text}" for text, names in kinds.items())
