"""A tool's schema: the form that every provider takes, and the check of arguments against it.

A provider that dislikes one tool's schema refuses the whole request. So the model is shown a
loosened schema, and its arguments are checked against the original.
"""

import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import orjson

from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.run import Run
from bridge.schema import Schema
from bridge.tools.loading import Unusable

MAX_SCHEMA_BYTES = 200_000
# llama.cpp spells a bound out as that many grammar rules, and refuses a grammar with too many.
MAX_SHOWN_BOUND = 1000

_COMBINERS = ("allOf", "anyOf", "oneOf")
_HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_HOLD_SCHEMAS = {*_COMBINERS, "items", "prefixItems", "contains", "not", "if", "then", "else"}
_HOLD_SCHEMAS |= {"additionalProperties", "propertyNames"}
_REFUSED_AT_ROOT = {*_COMBINERS, "$ref", "not", "enum", "const", "if", "then", "else"}
_FLAGS_IN_OLD_DRAFTS = ("required", "exclusiveMinimum", "exclusiveMaximum")

log = logging.getLogger(__name__)


def portable(schema: Any) -> Json:
    """`schema` with a plain object at its root, and no patterns. Raises `Unusable`."""
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    try:
        loose = _loosened(schema, schema)
        if len(orjson.dumps(loose)) > MAX_SCHEMA_BYTES:
            raise Unusable(f"its schema is larger than {MAX_SCHEMA_BYTES:,} bytes")
        Draft202012Validator.check_schema(loose, format_checker=FormatChecker(()))
        if not isinstance(loose, dict) or "object" not in loose.get("type", "object"):
            raise Unusable("its schema does not describe an object")
        properties, required = _members(loose, loose, {})
        root = {key: value for key, value in loose.items() if key not in _REFUSED_AT_ROOT}
        root |= {"type": "object", "properties": properties}
        _loosened(root, root)  # finds the references into what has just been dropped
    except SchemaError as error:
        raise Unusable(f"its schema is invalid at {error.json_path}: {error.message}") from None
    except (RecursionError, TypeError, ValueError):
        raise Unusable("its schema is malformed, or nested too deeply") from None
    return root | {"required": required} if required else root


def _loosened(node: Any, root: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    loose: Json = {}
    for key, value in node.items():
        if key in _HOLD_NAMED and isinstance(value, dict):
            loose[key] = {name: _loosened(each, root) for name, each in value.items()}
        elif key in _HOLD_SCHEMAS:
            loose[key] = _loosened(value, root)
        elif not _is_dropped(key, value):
            loose[key] = value
    if "$ref" in loose:
        _target(loose["$ref"], root)
    if pattern := loose.pop("pattern", None):
        # llama.cpp compiles patterns into its grammar, and knows little of their syntax.
        loose["description"] = f"{loose.get('description', '')} Must match {pattern}".strip()
    if isinstance(loose.get("items"), list):
        loose["prefixItems"] = loose.pop("items")
    if loose.get("type") == "array":
        loose.setdefault("items", {})  # OpenAI demands it
    return loose


def _is_dropped(key: str, value: Any) -> bool:
    if key in ("maxLength", "maxItems"):
        return isinstance(value, int) and value > MAX_SHOWN_BOUND
    if isinstance(value, int) and abs(value) >= 2**63:
        return True  # as JavaScript rounds the bounds of an int64, which few JSON libraries take
    return (
        key == "$schema"
        or (key in _FLAGS_IN_OLD_DRAFTS and isinstance(value, bool))
        or (key in ("required", "properties", "description") and value is None)
    )


def _target(reference: Any, root: Any) -> Any:
    try:
        start, *steps = unquote(str(reference)).split("/")
        node = {"#": root}[start]
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unusable(f"its schema refers to {reference}, which is not in it") from None
    return node


def _members(
    node: Any, root: Json, seen: dict[int, tuple[Json, list[str]]]
) -> tuple[Json, list[str]]:
    """The properties that any of an object's alternatives has, and those that all require."""
    if not isinstance(node, dict):
        return {}, []
    if id(node) in seen:
        return seen[id(node)]
    properties, required = dict(node.get("properties", {})), list(node.get("required", ()))
    referred = [_target(node["$ref"], root)] if "$ref" in node else []
    groups = [[each] for each in (*referred, *node.get("allOf", ()))]
    for group in filter(None, [*groups, node.get("anyOf"), node.get("oneOf")]):
        branches = [_members(each, root, seen) for each in group]
        for its_properties, _ in branches:
            for name, schema in its_properties.items():
                known = properties.setdefault(name, schema)
                if known != schema:
                    properties[name] = {"anyOf": [known, schema]}
        required += [name for name in branches[0][1] if all(name in its for _, its in branches)]
    seen[id(node)] = properties, list(dict.fromkeys(required))
    return seen[id(node)]


class Checker:
    """Compiles a schema at the first call, since most tools on offer are never called."""

    def __init__(self, label: str, document: Json) -> None:
        self._label = label
        self._document: Json | None = document
        self._schema: Schema | None = None

    async def problems(self, arguments: Json, run: Run) -> Sequence[str]:
        if self._document is None:
            return ()
        try:
            self._schema = self._schema or Schema(self._document, trusted=True)
        except BridgeError as error:
            # Such as a pattern that only JavaScript reads. The tool has checks of its own.
            log.warning("the arguments of %s go unchecked: %s", self._label, error.message)
            self._document = None
            return ()
        return await self._schema.problems(arguments, run.caller.id)
