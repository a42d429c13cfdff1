"""Markdown that starts with keys between lines of ---, as skills and sub-agents do."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bridge.config.document import Document, check_printable, parse
from bridge.config.files import Unreadable

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# The examples in a description have lines such as `user: "Review this"`, often not indented.
_KEY = re.compile(r"^(?!(?:Context|[Uu]ser|[Aa]ssistant):)([\w-]+) *:", re.MULTILINE)
_SPACES = " \t\xa0"
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}


def split(text: str) -> tuple[Document, str] | None:
    """The keys and the body, or None if it has no front matter. Raises `Unreadable`."""
    if not (found := _FRONT_MATTER.match(text)):
        return None
    head, body = "\n" * text.count("\n", 0, found.start(1)) + found[1], text[found.end() :].strip()
    check_printable(head)
    with suppress(Unreadable):
        if isinstance((document := parse(head)).data, dict) and not document.faults:
            return document, body
    return _key_by_key(head), body


def _key_by_key(head: str) -> Document:
    """Other clients let `description: Use when: asked` pass, so published files have it."""
    document = Document({})
    for key, written, line in _entries(head):
        if key in document.data:
            fault = f"is repeated; it is also on line {document.lines[key,]}. Keep one"
            document.faults.append((line, (key,), fault))
        document.lines[key,] = line
        try:
            document.data[key] = parse(f"{key}: {written.lstrip(_SPACES)}").data[key]
        except Unreadable:
            text = document.data[key] = written.strip()
            if (closer := _CLOSERS.get(text[:1])) and closer not in text[1:]:
                raise Unreadable(f"{key} lacks its closing {closer}. Add it", line) from None
    return document


def _entries(head: str) -> Iterator[tuple[str, str, int]]:
    before, *pieces = _KEY.split(head)
    line = before.count("\n") + 1
    for key, written in zip(pieces[::2], pieces[1::2], strict=True):
        yield key, written, line
        line += written.count("\n")
