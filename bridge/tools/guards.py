"""The loading of a user's guards."""

import inspect
from collections.abc import Sequence
from functools import partial

from bridge.config import Settings
from bridge.config.problems import KeyPath, closest
from bridge.core.guards import POINTS, Guard
from bridge.tools.code import find, takes
from bridge.tools.loading import Unusable, load_each


def load_guards(references: Sequence[str], key: KeyPath, settings: Settings) -> list[Guard]:
    """Raises `ConfigError`."""
    return load_each(references, key, settings, partial(_guard, settings=settings))


def _guard(reference: str, settings: Settings) -> Guard:
    kind, points = find(reference, settings), ", ".join(POINTS)
    if not isinstance(kind, type) or not any(hasattr(kind, point) for point in POINTS):
        raise Unusable(f"{reference} must be a class with any of the methods {points}")
    if not takes(kind, ()):
        raise Unusable(f"{reference} is made for each turn, so __init__ must need no arguments")
    for name in dir(kind):
        method = inspect.getattr_static(kind, name, None)
        if name in POINTS:
            if inspect.isfunction(method) and not takes(method, ("self", *POINTS[name])):
                raise Unusable(f"{reference} must define {name}(self, {', '.join(POINTS[name])})")
        # An error, unlike a hook's: a check that is never made would let everything pass.
        elif inspect.isroutine(method) and _is_misnamed(name, kind):
            raise Unusable(
                f"the method {name} of {reference} would never be called. Rename it to one of "
                f"{points}, or start its name with _ if it is a helper"
            )
    return Guard(kind, hosted=reference in settings.objects)


def _is_misnamed(name: str, kind: type) -> bool:
    meant = closest(name, POINTS) if name.startswith("check") else None
    return meant is not None and not hasattr(kind, meant)
