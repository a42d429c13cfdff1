"""What is wrong with an agents.yaml, where it is, and how to fix it."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bridge.core.errors import BridgeError
from bridge.core.text import clip, presentable

KeyPath = tuple[str | int, ...]

MAX_PROBLEMS_SHOWN = 100
MAX_PROBLEM_CHARS = 1000
MAX_CHOICES_SHOWN = 12


@dataclass(frozen=True, slots=True)
class Problem:
    file: Path
    line: int | None
    key: KeyPath
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else str(self.file)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        parts = (place, key.removeprefix("."), self.message)
        text = presentable(": ".join(filter(None, parts)), MAX_PROBLEM_CHARS)
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class ConfigError(BridgeError):
    """Every problem that was found, one a line, in the order of the file."""

    def __init__(self, problems: Iterable[Problem], sources: Iterable[Path] = ()) -> None:
        self.sources = list(sources)  # where a fix may be made
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line or 0))
        super().__init__("invalid_request", str(self))

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_PROBLEMS_SHOWN]]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"and {hidden} more")
        return "\n".join(lines)


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(clip(word, 100).lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The likely fix for a name that is not among `choices`."""
    names = list(choices)
    if match := closest(word, names):
        return f"Did you mean {match}?"
    if otherwise or not names:
        return otherwise
    more = ", …" if len(names) > MAX_CHOICES_SHOWN else ""
    return f"Choose from: {', '.join(names[:MAX_CHOICES_SHOWN])}{more}"
