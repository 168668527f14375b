import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from receivers import program
from support import RATE, running, sound, write

from asd.cli import parser
from asd.data import Unit
from asd.deploy.addresses import Endpoint
from asd.deploy.alarms import AlarmRule
from asd.deploy.delivery.courier import Courier
from asd.deploy.delivery.webhook import Webhook
from asd.deploy.journal import Journal
from asd.deploy.messages import Mailing
from asd.deploy.metrics import MonitorMetrics, ServerMetrics
from asd.deploy.monitor import Monitor
from asd.deploy.server import create_app

ODD = Unit('Kühl"pumpe\\\n}', "\udcff")


def samples(text):
    """The values, by each sample's name and its labels' values."""
    families = text_string_to_metric_families(text)
    return {(own.name, *own.labels.values()): own.value for family in families for own in family.samples}


@pytest.fixture
def of_monitor(detector, receiver):
    monitor = Monitor(detector, rule=AlarmRule(1, 1), history=Path("h"), mailing=Mailing("box", ("webhook",)))
    idle = Courier(monitor.journal, Webhook(Endpoint.parse(receiver.url, "http")))
    metrics = MonitorMetrics([*detector.units, ODD], monitor.journal, [idle])
    for event in monitor.stream([sound(100), sound(101, "impacts"), sound(0) * float("nan"), None], RATE):
        metrics.observe(event)
    with metrics.exposed("127.0.0.1", 0) as port:
        return httpx.get(f"http://127.0.0.1:{port}/metrics").text


@pytest.fixture
def of_server(detector):
    metrics = ServerMetrics(detector.units)
    with running(create_app(detector, metrics=metrics)) as client:
        for content in write("a.wav", sound(101, "impacts")).read_bytes(), b"no audio":
            client.post("/score", files={"file": ("a.wav", content)})
        client.post("/score", headers={"host": "rebound.example"})
        client.get("/health")
    return generate_latest(metrics.registry).decode()


def test_the_monitors_metrics_follow_its_lines_and_outlast_a_restart(of_monitor, detector):
    lasting = {("asd_alarm", "pump", "00"): 1, ("asd_no_data",): 1, ("asd_machine_stopped", "pump", "00"): 0}
    counts = {("asd_verdicts_total", "pump", "00", status): 1 for status in ("normal", "anomalous")}
    counts |= {("asd_errors_total",): 1, ("asd_messages_waiting", "webhook"): 2, ("asd_alarm", ODD.machine, "?"): 0}
    found = samples(of_monitor)
    assert found.items() >= (lasting | counts).items()
    assert found["asd_score", "pump", "00"] == pytest.approx(
        detector.score(sound(101, "impacts"), RATE).score, abs=1e-4
    )
    restarted = MonitorMetrics(detector.units, Journal(Path("h")))
    assert samples(generate_latest(restarted.registry).decode()).items() >= lasting.items()


def test_the_servers_metrics_count_verdicts_and_refusals(of_server):
    expected = {("asd_requests_total", code): 1 for code in ("200", "422", "403")}
    expected |= {("asd_verdicts_total", "pump", "00", "anomalous"): 1, ("asd_request_duration_seconds_count",): 3}
    assert samples(of_server).items() >= (expected | {("asd_requests_in_progress",): 0}).items()


@pytest.mark.slow
def test_promtool_finds_no_fault(of_monitor, of_server):
    for text in of_monitor, of_server:
        checked = subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


@pytest.mark.parametrize("command", [["serve", "detector"], ["monitor", "detector", "-"]])
def test_metrics_are_off_unless_asked_for_and_then_on_loopback(command):
    parse = parser().parse_args
    assert parse(command).metrics is None
    assert parse([*command, "--metrics", "9100"]).metrics == ("127.0.0.1", 9100)
    assert parse([*command, "--metrics", "[::1]:9100"]).metrics == ("::1", 9100)


def test_a_port_that_is_taken_is_named(watch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}: cannot serve metrics there" in watch("--metrics", port, status=1).err
