"""The files through which workers share their metrics, safe on a disk that is full."""

import functools
import logging
from collections.abc import Iterable
from pathlib import Path

from prometheus_client import ProcessCollector, values
from prometheus_client.metrics_core import Metric
from prometheus_client.mmap_dict import MmapedDict

FIRST_BYTES = 2**16  # the library's size for a new file, which it doubles as needed
OVERHEAD_BYTES = 28  # at most, beside a series' key

log = logging.getLogger(__name__)


def use_series_files() -> None:
    """For a worker, before its first metric. The library has no setting for this."""
    values.MmapedDict = SeriesFile  # type: ignore[attr-defined, assignment]


class SeriesFile:
    """The library maps a sparse file, where a write that finds no room is a SIGBUS.

    This one writes the room first. A series that gets none is still counted in memory, and is
    entered, with its whole count, at its first change after there is room again.
    """

    def __init__(self, filename: str) -> None:
        self._path = Path(filename)
        self._file: MmapedDict | None = None
        self._keys: set[str] = set()
        self._used = OVERHEAD_BYTES
        self._reported = False

    def read_value(self, key: str) -> tuple[float, float]:
        file = self._with_room(key)
        return file.read_value(key) if file else (0.0, 0.0)  # type: ignore[no-untyped-call]

    def write_value(self, key: str, value: float, timestamp: float) -> None:
        if file := self._with_room(key):
            file.write_value(key, value, timestamp)  # type: ignore[no-untyped-call]

    def _with_room(self, key: str) -> MmapedDict | None:
        if key not in self._keys:
            try:
                self._file = self._file or self._open()
                self._reserve(self._used + len(key) + OVERHEAD_BYTES)
            except OSError as error:
                if not self._reported:
                    self._reported = True
                    folder, fix = self._path.parent, "Make room there, or set TMPDIR"
                    log.warning("/metrics lacks series: %s: %s. %s", folder, error.strerror, fix)
                return None
            self._note(key)
        return self._file

    def _open(self) -> MmapedDict:
        self._reserve(FIRST_BYTES)
        file = MmapedDict(str(self._path))  # type: ignore[no-untyped-call]
        # A dead worker may have had this process's id.
        for key, _, _ in file.read_all_values():  # type: ignore[no-untyped-call]
            self._note(key)
        return file

    def _note(self, key: str) -> None:
        self._keys.add(key)
        self._used += len(key) + OVERHEAD_BYTES  # keys are ASCII

    def _reserve(self, needed: int) -> None:
        size = FIRST_BYTES
        while size < needed:
            size *= 2
        with self._path.open("ab") as file:
            file.write(bytes(max(0, size - file.tell())))


def worker_processes(shared: Path) -> Iterable[Metric]:
    """Memory, CPU and open files of each living worker, which is known by its gauges' file."""
    merged: dict[str, Metric] = {}
    for path in shared.glob("gauge_livemax_*.db"):
        pid = path.stem.rpartition("_")[2]
        for metric in ProcessCollector(pid=functools.partial(str, pid), registry=None).collect():
            samples = [sample._replace(labels={"pid": pid}) for sample in metric.samples]
            metric.samples = []
            merged.setdefault(metric.name, metric).samples += samples
    return merged.values()
