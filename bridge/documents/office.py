"""Telling Office files apart. Only the child process imports this."""

import io
import zipfile
from importlib import import_module

from bridge.core.errors import BridgeError
from bridge.documents.kinds import (
    DOCX,
    MAX_MEMBERS,
    MAX_UNPACKED_BYTES,
    PPTX,
    XLSX,
    Contents,
    too_large,
    unknown,
)

# By the folder that holds an archive's content: its type, and the module that reads it.
KINDS = {"word/": (DOCX, "word"), "xl/": (XLSX, "sheets"), "ppt/": (PPTX, "slides")}
INSTALL = "pip install 'mcp-agent-bridge[documents]'"


def read_office(raw: bytes) -> Contents:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = archive.infolist()
    # `zipfile` gives no more of a member than the size that is stated here.
    if len(members) > MAX_MEMBERS or sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
        raise too_large(
            f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_MEMBERS:,} parts"
        )
    names = [each.filename for each in members]
    for folder, (mime_type, module) in KINDS.items():
        if "[Content_Types].xml" in names and any(name.startswith(folder) for name in names):
            try:
                reader = import_module(f"bridge.documents.{module}")
            except ModuleNotFoundError:
                raise BridgeError(
                    "invalid_request",
                    f"is an Office file, and this bridge lacks the extra for those ({INSTALL}). "
                    "Send it as a PDF or as text",
                ) from None
            return Contents(mime_type, reader.read(io.BytesIO(raw)))
    raise unknown()
