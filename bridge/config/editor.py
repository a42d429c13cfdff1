"""The JSON Schema of agents.yaml, which lets editors complete keys and mark mistakes."""

from typing import Any

from bridge.config.settings import every_key

_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_DIGITS = {"type": "string", "pattern": r"^[0-9.]|\$\{"}
_YES_OR_NO = {"type": "string", "pattern": r"^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$|\$\{"}
_NOTES = ("description", "default")


def json_schema() -> dict[str, Any]:
    schema = every_key().model_json_schema()
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **_section(schema),
        "title": "agents.yaml",
        "patternProperties": {"^x-": {"description": "A place for YAML anchors."}},
        "$defs": {name: _section(section) for name, section in schema["$defs"].items()},
    }


def _section(schema: dict[str, Any]) -> dict[str, Any]:
    required = schema.get("required", ())
    keys = {
        name: _value(value, name not in required) for name, value in schema["properties"].items()
    }
    return {**schema, "properties": keys}


def _value(schema: dict[str, Any], optional: bool) -> dict[str, Any]:
    notes = {key: schema[key] for key in _NOTES if key in schema}
    forms = _forms({key: schema[key] for key in schema if key not in (*_NOTES, "title")})
    return {**notes, "anyOf": [*forms, {"type": "null"}] if optional else forms}


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The ways in which people write a value of this type, all of which the loader reads."""
    kind = schema.get("type")
    if "anyOf" in schema:
        return [form for member in schema["anyOf"] for form in _forms(member)]
    if kind == "null":
        return []
    if kind == "array":
        item = _forms(schema["items"])
        return [{**schema, "items": {"anyOf": item}}, *item]
    if kind == "object" and isinstance(entry := schema.get("additionalProperties"), dict):
        return [{**schema, "additionalProperties": _value(entry, optional=True)}]
    if "enum" in schema or "const" in schema:
        return [schema, _VARIABLE]
    if kind in ("integer", "number"):
        return [{key: value for key, value in schema.items() if key != "unit"}, _DIGITS]
    if kind == "boolean":
        return [schema, _YES_OR_NO]
    return [{"type": ["string", "number", "boolean"]}] if kind == "string" else [schema]
