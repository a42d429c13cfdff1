"""Where a caller's images come from: base64 in any API's wrapping, or a file under a root."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bridge.core.errors import BridgeError
from bridge.core.messages import Media
from bridge.inputs.images import MAX_IMAGE_BYTES, check_size, load_image, read_image
from bridge.inputs.values import JsonBudget, absent, decoded, invalid

MAX_IMAGES = 100  # in `images` and `history` together
MAX_PATH_CHARS = 4096

_DATA_KEYS = ("data", "image_url", "source", "url", "base64", "image")
# Without O_NONBLOCK, opening a FIFO waits for a writer.
_OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


def list_images(value: Any, name: str, marks: JsonBudget | None = None) -> list[Any]:
    """The images, still unread. One alone need not be in a list."""
    if isinstance(value, str) and value[:64].lstrip().startswith(("[", "{")):
        value = decoded(value, name, marks)
    if absent(value):
        return []
    return value if isinstance(value, list) else [value]


class MediaReader:
    """Reads images, and takes paths only under `roots`."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots

    async def read_all(self, sources: list[Any]) -> list[Media]:
        # One after another, so that a request with many leaves a thread to the other callers.
        images = []
        for index, source in enumerate(sources):
            try:
                images.append(await self.read(source))
            except BridgeError as error:
                raise BridgeError(error.code, f"images[{index}]: {error.message}") from None
        return images

    async def read(self, source: Any) -> Media:
        data = _unwrap(_unwrap(source))
        if isinstance(data, bytes):  # from Python
            return await load_image(lambda: data)
        if isinstance(data, str) and not absent(data):
            return await read_image(data)
        path = source.get("path") if isinstance(source, dict) else None
        if not isinstance(path, str) or absent(path):
            raise invalid('the image has no data. Send {"data": base64 or a data URL}')
        if not self._roots:
            raise invalid(
                "this bridge reads no image from a path. Send the file's bytes as base64 in "
                "`data`, or list its folder in server.image_roots and serve with --stdio"
            )
        return await load_image(lambda: _read_file(path, self._roots))


def _unwrap(source: Any) -> Any:
    if not isinstance(source, dict):
        return source
    return next((source[key] for key in _DATA_KEYS if not absent(source.get(key))), None)


def _read_file(name: str, roots: Sequence[Path]) -> bytes:
    path = _find(name, roots)
    try:
        descriptor = os.open(path, os.O_RDONLY | _OPEN_FLAGS)
        try:
            found = os.fstat(descriptor)
            # A folder on the way may have been swapped for a link since the path was checked.
            moved = path.resolve() != path or not os.path.samestat(found, path.stat())
            if moved or not stat.S_ISREG(found.st_mode):
                raise invalid("the path is not a regular file")
            check_size(found.st_size)
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                return file.read(MAX_IMAGE_BYTES + 1)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise invalid(f"the file cannot be read: {error.strerror}") from None


def _find(name: str, roots: Sequence[Path]) -> Path:
    """One error serves for all that is not there, so that it tells nothing of other folders."""
    real_roots = [root.resolve() for root in roots]
    for root in real_roots if len(name) <= MAX_PATH_CHARS else ():
        try:
            path = root / Path(name).expanduser()
            # On Windows, merely resolving \\host\share would connect to that host.
            if path.drive.lower() == root.drive.lower():
                path = path.resolve(strict=True)
                if any(path.is_relative_to(real) for real in real_roots):
                    return path
        except (OSError, ValueError, RuntimeError):
            continue
    raise invalid(f"there is no such file in server.image_roots ({', '.join(map(str, roots))})")
