"""Prometheus metrics of the monitor and the server."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asd.data import Unit
from asd.deploy.alarms import FEED, AlarmState
from asd.detector.verdict import STATUSES
from asd.errors import AsdError
from asd.files import legible

if TYPE_CHECKING:
    from asd.deploy.delivery.courier import Courier
    from asd.deploy.journal import Journal

log = logging.getLogger(__name__)


class Metrics:
    """The figures that the monitor and the server share. No label holds a file's name or anything a client sent.

    Args:
        units: The sections. Their counters start at 0, so that Prometheus sees the first verdict as an increase.
    """

    def __init__(self, units: Iterable[Unit]) -> None:
        disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = Unit._fields
        self._verdicts = Counter("asd_verdicts", "Windows or uploads scored.", [*labels, "status"], registry=registry)
        self._score = Gauge("asd_score", "The latest score.", labels, registry=registry)
        self._threshold = Gauge("asd_threshold", "The latest score's threshold.", labels, registry=registry)
        self._time = Gauge("asd_verdict_timestamp_seconds", "When the latest was scored.", labels, registry=registry)
        for unit in units:
            for status in STATUSES:
                self._verdicts.labels(*_labels(unit), status)

    def count(self, verdict: Mapping[str, Any]) -> None:
        """Take in a verdict.

        Args:
            verdict: Its `machine`, `section` and `status`, and its `score` and `threshold` if it has them.
        """
        labels = _labels(Unit(verdict["machine"], verdict["section"]))
        self._verdicts.labels(*labels, verdict["status"]).inc()
        self._score.labels(*labels).set(verdict.get("score", math.nan))
        self._threshold.labels(*labels).set(verdict.get("threshold", math.nan))
        self._time.labels(*labels).set_to_current_time()

    @contextmanager
    def exposed(self, host: str, port: int) -> Iterator[int]:
        """Serve the figures over HTTP during a block.

        Args:
            host: The address to listen on.
            port: The TCP port, or 0 for any free one.

        Yields:
            The port.
        """
        try:
            server, _ = start_http_server(port, host, self.registry)
        except (OSError, UnicodeError) as error:
            raise AsdError(f"{host}:{port}: cannot serve metrics there: {getattr(error, 'strerror', error)}") from None
        log.info("Metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, server.server_port)
        try:
            yield server.server_port
        finally:
            server.shutdown()
            server.server_close()


class ServerMetrics(Metrics):
    """Adds the number and the duration of requests.

    Args:
        units: The sections.
    """

    def __init__(self, units: Iterable[Unit]) -> None:
        super().__init__(units)
        self.requests = Counter("asd_requests", "Uploads, by the answer's status.", ["code"], registry=self.registry)
        self.seconds = Histogram("asd_request_duration_seconds", "From request to answer.", registry=self.registry)
        self.running = Gauge("asd_requests_in_progress", "Uploads that have no answer yet.", registry=self.registry)


class MonitorMetrics(Metrics, Collector):
    """Adds the alarms and the outbox. They are read from the journal, so they are right at once after a restart.

    Args:
        units: The sections.
        journal: The monitor's journal.
        couriers: The threads that deliver its messages.
    """

    def __init__(self, units: Sequence[Unit], journal: "Journal", couriers: Sequence["Courier"] = ()) -> None:
        super().__init__(units)
        self._units, self._journal, self._couriers = units, journal, couriers
        self._errors = Counter("asd_errors", "Files or blocks that could not be scored.", registry=self.registry)
        self.registry.register(self)

    def observe(self, event: Mapping[str, Any]) -> None:
        """Take in one of the monitor's lines.

        Args:
            event: The line.
        """
        if event["status"] == "error":
            self._errors.inc()
        elif event["status"] != "no data":
            self.count(event)

    def collect(self) -> Iterator[Metric]:
        """Read the present state for a scrape.

        Yields:
            Each metric.
        """
        journal, states, quiet = self._journal, self._journal.states(), AlarmState()
        alarm = GaugeMetricFamily("asd_alarm", "1 while the alarm is raised.", labels=Unit._fields)
        stopped = GaugeMetricFamily("asd_machine_stopped", "1 while the machine is stopped.", labels=Unit._fields)
        for unit in self._units:
            alarm.add_metric(_labels(unit), states.get(unit, quiet).alarm)
            stopped.add_metric(_labels(unit), states.get(unit, quiet).stopped)
        labels = ["destination"]
        waiting = GaugeMetricFamily("asd_messages_waiting", "Messages in the outbox.", labels=labels)
        dropped = CounterMetricFamily("asd_messages_dropped", "Messages that were given up.", labels=labels)
        failing = GaugeMetricFamily("asd_delivery_failing", "1 while the latest attempt has failed.", labels=labels)
        for courier in self._couriers:
            kind = courier.destination.kind
            waiting.add_metric([kind], len(journal.waiting(kind)))
            dropped.add_metric([kind], journal.dropped[kind])
            failing.add_metric([kind], bool(courier.trouble.cause))
        yield from (alarm, stopped, waiting, dropped, failing)
        yield GaugeMetricFamily("asd_no_data", "1 while no audio arrives.", states.get(FEED, quiet).alarm)
        yield GaugeMetricFamily("asd_unreadable_files", "1 while files keep failing.", states.get(None, quiet).alarm)
        yield GaugeMetricFamily("asd_history_failing", "1 while it cannot be written.", bool(journal.trouble.cause))


def _labels(unit: Unit) -> list[str]:
    return [legible(name) for name in unit]
