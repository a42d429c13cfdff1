"""Reading JSON that another program wrote, where a value may have any type."""

from typing import Any

from bridge.core.messages import Json


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def text_at(value: Any, key: str) -> str:
    found = as_object(value).get(key)
    return found if isinstance(found, str) else ""


def object_at(value: Any, key: str) -> Json:
    return as_object(as_object(value).get(key))
