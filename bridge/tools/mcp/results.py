"""An MCP server's result, as text and images."""

import base64
from contextlib import suppress

import mcp.types as mcp

from bridge.core.messages import Media
from bridge.core.tool import ToolOutput
from bridge.tools.mcp.structured import structured_text
from bridge.tools.results import image_or_note, joined, text_in

MAX_IMAGES = 10


async def from_mcp(result: mcp.CallToolResult) -> ToolOutput:
    parts: list[str | Media] = []
    images = 0
    for block in result.content:
        if (data := _image_data(block)) is None:
            parts.append(_text(block))
        elif (images := images + 1) <= MAX_IMAGES:
            parts.append(await image_or_note(data))
    if images > MAX_IMAGES:
        parts.append(f"[Only the first {MAX_IMAGES} of {images} images are shown.]")
    parts.append(structured_text(result))
    return joined(parts, is_error=result.is_error)


def _image_data(block: mcp.ContentBlock) -> str | None:
    match block:
        case mcp.ImageContent(data=data):
            return data
        case mcp.EmbeddedResource(resource=mcp.BlobResourceContents(blob=blob, mime_type=kind)):
            return blob if (kind or "").startswith("image/") else None
    return None


def _text(block: mcp.ContentBlock) -> str:
    match block:
        case mcp.TextContent():
            return block.text
        case mcp.ResourceLink():
            return f"[Link to {block.name}: {block.uri}] {block.description or ''}".strip()
        case mcp.EmbeddedResource(resource=mcp.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case mcp.EmbeddedResource(resource=mcp.BlobResourceContents() as binary):
            return f"[{binary.uri}]\n{_blob_text(binary)}"
    return f"[Content of type {block.type} was left out.]"


def _blob_text(resource: mcp.BlobResourceContents) -> str:
    with suppress(ValueError):
        if (text := text_in(base64.b64decode(resource.blob))) is not None:
            return text
    return f"[Binary content ({resource.mime_type or 'of unknown type'}) was left out.]"
