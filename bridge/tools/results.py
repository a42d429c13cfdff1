"""What a tool gave, in a form that any model takes: text and images."""

import base64
from collections.abc import Sequence

from bridge.core.errors import BridgeError
from bridge.core.messages import Image
from bridge.core.tool import ToolOutput
from bridge.inputs.images import read_image

EMPTY = "(The tool returned nothing.)"


async def from_bytes(data: bytes) -> ToolOutput:
    try:
        return joined([data.decode("utf-8-sig")])
    except UnicodeDecodeError:
        image = await image_or_note(base64.b64encode(data).decode())
    binary = f"[{len(data):,} bytes that are neither UTF-8 text nor a usable image.]"
    return joined([image if isinstance(image, Image) else binary])


def joined(parts: Sequence[str | Image], *, is_error: bool = False) -> ToolOutput:
    images = tuple(part for part in parts if isinstance(part, Image))
    text = "\n".join(part for part in parts if isinstance(part, str) and part)
    if not text.strip():
        text = f"(The tool returned {len(images)} image(s).)" if images else EMPTY
    return ToolOutput(text, is_error, images)


async def image_or_note(data: str) -> Image | str:
    try:
        return await read_image(data)
    except BridgeError as error:
        return f"[An image was left out: {error.message}]"
