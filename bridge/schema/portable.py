"""JSON Schemas in a form that model servers take. Values are still checked against the original."""

import re
from collections.abc import Iterator
from typing import Any

from bridge.core.messages import Json

MAX_DEPTH = 32  # anything deeper is offered as "any value"
MAX_REPEATS = 1000  # llama.cpp unrolls a bound into its grammar, and gives up on a large one
BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
NAMED = ("properties", "patternProperties", "$defs", "definitions")
LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
# What llama.cpp cannot compile: anchors missing or inside, (?...), class escapes, lazy repeats.
AWKWARD_PATTERN = re.compile(
    r"^(?!\^)|(?<!\$)\Z|[^[]\^|\$.|\(\?|\\[^.()|*+?{}[\]]|[*+?}]\?|\d{4},?}", re.DOTALL
)


def portable(schema: Json) -> Json:
    """A copy of an object's schema, with what servers choke on moved into descriptions."""
    if "properties" not in schema:  # OpenAI wants the key, and llama.cpp takes it to forbid others
        schema = {"properties": {}, "additionalProperties": True, **schema}
    soft = _soften({**schema, "type": "object"}, 0)
    for inner in subschemas(soft):
        if "$ref" in inner and _resolve(str(inner["$ref"]), soft) is None:
            del inner["$ref"]  # servers follow only paths
    return soft


def _soften(schema: Any, depth: int) -> Json:
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return {}
    soft: Json = {}
    notes = []
    for key, value in schema.items():
        if key in NAMED:
            soft[key] = {
                name: _soften(inner, depth + 1) for name, inner in as_object(value).items()
            }
        elif key in LISTED:
            soft[key] = [_soften(inner, depth + 1) for inner in as_list(value)]
        elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
            soft[key] = _soften(value, depth + 1)
        elif _awkward(key, value):
            notes.append(f"({key}: {value})")
        elif key != "required" or isinstance(value, list):
            soft[key] = value
    if soft.get("type") == "array" and "prefixItems" not in soft:
        soft.setdefault("items", {})  # OpenAI: "array schema missing items"
    if notes:
        soft["description"] = " ".join([str(soft.get("description", "")), *notes]).strip()
    return soft


def _awkward(key: str, value: Any) -> bool:
    if key == "pattern":
        return bool(AWKWARD_PATTERN.search(str(value)))
    if key == "$ref":
        return str(value) == "#"
    return key in BOUNDS and isinstance(value, int | float) and value > MAX_REPEATS


def _resolve(reference: str, root: Json) -> Any:
    """What a local `$ref` points at, or None."""
    start, *steps = reference.split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = as_object(target).get(step.replace("~1", "/").replace("~0", "~"))
    return target


def subschemas(schema: Any) -> Iterator[Json]:
    """A schema and all those inside it. References are not followed."""
    if isinstance(schema, dict):
        yield schema
        named = (inner for key in NAMED for inner in as_object(schema.get(key)).values())
        listed = (inner for key in LISTED for inner in as_list(schema.get(key)))
        for inner in (*named, *listed, schema.get("items")):
            yield from subschemas(inner)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
