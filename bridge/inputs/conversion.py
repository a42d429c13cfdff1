"""Decode an image and write it anew: upright, within limits, as PNG or JPEG. Slow; use a thread."""

import io
import math

from PIL import Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from bridge.core.errors import BridgeError
from bridge.inputs.image_headers import Header

MAX_PIXELS = 64_000_000
MAX_SCALABLE_PIXELS = 256_000_000  # a 200-megapixel phone camera
KEPT_PIXELS = 8_000_000  # more than any provider shows its model
# Named, because some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def convert(raw: bytes, header: Header | None, max_side: int, max_bytes: int) -> tuple[bytes, str]:
    """The new file and its MIME type."""
    try:
        with _open(raw, header) as source:
            photo = source.format in ("JPEG", "MPO", "AVIF")
            image = _decode(source, max_side)
    except BridgeError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_many_pixels(MAX_PIXELS) from None
    except Exception as error:  # Pillow's readers raise many kinds on a damaged file
        raise _unreadable(raw, isinstance(error, UnidentifiedImageError) and not header) from None
    if not photo and len(png := _encode(image, "PNG", compress_level=3)) <= max_bytes:
        return png, "image/png"
    image = _on_white(image)
    while len(jpeg := _encode(image, "JPEG", quality=85)) > max_bytes:
        image = image.reduce(2)
    return jpeg, "image/jpeg"


def _open(raw: bytes, header: Header | None) -> Image.Image:
    """Reads the size, and no pixel yet."""
    limit = MAX_SCALABLE_PIXELS if header and header.scalable else MAX_PIXELS
    if header and header.width * header.height > limit:
        raise _too_many_pixels(limit)
    image: Image.Image
    if header and header.scalable:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(raw))  # `open` has a lower limit
    else:
        image = Image.open(io.BytesIO(raw), formats=FORMATS)
    if image.width * image.height > limit:
        raise _too_many_pixels(limit)
    return image


def _decode(image: Image.Image, max_side: int) -> Image.Image:
    width, height = image.size
    scale = min(1, max_side / max(width, height), math.sqrt(KEPT_PIXELS / (width * height)))
    size = max(1, int(width * scale)), max(1, int(height * scale))
    image.draft(None, size)
    ImageOps.exif_transpose(image, in_place=True)
    if (image.width > image.height) != (size[0] > size[1]):
        size = size[1], size[0]
    if image.mode.startswith("I;16"):
        # Converted as they are, all but the darkest 16-bit greys would turn white.
        image = image.convert("I").point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    image = image.resize(size, reducing_gap=2)
    image.info.clear()  # a colour profile or a comment may be of any size
    return image


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    page = Image.new("RGB", image.size, "white")
    page.paste(image, mask=image)
    return page


def _encode(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _too_many_pixels(limit: int) -> BridgeError:
    return BridgeError(
        "too_large", f"the image has more than {limit // 10**6} megapixels. Scale it down"
    )


def _unreadable(raw: bytes, unknown: bool) -> BridgeError:
    if raw.startswith((b"ftyphei", b"ftypmif1"), 4):
        problem = "the image is HEIC, which cannot be read. Export it as JPEG"
    elif unknown:
        problem = (
            "the data is not a whole JPEG, PNG, GIF, WebP, BMP, TIFF or AVIF image. "
            "Send the bytes of such a file, as base64"
        )
    else:
        problem = "the image is cut off or damaged. Send the whole file"
    return BridgeError("invalid_request", problem)
