"""Data to settings. What is invalid is reported and left out, so that the rest can be checked."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bridge.config.agent_kinds import any_agent
from bridge.config.problems import KeyPath, closest, suggest
from bridge.config.reading import Reading
from bridge.config.settings import Settings, every_key
from bridge.config.values import Section, lowered
from bridge.kinds import AGENTS, agent_kind

ANY_NAME = "NAME"

_MAPPING = "must hold `key: value` lines, indented below it, with a space after each colon"
_WHOLE_NUMBER = "must be a whole number, in digits"
_MESSAGES = {
    "missing": "is missing or empty. Give it a value",
    "string_type": "must be text. Put quotes around it",
    "string_unicode": "is not valid Unicode text",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "int_type": _WHOLE_NUMBER,
    "int_parsing": _WHOLE_NUMBER,
    "float_type": "must be a number",
    "float_parsing": "must be a number such as 0.5, with a point and no unit",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "too_short": "must not be empty",
}

# Keys that people bring from other agent frameworks and MCP clients, and what stands for them.
_FOREIGN = {
    "model": "Use default_model",
    "registry_port": "Use server.port",
    "servers": "Use mcp_servers",
    "mcp_servers.NAME.type": "Remove it; command or url says what the server is",
    "models.NAME.max_tokens": "Use max_output_tokens",
    "models.NAME.provider": "Write model: provider/id",
    "models.NAME.temperature": "It belongs under options",
    "agents.NAME.depends_on": "Remove it; all agents start together",
    "agents.NAME.loop_repeat_threshold": "Use limits.repeat_rounds",
    "agents.NAME.max_iterations": "Use limits.max_steps",
    "agents.NAME.max_tokens": "Use an alias under models, with max_output_tokens",
    "agents.NAME.models": "Use model, which may be a list",
    "agents.NAME.module": "Write the agent here, with instructions, model and mcp_servers",
    "agents.NAME.name": "An agent's name is its key. Use title",
    "agents.NAME.port": "Remove it; every agent is on server.port, at /agents/NAME/mcp",
    "agents.NAME.prompt": "Use instructions",
    "agents.NAME.provider": "Write model: provider/id",
    "agents.NAME.system": "Use instructions",
    "agents.NAME.system_prompt": "Use instructions",
    "agents.NAME.temperature": "Use an alias under models, with options",
    "agents.NAME.tools": "Use mcp_servers, functions, subagents or skills",
    "agents.NAME.turn_timeout": "Use limits.timeout",
}


@cache
def sections() -> dict[tuple[str, ...], type[Section]]:
    """Every section by its place in the file, with `ANY_NAME` for a name that the user chooses."""
    return dict(_sections_in(every_key(), ()))


def _sections_in(kind: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if get_origin(kind) is dict:
        yield from _sections_in(get_args(kind)[1], (*place, ANY_NAME))
    elif get_origin(kind):
        for argument in get_args(kind):
            yield from _sections_in(argument, place)
    elif isinstance(kind, type) and issubclass(kind, Section):
        yield place, kind
        for name, field in kind.model_fields.items():
            yield from _sections_in(field.annotation, (*place, name))


def validate(reading: Reading) -> Settings:
    data = reading.data
    while True:
        try:
            return Settings.model_validate(data, context=reading.folder)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        if data is reading.data:
            data = deepcopy(data)
            for error in errors:
                reading.reject(_key(error), _misplaced(error, reading) or _explain(error, reading))
        places = [_place_of(data, _key(error)) for error in errors]
        for section, name in places:
            section.pop(name, None)


def _key(error: ErrorDetails) -> KeyPath:
    """Pydantic ends the place with "[key]" where it is the name that is wrong."""
    key = error["loc"]
    return key[:-1] if key[-1] == "[key]" and error["type"] != "extra_forbidden" else key


def _place_of(data: dict[str, Any], key: KeyPath) -> tuple[dict[str, Any], Any]:
    """The innermost entry on the way to `key`: for a missing key, that of its whole section."""
    inner = data[str(key[0])]
    if len(key) > 1 and isinstance(inner, dict) and key[1] in inner:
        return _place_of(inner, key[1:])
    return data, key[0]


def _misplaced(error: ErrorDetails, reading: Reading) -> str | None:
    """What is wrong with a key that some kinds of agent take, or need, and others do not."""
    key = error["loc"]
    if len(key) != 3 or key[0] != "agents" or key[2] not in any_agent().model_fields:
        return None
    kind = _kind(str(key[1]), reading)
    if error["type"] == "extra_forbidden":
        fix = "Remove it" if kind != "standard" else "Remove it, or set the agent's type"
        return f"does not apply to an agent of type {kind}. {fix}"
    return (
        f"is missing or empty. This {kind} agent needs it" if error["type"] == "missing" else None
    )


def _kind(agent: str, reading: Reading) -> str:
    return str(lowered(reading.written("agents", agent, "type") or "standard"))


def _explain(error: ErrorDetails, reading: Reading) -> str:
    if error["type"] == "extra_forbidden":
        return (
            f"is not a known key. {_likely_key(error['loc'], reading) if reading.has_room else ''}"
        )
    return explain_value(error)


def explain_value(error: ErrorDetails) -> str:
    """What is wrong with the value of a known key, in any of our files."""
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "string_type" and error["input"] is None:
        return 'has no value. Give it one, write "", or remove it'
    if error["type"] == "string_type" and isinstance(error["input"], list):
        return "must be text, not a list. If the [ ] are part of it, put quotes around it"
    if error["type"] == "literal_error":
        expected = error["ctx"]["expected"].replace("'", "")
        word = error["input"] if isinstance(error["input"], str) else ""
        match = closest(word, expected.replace(" or ", ", ").split(", "))
        return f"must be {expected}" + (f". Did you mean {match}?" if match else "")
    return _MESSAGES.get(error["type"]) or error["msg"].replace("Input should", "must")


def _likely_key(key: KeyPath, reading: Reading) -> str:
    *path, name = (part for part in key if isinstance(part, str))
    place: tuple[str, ...] = ()
    for part in path:
        place = (*place, ANY_NAME if (*place, ANY_NAME) in sections() else part)
    keys = sections()[place].model_fields
    if place == ("agents", ANY_NAME) and (kind := _kind(path[1], reading)) in AGENTS:
        keys = agent_kind(kind).Settings.model_fields
    if name != name.lstrip().lstrip("\u200b\ufeff"):
        return "It starts with a special space, as pasted from a page. Indent it anew"
    if fix := _FOREIGN.get(".".join((*place, name))):
        return fix
    homes = [home for home, section in sections().items() if name in section.model_fields]
    # A key one level too high or too low is a slip of indentation.
    near = [home for home in homes if home[: len(place)] == place or place[: len(home)] == home]
    if home := min(near, key=lambda home: (not home, abs(len(home) - len(place))), default=None):
        return f"It belongs under {'.'.join(home)}"
    if near:
        return "It belongs at the top level, without indentation"
    return suggest(name, keys, f"The keys here are: {', '.join(keys)}")
