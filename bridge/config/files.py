"""Text files, as editors on any system save them."""

from pathlib import Path

from bridge.core.text import to_text

MAX_FILE_BYTES = 4 * 2**20


class Unreadable(Exception):
    """The text names the cause and the fix."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def read_file(path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines end in LF alone."""
    data = _read_bytes(path)
    try:
        text = to_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable("is not UTF-8 text. Save it as UTF-8", line) from None
    # Ctrl-Z is how some Windows programs mark the end of a file.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise Unreadable("is a folder. Give the path of a file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise Unreadable("does not exist. Check the path") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise Unreadable("is not a path that this system allows") from None
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return data
