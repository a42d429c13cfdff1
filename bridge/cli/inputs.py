"""What a person hands to an agent beside their words: piped text, images and files."""

import base64
import os
import select
import stat
import sys
from pathlib import Path

from bridge.cli import UsageError
from bridge.cli.terminal import note
from bridge.config.values import resolve
from bridge.core.messages import Json
from bridge.core.text import to_text
from bridge.documents.kinds import MAX_FILE_BYTES
from bridge.inputs.images import MAX_IMAGE_BYTES

MAX_STDIN_BYTES = 16 * 2**20
PATIENCE_SECONDS = 3.0


def image_argument(path: Path) -> Json:
    data = _read(path, "image", MAX_IMAGE_BYTES, "Scale it down")
    return {"data": base64.b64encode(data).decode()}


def file_argument(path: Path) -> Json:
    data = _read(path, "file", MAX_FILE_BYTES, "Send a part of it")
    content = {"data": base64.b64encode(data).decode()} if data else {"text": ""}
    return {"name": path.name, **content}


def _read(path: Path, what: str, most: int, if_larger: str) -> bytes:
    try:
        with resolve(path, Path()).open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > most:
        raise UsageError(f"{path} is larger than {most >> 20} MiB. {if_larger}")
    return data


def read_stdin(*, expected: bool) -> str:
    """Unless it is `expected`, only a stdin that looks like input is read."""
    if sys.stdin is None or not (expected or _offers_input()):
        return ""
    if not (expected or _readable(PATIENCE_SECONDS)):
        # A slow command and a pipe that nobody will write to look the same.
        note("Waiting for the text on stdin. If there is none, add </dev/null")
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError(f"stdin holds more than {MAX_STDIN_BYTES >> 20} MiB. Send less")
    return _decoded(data).rstrip()


def _offers_input() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode
    # Node.js and service managers hand down a socket, whether they mean to write to it or not.
    return stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or (stat.S_ISSOCK(mode) and _readable(0))


def _readable(seconds: float) -> bool:
    return sys.platform == "win32" or bool(select.select([sys.stdin], [], [], seconds)[0])


def _decoded(data: bytes) -> str:
    text = to_text(data, errors="replace")
    if "\0" in text:
        raise UsageError(
            "stdin is not text. Give an image with --image FILE, or a document with --file FILE"
        )
    if "\N{REPLACEMENT CHARACTER}" in text:
        note("warning: stdin is not all UTF-8, so some characters were replaced")
    return text
