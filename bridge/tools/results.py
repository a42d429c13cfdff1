"""What a tool gave, in a form that any model takes: text, images and documents."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from bridge.core.errors import BridgeError
from bridge.core.messages import PDF, Media
from bridge.core.text import to_text
from bridge.core.tool import ToolOutput
from bridge.documents.kinds import DOCX, PPTX, XLSX, unknown
from bridge.documents.reader import is_document, parse
from bridge.inputs.files import SentFile, decode_file, read_bytes, unread_file
from bridge.inputs.images import read_image

EMPTY = "(The tool returned nothing.)"


async def from_bytes(data: bytes) -> ToolOutput:
    """Without a name, text is an answer and no file."""
    if not is_document(data) and (text := _text_in(data)) is not None:
        return joined([text])
    parts = await from_file(SentFile(data=data))
    if isinstance(file := parts[-1], Media) and not (
        file.for_model or file.text or is_document(data)
    ):
        parts = [f"[{len(data):,} bytes that are neither UTF-8 text nor a usable image.]", file]
    return joined(parts)


async def from_file(sent: SentFile, heading: str = "") -> list[str | Media]:
    """What the model is told, and the file. One that no model can read may yet be returned."""
    raw = sent.data or b""
    try:
        raw = raw if isinstance(raw, bytes) else await asyncio.to_thread(decode_file, raw)
        file, doubt = await read_bytes(sent, raw, parse)
        guessed = doubt or (file.text and b"\0" in raw[:2])
        if guessed and not sent.mime_type.startswith("text/") and "." not in sent.name:
            raise unknown()  # any few bytes are text in some encoding
    except BridgeError as error:
        kind, why = sent.mime_type or "of unknown type", error.message.partition(". ")[0]
        kept = [unread_file(sent, raw)] if isinstance(raw, bytes) else []
        return [heading, f"[Binary content ({kind}) was left out: it {why}.]", *kept]
    if file.is_image:
        return [file]
    if file.mime_type in (PDF, DOCX, XLSX, PPTX):
        return [heading, file]
    return [heading, file.text, doubt and f"[It {doubt}.]", file._replace(for_model=False)]


def _text_in(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        # Many binary formats begin with a zero, and would pass for UTF-16 without its mark.
        return None if b"\0" in data[:2] else to_text(data)
    return None


def joined(parts: Sequence[str | Media], *, is_error: bool = False) -> ToolOutput:
    media = tuple(part for part in parts if isinstance(part, Media))
    text = "\n".join(part for part in parts if isinstance(part, str) and part)
    if not text.strip():
        kind = "image" if all(each.is_image for each in media) else "file"
        text = f"(The tool returned {len(media)} {kind}(s).)" if media else EMPTY
    return ToolOutput(text, is_error, media)


async def image_or_note(data: str) -> Media | str:
    try:
        return await read_image(data)
    except BridgeError as error:
        return f"[An image was left out: {error.message}]"
