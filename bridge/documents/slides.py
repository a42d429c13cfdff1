"""A presentation as text, slide by slide."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import IO, Any

from pptx import Presentation
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from bridge.documents.layout import joined, left_out, table


def read(file: IO[bytes]) -> str:
    return joined(_slides(Presentation(file)), "\n\n")


def _slides(presentation: Any) -> Iterator[str]:
    for number, slide in enumerate(presentation.slides, 1):
        yield f"[Slide {number}{', hidden' if slide.element.get('show') == '0' else ''}]"
        yield from _shapes(slide.shapes)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            yield f"Notes: {_text(notes)}"


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
        elif isinstance(shape, Picture):
            yield left_out("A picture", next(iter(shape.element.xpath(".//@descr")), None))
        elif shape.has_text_frame:
            yield _text(shape.text_frame)
        elif getattr(shape, "has_table", False):
            yield table([[_text(c.text_frame) for c in row.cells] for row in shape.table.rows])
        elif getattr(shape, "has_chart", False):
            yield _chart(shape.chart)
        elif hasattr(shape, "has_chart"):
            yield left_out("A diagram or an embedded object")


def _text(frame: Any) -> str:
    lines = ("  " * each.level + each.text.replace("\v", "\n") for each in frame.paragraphs)
    return "\n".join(lines).strip()


def _chart(chart: Any) -> str:
    try:
        columns = [["", *chart.plots[0].categories]]
        columns += [[each.name, *each.values] for plot in chart.plots for each in plot.series]
    except (ValueError, IndexError, NotImplementedError):  # a kind that the library lacks
        return left_out("A chart")
    rows = [["" if cell is None else str(cell) for cell in row] for row in zip_longest(*columns)]
    title = _text(chart.chart_title.text_frame) if chart.has_title else ""
    return f"Chart: {title}\n{table(rows)}"
