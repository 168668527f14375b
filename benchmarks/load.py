"""The server under load, `asd inspect` at scale, and files past the limits.

python benchmarks/load.py [server] [inspect] [limits]
"""

import random
import socket
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
from common import process, record, write_clips

import asd
from asd.synthetic import Size, generate

ASD = [sys.executable, "-m", "asd"]


def server(work):
    """1,000 requests from 16 loopback clients, a tenth of them bad."""
    data = generate(work / "data", Size(30, 9, 1, 4), machines=["tonal"])
    detector = asd.train(data, work / "detector")
    cases = [(path.read_bytes(), vars(detector.score(path))) for path in sorted(data.glob("*/test/*"))]
    cases += [(b"no audio", None), (cases[0][0][:9999], None)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([*ASD, "serve", work / "detector", "--port", str(port)], **quiet)
    transport = httpx.HTTPTransport(retries=7)  # until the server is up
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport, timeout=60) as client:

            def is_right(case):
                answer = client.post("/score", files={"file": ("clip.wav", case[0])})
                return answer.json() == case[1] if case[1] else answer.status_code == 422

            client.get("/health")
            figures, right = {}, 0
            with ThreadPoolExecutor(16) as pool:
                for done in range(200, 1001, 200):
                    right += sum(pool.map(is_right, cases * 10))
                    figures[f"MB after {done} requests"] = psutil.Process(child.pid).memory_info().rss / 2**20
    finally:
        child.terminate()
    return {"right answers of 1000": right, **figures}


def inspect(work):
    """100,000 short clips against 10,000."""
    runs = []
    for count in 10_000, 100_000:
        write_clips(work / str(count), count, seconds=0.5)
        runs.append(process("-m", "asd", "inspect", work / str(count)))
    return {
        "ten times the clips, time": runs[1].seconds / runs[0].seconds,
        "100,000 clips, seconds": runs[1].seconds,
        "100,000 clips, MB": runs[1].megabytes,
    }


def sparse_wav(path, rate, channels, seconds):
    """A second of noise, and then a hole that takes no disk."""
    size = 2 * channels * rate * seconds
    fields = (
        b"RIFF",
        size + 36,
        b"WAVEfmt ",
        16,
        1,
        channels,
        rate,
        2 * channels * rate,
        2 * channels,
        16,
        b"data",
        size,
    )
    with path.open("wb") as file:
        file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields) + random.Random(0).randbytes(2 * channels * rate))
        file.truncate(44 + size)
    return path


def limits(work):
    """`asd score` with 1.5 GB of memory on files past each limit, against a clip that is judged."""
    write_clips(work / "data", 20)
    asd.train(work / "data", work / "detector")

    def score(shape, status):
        path = sparse_wav(work / "clip.wav", *shape)
        return process("-m", "asd", "score", work / "detector", path, status=status, megabytes=1536)

    usual = score((16000, 1, 10), 0).seconds
    past = {"49 hours": (8000, 1, 49 * 3600), "1,000 channels": (16000, 1000, 100), "1.5 MHz": (1_536_000, 1, 1000)}
    figures = {f"refusing {name}, time": score(shape, 1).seconds / usual for name, shape in past.items()}
    return figures | {"judging 64 channels at 768 kHz, MB": score((768_000, 64, 10), 0).megabytes}


if __name__ == "__main__":
    parts = {"server": server, "inspect": inspect, "limits": limits}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            figures = parts[name](Path(scratch))
        record(f"load {name}", figures)
        print(*(f"{key}: {value:.1f}" for key, value in figures.items()), sep="\n", flush=True)
