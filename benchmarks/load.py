"""The server under load, `asd inspect` at scale, and files past the limits.

python benchmarks/load.py [server] [inspect] [limits]
"""

import random
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import httpx
import psutil
from common import UNTUNED, process, record, write_clips

import asd
from asd.synthetic import Size, generate

ASD = [sys.executable, "-m", "asd"]


@contextmanager
def serving(detector, *options):
    """A client of `asd serve`, and the server's process. The server chooses its own threads."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = {key: value for key, value in UNTUNED.items() if key != "OMP_NUM_THREADS"}
    child = subprocess.Popen([*ASD, "serve", detector, "--port", str(port), *options], env=environment, **quiet)
    transport = httpx.HTTPTransport(retries=7)  # until the server is up
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport, timeout=60) as client:
            client.get("/health")
            yield client, psutil.Process(child.pid)
    finally:
        child.terminate()
        child.wait()


def clips_per_second(client, clips, clients):
    """The requests are ready bytes on connections that stay open, so that the clients take little of the cores."""
    requests = {
        content: client.build_request("POST", "/score", files={"file": ("clip.wav", content)}) for content in clips
    }
    ready, own = {content: (r.read(), dict(r.headers)) for content, r in requests.items()}, threading.local()

    def post(content):
        own.connection = getattr(own, "connection", None) or HTTPConnection("127.0.0.1", client.base_url.port)
        own.connection.request("POST", "/score", *ready[content])
        answer = own.connection.getresponse()
        assert answer.read()
        assert answer.status == 200

    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        list(pool.map(post, clips))
        return len(clips) / (time.perf_counter() - start)


def server(work):
    """1,000 requests from 16 loopback clients, a tenth of them bad. Then the throughput of 16 clients against one.

    The clips have 10 s. The throughputs are medians of five rounds in turns, and the clients share the server's cores.
    """
    data = generate(work / "data", Size(30, 9, 1, 10), machines=["tonal"])
    detector = asd.train(data, work / "detector")
    cases = [(path.read_bytes(), vars(detector.score(path))) for path in sorted(data.glob("*/test/*"))]
    clips = [content for content, _ in cases] * 10
    cases += [(b"no audio", None), (cases[0][0][:9999], None)]
    with serving(work / "detector") as (client, child), serving(work / "detector", "--workers", "1") as (alone, _):

        def is_right(case):
            answer = client.post("/score", files={"file": ("clip.wav", case[0])})
            if not case[1]:
                return answer.status_code == 422
            score = answer.json()["score"]  # its last digits depend on the number of threads
            return abs(score - case[1]["score"]) < 1e-5 and answer.json() == case[1] | {"score": score}

        figures, right = {}, 0
        with ThreadPoolExecutor(16) as pool:
            for done in range(200, 1001, 200):
                right += sum(pool.map(is_right, cases * 10))
                figures[f"MB after {done} requests"] = child.memory_info().rss / 2**20
        turns = (client, clips, 1), (client, clips, 16), (alone, clips, 1)
        rounds = [[clips_per_second(*turn) for turn in turns] for _ in range(5)]
    one, many, one_worker = map(median, zip(*rounds, strict=True))
    process("-m", "asd", "export", work / "detector", "--out", work / "model.onnx")
    with serving(work / "model.onnx") as (client, _):
        rounds = [[clips_per_second(client, clips, clients) for clients in (1, 16)] for _ in range(5)]
    exported_one, exported_many = map(median, zip(*rounds, strict=True))
    return {
        "right answers of 1000": right,
        **figures,
        "one client, clips a second": one,
        "one client of --workers 1, clips a second": one_worker,
        "16 clients, clips a second": many,
        "16 clients against one": many / one,
        "exported, one client, clips a second": exported_one,
        "exported, 16 clients, clips a second": exported_many,
        "exported, 16 clients against one": exported_many / exported_one,
    }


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
        print(*(f"{key}: {value:.2f}" for key, value in figures.items()), sep="\n", flush=True)
