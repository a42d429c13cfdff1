"""Every logger in the process, routed through one formatter to stderr."""

import contextlib
import functools
import logging
import os
import select
import stat
import sys
from collections.abc import Iterable, Iterator
from logging.handlers import BufferingHandler

from bridge.config import LoggingSettings
from bridge.telemetry.log_format import LineFormatter
from bridge.telemetry.spool import Spool

log = logging.getLogger(__name__)

_STDERR = 2
_SELF_CONFIGURED = ("fastmcp", "uvicorn", "uvicorn.error", "uvicorn.access")


@contextlib.contextmanager
def logs_held() -> Iterator[list[logging.LogRecord]]:
    """Gathers what is logged while the file that says how to log is still being read."""
    logger, holder = logging.getLogger("bridge"), BufferingHandler(sys.maxsize)
    logger.addHandler(holder)
    logger.propagate = False  # a user's module may set up logging, which would print them too
    try:
        yield holder.buffer
    finally:
        logger.propagate = True
        logger.removeHandler(holder)


def configure_logging(settings: LoggingSettings, held: Iterable[logging.LogRecord] = ()) -> None:
    """May be called again, after a reload."""
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    terminal = sys.stderr is not None and sys.stderr.isatty()
    as_json = settings.format == "json" or (settings.format == "auto" and not terminal)
    _handler.setFormatter(LineFormatter(as_json=as_json, content=settings.content))
    _handler.setLevel(level)
    root = logging.getLogger()
    root.addHandler(_handler)
    root.setLevel(max(level, logging.WARNING))
    logging.getLogger("bridge").setLevel(level)
    logging.getLogger("bridge.content").disabled = not settings.content
    logging.captureWarnings(True)
    # FastMCP gives itself handlers when it is imported, which may be before this or after.
    os.environ["FASTMCP_LOG_ENABLED"] = "false"
    for name in _SELF_CONFIGURED:
        logger = logging.getLogger(name)
        logger.handlers.clear()
        logger.propagate = True
        logger.setLevel(logging.NOTSET)
    for record in held:
        if record.levelno >= level:
            _handler.handle(record)


def flush_logs() -> None:
    _handler.flush()


class _StderrHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._spool: Spool | None = None

    def emit(self, record: logging.LogRecord) -> None:
        # Variables such as OPENAI_LOG lower a library's level, and then it logs whole requests.
        if record.levelno < logging.WARNING and record.name.partition(".")[0] != "bridge":
            return
        try:
            line = self.format(record) + "\n"
        except Exception:  # logging's own report of this would print the record's arguments
            line = self.format(logging.makeLogRecord(_unprintable(record))) + "\n"
        if sys.stderr is sys.__stderr__ and _is_pipe():
            # A reader that stops reading must not stop the event loop.
            self._spool = self._spool or Spool(_write_pipe, "logs")
            self._spool.put(line.encode())
            return
        with contextlib.suppress(OSError, ValueError, AttributeError):  # full, closed or absent
            sys.stderr.write(line)
            sys.stderr.flush()

    def flush(self) -> None:
        if self._spool:
            self._spool.flush()


def _unprintable(record: logging.LogRecord) -> dict[str, object]:
    return {"name": record.name, "levelname": record.levelname, "msg": "unprintable record"}


@functools.cache
def _is_pipe() -> bool:
    try:
        mode = os.fstat(_STDERR).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _write_pipe(lines: bytes, dropped: int) -> None:
    # Line by line: workers share the pipe, and only a short write is sure to stay in one piece.
    with contextlib.suppress(OSError):
        for line in lines.splitlines(keepends=True):
            while line:
                line = line[_write_some(line) :]
    if dropped:
        log.warning("%d log lines were dropped: stderr is read too slowly", dropped)


def _write_some(data: bytes) -> int:
    try:
        return os.write(_STDERR, data)
    except BlockingIOError:  # a Node.js parent or child leaves the pipe non-blocking
        select.select([], [_STDERR], [])
        return 0


_handler = _StderrHandler()
