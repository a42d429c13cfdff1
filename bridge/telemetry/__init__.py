"""Logs, metrics, traces and spans. They listen to a run's events, and nothing comes back."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from bridge.config import Settings
from bridge.core.events import Event, TextDelta
from bridge.core.run import Listener, Run
from bridge.telemetry.describe import describe
from bridge.telemetry.logs import configure_logging, flush_logs
from bridge.telemetry.metrics import CONTENT_TYPE, Metrics, forget_worker
from bridge.telemetry.traces import Traces
from bridge.telemetry.turn_log import TurnLog

__all__ = ["CONTENT_TYPE", "Metrics", "Telemetry", "configure_logging", "describe", "forget_worker"]

if TYPE_CHECKING:
    from bridge.telemetry.spans import Spans

log = logging.getLogger(__name__)


class Telemetry:
    def __init__(self, settings: Settings) -> None:
        self.metrics = Metrics()
        # The same after a reload, so that a running turn is counted out where it was counted in.
        self.listeners: tuple[Listener, ...] = (self._listen,)
        self._spans = _start_spans(settings.name)
        self._traces: Traces | None = None
        self._sinks: list[Listener] = []
        self._reported: set[tuple[type, type]] = set()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Follow a reload. The logs' level and format are for `configure_logging`."""
        content, context = settings.logging.content, settings.logging.context
        self.metrics.expect(name for name, agent in settings.agents.items() if agent.expose)
        self._sinks = [self.metrics.listen, TurnLog(content, context).listen]
        if folder := settings.traces.dir:
            self._traces = self._traces or Traces(folder)
            self._traces.folder, self._traces.content = folder, content
            self._traces.context = context
            self._sinks.append(self._traces.listen)
        if self._spans:
            self._spans.content = content
            self._sinks.insert(0, self._spans.listen)  # first, since it may begin the trace

    def close(self) -> None:
        """Write out what is waiting. Blocks, for some seconds if a collector or a disk stalls."""
        if self._traces:
            self._traces.close()
        if self._spans:
            self._spans.close()
        flush_logs()

    def _listen(self, run: Run, event: Event) -> None:
        if type(event) is TextDelta:
            return
        for sink in self._sinks:
            try:
                sink(run, event)
            except Exception as error:
                if (fault := (type(event), type(error))) not in self._reported:
                    self._reported.add(fault)
                    log.exception("telemetry missed a %s event; turns go on", event.type)


def _start_spans(service: str) -> Spans | None:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if not exporter and not any(map(os.environ.get, endpoints)):
        return None
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol == "grpc" or (exporter and "otlp" not in exporter):
        log.warning(
            "no spans are sent: the bridge exports OTLP over HTTP only. Set OTEL_TRACES_EXPORTER="
            "otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, with the collector's HTTP port"
        )
        return None
    try:
        from bridge.telemetry.spans import Spans
    except ImportError:
        log.warning('no spans are sent: install the extra, with pip install ".[otel]"')
        return None
    try:
        return Spans(service)
    except ValueError as error:
        log.warning("no spans are sent: an OTEL_ variable is wrong: %s", str(error))
        return None
