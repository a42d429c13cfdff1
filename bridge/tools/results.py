"""What a tool gave, in a form that any model takes: text and images."""

import base64
from collections.abc import Sequence
from contextlib import suppress

from bridge.core.errors import BridgeError
from bridge.core.messages import Media
from bridge.core.text import to_text
from bridge.core.tool import ToolOutput
from bridge.inputs.images import read_image

EMPTY = "(The tool returned nothing.)"


async def from_bytes(data: bytes) -> ToolOutput:
    if (text := text_in(data)) is not None:
        return joined([text])
    image = await image_or_note(base64.b64encode(data).decode())
    binary = f"[{len(data):,} bytes that are neither UTF-8 text nor a usable image.]"
    return joined([image if isinstance(image, Media) else binary])


def text_in(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        # Many binary formats begin with a zero, and would pass for UTF-16 without its mark.
        return None if b"\0" in data[:2] else to_text(data)
    return None


def joined(parts: Sequence[str | Media], *, is_error: bool = False) -> ToolOutput:
    images = tuple(part for part in parts if isinstance(part, Media))
    text = "\n".join(part for part in parts if isinstance(part, str) and part)
    if not text.strip():
        text = f"(The tool returned {len(images)} image(s).)" if images else EMPTY
    return ToolOutput(text, is_error, images)


async def image_or_note(data: str) -> Media | str:
    try:
        return await read_image(data)
    except BridgeError as error:
        return f"[An image was left out: {error.message}]"
