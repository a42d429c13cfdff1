"""Text files, in Unicode or in a code page of Windows."""

import re

from bridge.core.text import to_text
from bridge.documents.kinds import MAX_TEXT_CHARS, Contents, too_much_text

# What Excel and Notepad save as "ANSI": in the West, and where the script is not Latin.
WESTERN = "cp1252"
OTHER_SCRIPTS = [
    "cp1251",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp874",
    "cp932",
    "cp936",
    "cp949",
    "cp950",
]
SNIFFED_BYTES = 8192
# Tabs, line and page breaks, bells, backspaces and colours are at home in text.
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19]")


def read_plain(raw: bytes) -> Contents | None:
    """None if it is not text. Slow for a large file; use a thread."""
    doubt = ""
    try:
        text = to_text(raw)
    except UnicodeDecodeError:
        if _is_binary(raw[:SNIFFED_BYTES].decode("latin-1")) or not (page := _code_page(raw)):
            return None
        text = raw.decode(page, "replace")
        doubt = f"is not Unicode, and was read as {page}. If letters are wrong, save it as UTF-8"
    # Many binary formats begin with a zero, and would pass for UTF-16 without its mark.
    if raw.startswith(b"\0") or _is_binary(text[:SNIFFED_BYTES]):
        return None
    if len(text) > MAX_TEXT_CHARS:
        raise too_much_text()
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    return Contents("text/plain", text, doubt=doubt)


def _is_binary(start: str) -> bool:
    """An export from a database may have a stray control character."""
    return len(_CONTROL.findall(start)) > len(start) / 50


def _code_page(raw: bytes) -> str | None:
    # Accents stand alone or in pairs, and detection takes French or Danish for Czech.
    runs = [*map(len, re.findall(rb"[\x80-\xff]+", raw[: 2**20]))]
    if sum(run for run in runs if run > 2) <= sum(runs) / 2:
        return WESTERN
    from charset_normalizer import from_bytes  # few files need it

    best = from_bytes(raw, cp_isolation=OTHER_SCRIPTS, preemptive_behaviour=False).best()
    return best.encoding if best else None
