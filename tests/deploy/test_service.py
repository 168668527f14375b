"""The systemd unit, and the monitor and the server as long-running processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
from receivers import free_port, program, until
from support import ASD, RATE, ROOT, sound, write

pytestmark = pytest.mark.slow

UNIT = ROOT / "systemd" / "asd-monitor@.service"


@contextmanager
def started(command, **options):
    with open("errors", "w") as errors:
        process = subprocess.Popen(command, stderr=errors, start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def logged(pattern):
    return until(lambda: re.search(pattern, Path("errors").read_text()))[0]


def test_systemd_finds_no_fault_in_the_unit():
    instance = shutil.copy(UNIT, Path("asd-monitor@pump.service").absolute())
    checked = subprocess.run([program("systemd-analyze"), "verify", instance], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "asd-monitor" not in checked.stderr  # an unknown setting is only a warning


def test_the_units_command_outlasts_a_full_disk_for_its_lines_and_drains_on_sigterm(saved, receiver):
    script = re.search(r"^ExecStart=/bin/bash -fc '(.*)'$", UNIT.read_text(), re.MULTILINE)[1].replace("$$", "$")
    Path("raw").write_bytes(np.concatenate([sound(seed, "impacts") for seed in range(4)]).tobytes())
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DETECTOR": str(saved),
        "SOURCE": "-",
        "RECORDER": "tail -c +1 -f raw",  # it ends when the monitor does
        "OPTIONS": f"--rate {RATE} --format f32le --metrics 0 --timeout 600 --drain 120",
        "ASD_WEBHOOK": receiver.url,
    }
    receiver.answer = lambda _: 503
    with open("/dev/full", "w") as full, started(["/bin/bash", "-fc", script], env=environment, stdout=full) as monitor:
        url = logged(r"http://127.0.0.1:\d+/metrics")
        until(lambda: 'status="anomalous"} 4.0' in httpx.get(url).text)
        until(lambda: 'asd_delivery_failing{destination="webhook"} 1.0' in httpx.get(url).text)
        monitor.terminate()
        until(lambda: not is_answering(url))
        receiver.answer = lambda _: 200
        assert monitor.wait() == -signal.SIGTERM
    assert [own["change"] for own in receiver.changes()] == ["alarm raised"]
    assert Path("errors").read_text().count("standard output: No space left on device") == 1


def test_the_server_gives_its_metrics_on_their_own_port(saved):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with started([*ASD, "serve", saved, "--port", str(port), "--metrics", "0", "--workers", "2"]):
        until(lambda: is_answering(f"{url}/health"))
        httpx.post(f"{url}/score", files={"file": write("a.wav", sound(100)).read_bytes()}, timeout=120)
        assert 'status="normal"} 1.0' in httpx.get(logged(r"http://127.0.0.1:\d+/metrics")).text


def test_no_delivery_library_is_imported_unless_it_is_asked_for(saved):
    write("in/a.wav", sound(100))
    command = [sys.executable, "-X", "importtime", "-m", "asd", "monitor", saved, "in", "--once", "--settle", "0"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", run.stderr, re.MULTILINE))
    assert imported & {"soundfile", "paho", "prometheus_client", "httpx"} == {"soundfile"}


def is_answering(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False
