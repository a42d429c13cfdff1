"""The files that an agent with `return_files` hands back."""

import base64
from pathlib import Path

from bridge.cli import UsageError
from bridge.cli.terminal import note
from bridge.core.messages import Json
from bridge.documents.saving import save
from bridge.inputs.files import safe_name


def save_files(result: Json, folder: Path | None) -> None:
    for file in result.get("files", ()):
        name = safe_name(file["name"])  # with --url, another machine chose it
        if folder is None:
            note(f"The agent returned {name}. Add --save FOLDER to keep such files.")
            continue
        try:
            note(f"Saved {save(name, base64.b64decode(file['data']), folder)}")
        except OSError as error:
            raise UsageError(f"cannot save {name} in {folder}: {error.strerror}") from None
