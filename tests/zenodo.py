"""A loopback server that answers as Zenodo does."""

import hashlib
import io
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from asd.data import retries

SOUND = random.Random(0).randbytes(300_000)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        bundle.writestr(name, SOUND)
    return buffer.getvalue()


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        parts, state = self.path.strip("/").split("/"), self.server
        state.agents.add(self.headers["User-Agent"])
        if state.refusals and (refusal := state.refusals.pop(0)):
            return self.answer(refusal[0], b"", b"", refusal[1])
        if parts[0] == "api":
            files = [
                {"key": name, "size": len(content), "checksum": f"md5:{hashlib.md5(content).hexdigest()}"}
                for name, content in state.records.get(int(parts[2]), {}).items()
            ]
            body = json.dumps({"metadata": {"license": {"id": "cc-by-nc-sa-4.0"}}, "files": files}).encode()
            return self.answer(200, body, body)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if state.ranges else 0
        state.starts.append(start)
        body = state.records[int(parts[1])][parts[3]][start:]
        self.answer(206 if state.ranges else 200, body, state.spoil(body))

    def answer(self, status, promised, sent, retry_after=None):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Length", str(len(promised)))
        self.end_headers()
        self.wfile.write(sent)


@pytest.fixture
def zenodo(cli, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Zenodo) as server:
        server.records = {
            7882613: {"dev_ToyCar_r2.zip": zipped("ToyCar/train/a.wav"), "dev_fan.zip": zipped("fan/train/a.wav")},
            7860847: {"eval_data_grinder_test.zip": zipped("grinder/test/a.wav")},
            3384388: {
                f"{level}_dB_fan.zip": zipped("fan/id_00/normal/a.wav") + b" " * (level + 6) for level in (-6, 0)
            },
        }
        server.starts, server.ranges, server.spoil = [], True, lambda body: body
        server.agents, server.refusals, server.waits = set(), [], []
        monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=server.waits.append, time=lambda: 0))
        url = f"http://127.0.0.1:{server.server_port}"
        server.url = url
        server.download = lambda *words, **status: cli("download", *words, "--out", "data", "--server", url, **status)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
