"""The small install in a fresh environment: its size, the monitor's memory, and the time to a first verdict.

python benchmarks/small_box.py [DATA]

The default detector is trained on DATA, or on 174 synthetic clips of 10 s. This environment is the full install.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import soundfile
from common import UNTUNED, record, write_clips

import asd
from asd.synthetic import Machine

RUNTIME = Path(__file__).parents[1] / "runtime"
RATE, STARTS, MINUTES = 48_000, 9, 30


def megabytes_on_disk(folder):
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def first_verdict(command, folder):
    """The seconds from starting a monitor to its first line, and the CPU's seconds until then."""
    start, arguments = time.perf_counter(), [*command, folder, "--settle", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=UNTUNED) as monitor:
        assert "score" in json.loads(monitor.stdout.readline())
        figures = time.perf_counter() - start, sum(psutil.Process(monitor.pid).cpu_times()[:2])
        monitor.terminate()
    return figures


def monitor_megabytes(command, minute, folder):
    """The peak memory on a stream, with a history, a webhook that is down, and the alarms' audio kept."""
    options = ["--rate", str(RATE), "--format", "f32le", "--once", "--history", folder / "history.sqlite"]
    options += ["--alarm-audio", folder / "alarms", "--drain", "0", "--webhook"]
    folder.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with socket.socket() as receiver:
        receiver.bind(("127.0.0.1", 0))  # it does not listen
        options.append(f"http://127.0.0.1:{receiver.getsockname()[1]}/")
        with subprocess.Popen([*command, "-", *options], **pipes, env=UNTUNED) as monitor:
            for _ in range(MINUTES):
                monitor.stdin.write(minute.tobytes())
            status = Path(f"/proc/{monitor.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def main(work, data=None):
    if data is None:
        write_clips(data := work / "pump", 174)
    asd.train(data, work / "detector")
    subprocess.run([sys.executable, "-m", "asd", "export", work / "detector", "--out", work / "m.onnx"], check=True)
    venv.create(work / "box", with_pip=True)
    subprocess.run([work / "box/bin/pip", "install", "--quiet", RUNTIME], check=True)

    minute = Machine("impulsive").record(np.random.default_rng(0), 60, RATE).astype(np.float32)
    (work / "incoming").mkdir()
    soundfile.write(work / "incoming/clip.wav", minute[: 10 * RATE], RATE)
    commands = {
        "small": [work / "box/bin/asd", "monitor", work / "m.onnx"],
        "full": [sys.executable, "-m", "asd", "monitor", work / "detector"],
    }
    starts = [{name: first_verdict(own, work / "incoming") for name, own in commands.items()} for _ in range(STARTS)]
    figures = {
        name: {
            "install MB": megabytes_on_disk(work / "box" if name == "small" else Path(sys.prefix)),
            "monitor MB": monitor_megabytes(command, minute, work / name),
            "first verdict s": median(start[name][0] for start in starts),
            "first verdict CPU s": median(start[name][1] for start in starts),
        }
        for name, command in commands.items()
    }
    record("small box", figures)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:2])
