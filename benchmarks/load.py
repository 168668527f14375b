"""The server under load, and `asd inspect` at scale.

python benchmarks/load.py [server] [inspect]
"""

import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import soundfile
from common import record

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
    sound, seconds = (
        soundfile.read(next(generate(work / "one", Size(1, 0, 1, 0.3), machines=["tonal"]).rglob("*.wav")))[0],
        [],
    )
    for count in 10_000, 100_000:
        (folder := work / str(count)).mkdir()
        for number in range(count):
            soundfile.write(folder / f"{number}.wav", sound, 16000)
        start = time.perf_counter()
        subprocess.run([*ASD, "inspect", folder], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return {"ten times the clips, time": seconds[1] / seconds[0]}


if __name__ == "__main__":
    for name in sys.argv[1:] or ["server", "inspect"]:
        with tempfile.TemporaryDirectory() as scratch:
            figures = {"server": server, "inspect": inspect}[name](Path(scratch))
        record(f"load {name}", figures)
        print(*(f"{key}: {value:.1f}" for key, value in figures.items()), sep="\n")
