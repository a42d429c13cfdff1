"""Tool calls, put together from the pieces of a stream in whatever manner a server sends them.

No piece shows whether it goes on from the last or begins again, so that is decided at the end.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby
from typing import Any

from bridge.core.messages import Json, ToolCall
from bridge.models.api import read_call
from bridge.models.codec import decode, encode

PLACEHOLDERS = ("", "{}", "null", '""')
SPACE = re.compile(r"\s*")
DECODER = json.JSONDecoder(strict=False)  # orjson cannot say where a value ends


@dataclass(slots=True)
class _Slot:
    """All that came under one id, index and name. Some servers give every call the same."""

    id: Any
    index: Any
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    size: int = 0
    named_at: set[int] = field(default_factory=set)  # where in the text its name came again
    extra: Any = None  # Gemini's thought signature


class StreamedCalls:
    """Those of Chat Completions, whose pieces say least about where they belong."""

    def __init__(self) -> None:
        self._slots: list[_Slot] = []
        self._by_index: dict[Any, _Slot] = {}
        self._by_id: dict[tuple[Any, Any], _Slot] = {}

    def take(self, piece: Json) -> None:
        """A new id opens a new call; else the index tells which one goes on."""
        id_, index, function = piece.get("id"), piece.get("index"), piece.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else encode(arguments).decode()
        slot = self._by_id.get((id_, index)) if id_ else self._by_index.get(index)
        if slot is None and not name:
            latest = self._by_index.get(None)
            slot = self._by_index.get(index, latest if latest and latest.index is None else None)
        if slot is None or (name and slot.name and name != slot.name):
            slot = self._by_id[id_, index] = self._by_id[id_, None] = _Slot(id_, index)
            self._slots.append(slot)
        self._by_index[index] = self._by_index[None] = slot
        slot.id, slot.name = slot.id or id_, slot.name or name or ""
        slot.extra = piece.get("extra_content") or slot.extra
        if name:
            slot.named_at.add(slot.size)
        slot.pieces.append(arguments)
        slot.size += len(arguments)

    def finished(self, *, cut: bool) -> Iterable[tuple[ToolCall, Any]]:
        """With their extras. `cut`: the token limit ended the answer."""
        found: dict[object, tuple[ToolCall, Any]] = {}
        slots = list(_rejoined(self._slots)) if len(self._slots) > 1 else self._slots
        for slot in slots:
            at_end = cut and slot is slots[-1]
            # With nothing to know it by, a call that comes again under its name is a second one.
            known = bool(slot.id) or slot.index is not None
            texts = _arguments(slot.pieces, slot.named_at, cut=at_end, repeats=not known)
            for place, text in enumerate(texts, 1):
                call = read_call(slot.id, slot.name, text, cut=at_end and place == len(texts))
                key = (call.id, slot.index, call.name, encode(call.input), call.problem)
                found.setdefault(key if slot.id else len(found), (call, place == 1 and slot.extra))
        return found.values()


def _rejoined(slots: list[_Slot]) -> Iterator[_Slot]:
    """For servers that give each piece of a call a new id, along with its name."""
    for _, alike in groupby(slots, lambda slot: (slot.index, slot.name)):
        first, *rest = alike
        pieces = [piece for slot in (first, *rest) for piece in slot.pieces]
        begun = next((text for slot in (first, *rest) if (text := "".join(slot.pieces))), "")
        if rest and not _is_json(begun) and _is_json("".join(pieces)):
            yield _Slot(first.id, first.index, first.name, pieces, extra=first.extra)
        else:
            yield from (first, *rest)


def joined(pieces: Sequence[str], *, cut: bool) -> str:
    """The arguments of what is known to be one call."""
    return _arguments(pieces, (), cut=cut, repeats=False)[0]


def _arguments(
    pieces: Sequence[str], named_at: Collection[int], *, cut: bool, repeats: bool
) -> list[str]:
    """The text of each call. What cannot be read stays as it came, for the model to be told."""
    text = "".join(pieces)
    if _is_json(text):
        return [text]
    texts = _split(text, named_at, repeats=repeats)
    # Arguments that were cut off can look like whole ones that began again.
    if not (cut or _is_json(texts[-1])):
        [again] = _split(_last_beginning(pieces), (), repeats=False)
        if _is_json(again):
            return [again]
    return texts


def _split(text: str, named_at: Collection[int], *, repeats: bool) -> list[str]:
    """Values in a row, without placeholders and repeats. Only a name opens a further call."""
    texts: list[str] = []
    seen = set()
    empty = 0
    for before, start, end, value in _values(text):
        named = any(place in named_at for place in range(before, start + 1))
        if value in PLACEHOLDERS:
            empty += named
        elif texts and not named and value not in seen:
            return [text]
        elif value not in seen or (repeats and named):
            texts.append(text[start:end])
            seen.add(value)
    return texts or [text and "{}"] * (max(empty, 1) if repeats else 1)


def _values(text: str) -> Iterator[tuple[int, int, int, str | None]]:
    """For each: where the last ended, its start and end, and one spelling (None if broken)."""
    end = 0
    while (start := _past_space(text, before := end)) < len(text):
        try:
            value, end = DECODER.raw_decode(text, start)
            spelling = json.dumps(value, sort_keys=True)
        except (ValueError, RecursionError):
            end, spelling = len(text), None
        yield before, start, end, spelling


def _past_space(text: str, start: int) -> int:
    return found.end() if (found := SPACE.match(text, start)) else start


def _last_beginning(pieces: Sequence[str]) -> str:
    """For servers whose pieces hold all that came before them."""
    kept: list[str] = []
    size = 0
    for piece in dropwhile(PLACEHOLDERS.__contains__, pieces):
        if len(piece) >= size and piece.startswith("".join(kept)):
            kept, size = [], 0
        kept.append(piece)
        size += len(piece)
    return "".join(kept)


def _is_json(text: str) -> bool:
    try:
        decode(text)
    except ValueError:
        return False
    return True
