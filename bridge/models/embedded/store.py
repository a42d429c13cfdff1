"""Converted models on disk, among Hugging Face's assets. Each is there whole or not at all."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from filelock import FileLock, Timeout

from bridge.core.dependency import Stage
from bridge.core.errors import ModelError
from bridge.models.embedded.convert import SUPPORTED, check, convert

SMALL_FILES, WEIGHTS = ("config.json", "tokenizer.json"), "model.safetensors"

Report = Callable[[Stage], None]


def prepare(model_id: str, report: Report) -> Path:
    """The converted form of a Hugging Face repository, or of a folder given by its full path."""
    try:
        home = huggingface_hub.cached_assets_path("mcp-agent-bridge", "models", _name(model_id))
        ready = home / "ready"
        if not ready.exists():
            with _locked(home / "lock", report):
                if not ready.exists():
                    _make(model_id, ready, report)
    except OSError as error:
        raise ModelError(
            f"cannot prepare the model ({error}); it needs its files, and 2.5 GB in a writable "
            "folder, which HF_HOME chooses"
        ) from error
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"cannot convert the model ({error!r}): {SUPPORTED}") from error
    return ready


def _name(model_id: str) -> str:
    identity = model_id
    if Path(model_id).is_absolute():  # new weights in the same folder are another model
        identity += str(Path(model_id, WEIGHTS).stat().st_mtime_ns)
    return f"{Path(model_id).name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


@contextmanager
def _locked(path: Path, report: Report) -> Iterator[None]:
    """The system frees this lock when its holder dies."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report("waiting")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _make(model_id: str, ready: Path, report: Report) -> None:
    download, partial = ready.with_name("download"), ready.with_name("partial")
    if Path(model_id).is_absolute():
        source = Path(model_id)
        check(source)
    else:
        report("downloading")
        source = _download(model_id, download)
    report("converting")
    shutil.rmtree(partial, ignore_errors=True)
    convert(source, partial)
    partial.rename(ready)
    shutil.rmtree(download, ignore_errors=True)


def _download(repository: str, folder: Path) -> Path:
    for remnant in folder.rglob("*.incomplete"):
        remnant.unlink()
    for name in SMALL_FILES:
        _fetch(repository, name, folder)
    check(folder)
    _fetch(repository, WEIGHTS, folder)
    return folder


def _fetch(repository: str, name: str, folder: Path) -> None:
    """Draws a progress bar where stderr is a terminal. A file that is there is kept."""
    try:
        huggingface_hub.hf_hub_download(repository, name, local_dir=folder)
    except Exception as error:  # from the hub's client, its transports or the disk
        cause = str(error).strip().partition("\n")[0][:160]
        raise ModelError(
            f"cannot download {name} of {repository} from Hugging Face; check the model's name, "
            f"the network and the disk, or use another model ({type(error).__name__}: {cause})"
        ) from error
