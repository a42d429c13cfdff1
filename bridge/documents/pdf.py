"""A PDF's text, and its pages as pictures. Only the child process imports this."""

import base64
import io
from collections.abc import Iterator

import pypdfium2 as pdfium
import pypdfium2.raw as native

from bridge.core.errors import BridgeError
from bridge.core.messages import PDF
from bridge.documents.kinds import MAX_PAGES, Contents, damaged, too_large, unreadable
from bridge.documents.layout import joined

PICTURE_SIDE = 1568  # providers scale down what is larger
STAMP_CHARS = 100  # a scanner's app may write its name or a page number on a scan
NO_TEXT = "(This page has no text layer.)"
_LOCKED = (native.FPDF_ERR_PASSWORD, native.FPDF_ERR_SECURITY)


def read_pdf(raw: bytes) -> Contents:
    document = _open(raw)
    if len(document) > MAX_PAGES:
        raise too_large(f"has more than {MAX_PAGES:,} pages")
    scans: list[int] = []
    text = joined(_pages(document, scans), "\n\n")
    # One that only restricts copying opens without a password, but providers refuse it.
    restricted = native.FPDF_GetSecurityHandlerRevision(document) != -1
    return Contents(PDF, text, 0 if restricted else len(document), tuple(scans))


def draw_pages(raw: bytes, numbers: list[int]) -> list[str]:
    """Each as a JPEG, in base64."""
    document, pictures = _open(raw), []
    document.init_forms()
    for number in numbers:
        page, file = document[number - 1], io.BytesIO()
        image = page.render(scale=PICTURE_SIDE / max(page.get_size())).to_pil()
        image.convert("RGB").save(file, "JPEG", quality=80)
        pictures.append(base64.b64encode(file.getvalue()).decode())
        page.close()
    return pictures


def _open(raw: bytes) -> pdfium.PdfDocument:
    # PDFium can rebuild what is left of a file that is cut off, and would not say so.
    end = raw.rfind(b"%%EOF")
    if end < 0 or b" obj" in raw[end:]:
        raise damaged()
    try:
        return pdfium.PdfDocument(raw)
    except pdfium.PdfiumError as error:
        raise (_encrypted() if error.err_code in _LOCKED else damaged()) from None


def _encrypted() -> BridgeError:
    return unreadable("is encrypted, and can be read only if it is saved without its password")


def _pages(document: pdfium.PdfDocument, scans: list[int]) -> Iterator[str]:
    document.init_forms()
    for number, page in enumerate(document, 1):
        if native.FPDFPage_GetAnnotCount(page):
            # What was typed into a form's fields is no part of the page until it is flattened.
            native.FPDFPage_Flatten(page, native.FLAT_NORMALDISPLAY)
            page.close()
            page = document[number - 1]
        text = page.get_textpage().get_text_range()
        # PDFium marks a hyphen at the end of a line so.
        text = text.replace("\r\n", "\n").replace("\ufffe", "-").replace("\0", "").strip()
        if not text or (len(text) < STAMP_CHARS and _is_picture(page)):
            scans.append(number)
        page.close()
        yield f"[Page {number}]\n{text or NO_TEXT}"


def _is_picture(page: pdfium.PdfPage) -> bool:
    width, height = page.get_size()
    bounds = (each.get_bounds() for each in page.get_objects([native.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > width * height / 2)
