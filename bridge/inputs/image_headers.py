"""Tell from its two ends that an image can go to a provider as it is, without decoding it.

Whatever is in doubt here (cut off, rotated, animated, CMYK, followed by other data) is left for
Pillow to convert or refuse. Pillow opens lazily, but cannot tell that a file is whole without
decoding it, and most processes never need to import it.
"""

import struct
from typing import NamedTuple

MAX_JPEG_SEGMENTS = 1000
_BASELINE, _PROGRESSIVE, _SCAN, _EXIF = 0xC0, 0xC2, 0xDA, 0xE1
_ORIENTATION = 0x0112


class Header(NamedTuple):
    mime_type: str
    width: int
    height: int
    ready: bool  # whole, upright, still, and of a kind that every provider decodes
    scalable: bool = False  # can be decoded at a fraction of its size, in little memory


def read_header(raw: bytes) -> Header | None:
    try:
        if raw.startswith(b"\xff\xd8"):
            return _jpeg(raw)
        if raw.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
            return _png(raw)
        if raw.startswith((b"GIF87a", b"GIF89a")):
            return _gif(raw)
        if raw.startswith(b"RIFF") and raw.startswith(b"WEBP", 8):
            return _webp(raw)
    except (struct.error, IndexError):
        pass
    return None


def _png(raw: bytes) -> Header:
    width, height = struct.unpack_from(">II", raw, 16)
    return Header("image/png", width, height, raw.endswith(b"IEND\xaeB`\x82"))


def _gif(raw: bytes) -> Header:
    width, height = struct.unpack_from("<HH", raw, 6)
    # OpenAI refuses animations. Each of their frames opens with a control block.
    still = raw.count(b"\x21\xf9\x04") <= 1
    return Header("image/gif", width, height, still and raw.endswith(b"\0;"))


def _webp(raw: bytes) -> Header | None:
    ready = struct.unpack_from("<I", raw, 4)[0] + 8 == len(raw)
    if raw.startswith(b"VP8 ", 12):
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", raw, 26))
    elif raw.startswith(b"VP8L", 12):
        (bits,) = struct.unpack_from("<I", raw, 21)
        width, height = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    elif raw.startswith(b"VP8X", 12):
        width, height = (int.from_bytes(raw[at : at + 3], "little") + 1 for at in (24, 27))
        ready = ready and not raw[20] & 0b1010  # the flags for EXIF and for animation
    else:
        return None
    return Header("image/webp", width, height, ready)


def _jpeg(raw: bytes) -> Header | None:
    at, upright, frame = 2, True, None
    for _ in range(MAX_JPEG_SEGMENTS):
        lead, marker, length = struct.unpack_from(">BBH", raw, at)
        if lead != 0xFF:
            break
        if marker == _EXIF and raw.startswith(b"Exif\0\0", at + 4):
            upright = upright and _is_upright(raw[at + 10 : at + 2 + length])
        elif _BASELINE <= marker <= _PROGRESSIVE and frame is None:
            frame = (marker, *struct.unpack_from(">BHHB", raw, at + 4))
        elif marker == _SCAN and frame:
            kind, bits, height, width, channels = frame
            ready = upright and bits == 8 and channels in (1, 3) and raw.endswith(b"\xff\xd9")
            one_scan = kind != _PROGRESSIVE and raw[at + 4] == channels
            return Header("image/jpeg", width, height, ready, one_scan)
        at += 2 + length
    return None


def _is_upright(exif: bytes) -> bool:
    """Phones store the sensor's pixels and a note to turn them, which models never see."""
    order = "<" if exif.startswith(b"II") else ">"
    entry = exif.find(struct.pack(f"{order}HHI", _ORIENTATION, 3, 1))  # tag, type, count
    return entry < 0 or struct.unpack_from(f"{order}H", exif, entry + 8)[0] <= 1
