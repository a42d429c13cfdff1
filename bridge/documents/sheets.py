"""A workbook as one table a sheet."""

import datetime
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import IO, Any

from openpyxl import load_workbook

from bridge.documents.kinds import MAX_TEXT_CHARS, too_much_text
from bridge.documents.layout import joined, table

_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number's format


def read(file: IO[bytes]) -> str:
    return joined(_sheets(file), "\n\n")


def _sheets(file: IO[bytes]) -> Iterator[str]:
    load = partial(load_workbook, file, read_only=True, keep_links=False)
    # One pass gives either formulas or their results, and most sheets need only one.
    calculated = cache(partial(load, data_only=True))
    for sheet in load().worksheets:
        rows, formulas = _rows(sheet)
        if formulas:
            results, _ = _rows(calculated()[sheet.title], keep=formulas)
            for row, column in formulas:
                # A file that a program wrote may never have been calculated.
                if (result := results.get(row, {}).get(column)) is not None:
                    rows[row][column] = result
        hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
        yield f"## Sheet: {sheet.title}{hidden}"
        yield table(_without_gaps(rows)) or "(empty)"


def _rows(
    sheet: Any, keep: set[tuple[int, int]] | None = None
) -> tuple[dict[int, dict[int, str]], set[tuple[int, int]]]:
    """The cells that hold something, by row and column, and which of them are formulas."""
    sheet.reset_dimensions()  # some programs state them wrongly, and the rest would be lost
    rows: dict[int, dict[int, str]] = {}
    formulas, chars = set(), 0
    for cells in sheet.iter_rows():
        for cell in cells:
            if cell.value is None and not (keep and cell.data_type == "str"):
                continue
            place = cell.row, cell.column
            if keep is None or place in keep:
                rows.setdefault(cell.row, {})[cell.column] = text = _shown(cell)
                if (chars := chars + len(text) + 3) > MAX_TEXT_CHARS:
                    raise too_much_text()
            if cell.data_type == "f":
                formulas.add(place)
    return rows, formulas


def _without_gaps(rows: dict[int, dict[int, str]]) -> list[list[str]]:
    """Empty rows and columns are left out."""
    columns = sorted({column for row in rows.values() for column in row})
    widths = {column: at + 1 for at, column in enumerate(columns)}
    if sum(widths[max(row)] for row in rows.values()) * 3 > MAX_TEXT_CHARS:
        raise too_much_text()
    return [
        [row.get(column, "") for column in columns[: widths[max(row)]]] for row in rows.values()
    ]


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format or "")
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(getattr(value, "text", value))  # an array formula is an object


def _number(value: float, form: str) -> str:
    """With all its digits. The format counts only where the number means less without it."""
    if "%" in form and "%" in _LITERAL.sub("", form):
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    return text.zfill(len(form)) if text.isdigit() and not form.strip("0") else text
