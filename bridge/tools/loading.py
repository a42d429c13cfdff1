"""Loading what an agent names in agents.yaml, with every fault traced to its line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bridge.config import ConfigError, Settings
from bridge.config.problems import KeyPath
from bridge.core.tool import Tool

T = TypeVar("T")
Files = dict[Path, Any]  # what was read at each path: a module's source, or a folder's skills

_files: ContextVar[Files] = ContextVar("files")


class Offer(NamedTuple):
    """What one source gives an agent."""

    tools: Sequence[Tool] = ()
    instructions: str = ""


class Unusable(Exception):
    """What is wrong with something that agents.yaml names, and how to fix it."""


@contextmanager
def reading_into(files: Files) -> Iterator[None]:
    """Within it, `load_each` reads a path only if `files` does not have it yet."""
    token = _files.set(files)
    try:
        yield
    finally:
        _files.reset(token)


def load_each(
    names: Sequence[Any], key: KeyPath, settings: Settings, load: Callable[[Any], T]
) -> list[T]:
    """`load` each entry of the list at `key`. Raises one `ConfigError` for all that fail."""
    loaded, problems = {}, []
    for index, name in enumerate(names):
        try:
            loaded[name] = _read_once(name, load) if isinstance(name, Path) else load(name)
        except Unusable as error:
            problems.append(settings.problem((*key, index), str(error)))
    if problems:
        raise ConfigError(problems)
    return list(loaded.values())


def _read_once(path: Path, load: Callable[[Path], T]) -> T:
    files: dict[Path, T] = _files.get({})
    if path not in files:
        files[path] = load(path)
    return files[path]
