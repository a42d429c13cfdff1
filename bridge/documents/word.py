"""A Word document as Markdown.

The library's own `text` leaves out tracked insertions, content controls, text boxes and notes,
so this walks the XML that the library opens.
"""

import re
from collections.abc import Iterator
from typing import IO, Any

from docx import Document
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from bridge.documents.layout import joined, left_out, table

VALUE = qn("w:val")
BESIDE = ("header", "footer", "footnotes", "endnotes", "comments")  # the parts around the body
SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Settings, what was deleted or moved away, and a second copy for older programs.
UNSEEN = ("pPr", "rPr", "del", "moveFrom", "Fallback")
ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def read(file: IO[bytes]) -> str:
    document = Document(file)
    parts = {
        kind: [each.target_part for each in document.part.rels.values() if _is(each, kind)]
        for kind in (*BESIDE, "numbering")
    }
    numbering = Numbering([parse_xml(part.blob) for part in parts["numbering"]])
    reader = WordReader(document.styles.element, numbering)
    sections = [joined(reader.blocks(document.element.body), "\n\n")]
    for kind in BESIDE:
        texts = (joined(reader.blocks(parse_xml(part.blob))) for part in parts[kind])
        if text := joined(dict.fromkeys(texts)):
            sections.append(f"[{kind.capitalize()}]\n{text}")
    return joined(sections, "\n\n")


class WordReader:
    def __init__(self, styles: Any, numbering: "Numbering") -> None:
        self._styles = {each.get(qn("w:styleId")): each for each in styles}
        self._numbering = numbering

    def blocks(self, parent: Any) -> Iterator[str]:
        for element in _within(parent, ("p", "tbl", "footnote", "endnote")):
            if _tag(element) == "p":
                yield self._paragraph(element)
            elif _tag(element) == "tbl":
                yield table([[*self._cells(row)] for row in _within(element, ("tr",))])
            elif text := joined(self.blocks(element)):
                yield f"{_note(element)}: {text}"

    def _cells(self, row: Any) -> Iterator[str]:
        yield from [""] * int(_setting(row, "trPr/gridBefore") or 0)
        for cell in _within(row, ("tc",)):
            yield joined(self.blocks(cell))
            yield from [""] * (int(_setting(cell, "tcPr/gridSpan") or 1) - 1)

    def _paragraph(self, paragraph: Any) -> str:
        style = self._styles.get(_setting(paragraph, "pPr/pStyle") or "")
        listed, level = (
            _setting(paragraph, f"pPr/numPr/{key}") or _setting(style, f"pPr/numPr/{key}")
            for key in ("numId", "ilvl")
        )
        label = self._numbering.next(listed, int(level or 0))
        heading = re.fullmatch(r"heading (\d)", _setting(style, "name") or "", re.IGNORECASE)
        lead = "#" * int(heading[1]) + " " + label.lstrip() if heading else label
        text = "".join(self._pieces(paragraph)).strip()
        return text and lead + text

    def _pieces(self, parent: Any) -> Iterator[str]:
        for element in parent:
            if (tag := _tag(element)) == "t":
                yield element.text or ""
            elif tag in SIGNS:
                yield SIGNS[tag]
            elif tag in ("footnoteReference", "endnoteReference"):
                yield _note(element)
            elif tag == "txbxContent":
                yield f"\n{joined(self.blocks(element))}\n"
            elif tag == "drawing" and next(element.iter(qn("w:txbxContent")), None) is None:
                described = (each.get("descr") for each in element.iter(qn("wp:docPr")))
                yield left_out("A picture or chart", next(described, None))
            elif tag not in UNSEEN:
                yield from self._pieces(element)


class Numbering:
    """A list's numbers are not in its text, yet people ask about "clause 3.2"."""

    def __init__(self, parts: list[Any]) -> None:
        shapes = {
            shape.get(qn("w:abstractNumId")): shape.findall(qn("w:lvl"))
            for part in parts
            for shape in part.findall(qn("w:abstractNum"))
        }
        self._lists = {
            each.get(qn("w:numId")): (shape, shapes[shape], each.findall(qn("w:lvlOverride")))
            for part in parts
            for each in part.findall(qn("w:num"))
            if (shape := _setting(each, "abstractNumId")) in shapes
        }
        self._counts: dict[str | None, dict[int, int]] = {}  # lists of one shape count together

    def next(self, listed: str | None, depth: int) -> str:
        shape, levels, overrides = self._lists.get(listed, (None, [], []))
        if not 0 <= depth < len(levels):
            return ""
        counts = self._counts.setdefault(shape, {})
        while overrides:  # they apply at the list's first item
            override = overrides.pop()
            if start := _setting(override, "startOverride"):
                counts[int(override.get(qn("w:ilvl")))] = int(start) - 1
        starts = [int(_setting(level, "start") or 1) for level in levels]
        counts[depth] = counts.get(depth, starts[depth] - 1) + 1
        for deeper in range(depth + 1, len(levels)):
            counts.pop(deeper, None)
        label = _setting(levels[depth], "lvlText") or ""
        if _setting(levels[depth], "numFmt") == "bullet":
            label = "-"
        for at, level in enumerate(levels[: depth + 1]):
            number = _numeral(counts.get(at, starts[at]), _setting(level, "numFmt") or "")
            label = label.replace(f"%{at + 1}", number)
        return label and f"{'  ' * depth}{label} "


def _numeral(number: int, form: str) -> str:
    text = "" if form == "none" else str(number)
    if form.endswith("Letter") and 0 < number <= 26:
        text = chr(ord("a") + number - 1)
    elif form.endswith("Roman") and 0 < number < 4000:
        text = ""
        for letters, worth in ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text


def _is(relation: Any, kind: str) -> bool:
    return not relation.is_external and relation.reltype.endswith(f"/{kind}")


def _within(parent: Any, tags: tuple[str, ...]) -> Iterator[Any]:
    """Its children of these kinds, through any wrappers such as content controls."""
    for element in parent:
        if _tag(element) in tags:
            yield element
        elif _tag(element) not in UNSEEN:
            yield from _within(element, tags)


def _tag(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _setting(element: Any, path: str) -> str | None:
    steps = "/".join(qn(f"w:{step}") for step in path.split("/"))
    found = None if element is None else element.find(steps)
    return None if found is None else found.get(VALUE)


def _note(element: Any) -> str:
    return f"[^{'e' if _tag(element).startswith('end') else ''}{element.get(qn('w:id'))}]"
