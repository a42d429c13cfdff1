"""How a document's parts are written as text."""

from collections.abc import Iterable, Iterator, Sequence

from bridge.documents.kinds import MAX_TEXT_CHARS, too_much_text


def joined(pieces: Iterable[str], gap: str = "\n") -> str:
    """Stops at the limit, since a small file can unfold into any amount of text."""
    kept, chars = [], 0
    for piece in filter(None, pieces):
        if (chars := chars + len(piece) + len(gap)) > MAX_TEXT_CHARS:
            raise too_much_text()
        kept.append(piece)
    return gap.join(kept)


def table(rows: Sequence[Sequence[str]]) -> str:
    """In Markdown. Only the first row is filled up, so one far cell does not widen them all."""
    return joined(_lines(rows)) if rows else ""


def _lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    width = max(map(len, rows))
    yield _line([*rows[0], *[""] * (width - len(rows[0]))])
    yield _line(["---"] * width)
    yield from map(_line, rows[1:])


def _line(cells: Sequence[str]) -> str:
    written = ("<br>".join(cell.strip().replace("|", r"\|").splitlines()) for cell in cells)
    return f"| {' | '.join(written)} |"


def left_out(what: str, description: str | None = None) -> str:
    return f"[{what}, not shown{': ' + description if description else ''}]"
