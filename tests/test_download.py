"""asd download, against a loopback server that answers as Zenodo does."""

import hashlib
import io
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from asd.clips.download import Archive

SOUND = random.Random(0).randbytes(300_000)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        bundle.writestr(name, SOUND)
    return buffer.getvalue()


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        parts, state = self.path.strip("/").split("/"), self.server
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

    def answer(self, status, promised, sent):
        self.send_response(status)
        self.send_header("Content-Length", str(len(promised)))
        self.end_headers()
        self.wfile.write(sent)


@pytest.fixture
def zenodo(cli):
    with ThreadingHTTPServer(("127.0.0.1", 0), Zenodo) as server:
        server.records = {
            7882613: {"dev_ToyCar_r2.zip": zipped("ToyCar/train/a.wav"), "dev_fan.zip": zipped("fan/train/a.wav")},
            7860847: {"eval_data_grinder_test.zip": zipped("grinder/test/a.wav")},
            3384388: {
                f"{level}_dB_fan.zip": zipped("fan/id_00/normal/a.wav") + b" " * (level + 6) for level in (-6, 0)
            },
        }
        server.starts, server.ranges, server.spoil = [], True, lambda body: body
        url = f"http://127.0.0.1:{server.server_port}"
        server.download = lambda *words, **status: cli("download", *words, "--out", "data", "--server", url, **status)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetched():
    assert all(path.read_bytes() == SOUND for path in Path().rglob("*.wav"))
    return sorted(str(path.parent) for path in Path().rglob("*.wav"))


def test_it_fetches_what_is_asked_once_and_shows_the_licence(zenodo):
    assert "cc-by-nc-sa-4.0" in zenodo.download("dcase2023", "--machine", "toycar").err
    assert fetched() == ["data/ToyCar/train"]
    zenodo.download("dcase2023")
    assert fetched() == ["data/ToyCar/train", "data/fan/train", "data/grinder/test"]
    assert len(zenodo.starts) == 3
    assert "known: ToyCar, fan, grinder" in zenodo.download("dcase2023", "--machine", "pump", status=1).err


def test_mimii_keeps_its_noise_levels_apart(zenodo):
    zenodo.download("mimii", "--machine", "fan")
    assert fetched() == ["data/-6_dB/fan/id_00/normal", "data/0_dB/fan/id_00/normal"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(zenodo, ranges):
    zenodo.ranges, zenodo.spoil = ranges, lambda body: body[:200_000]
    assert "goes on where" in zenodo.download("dcase2023", "--machine", "fan", status=1).err
    zenodo.spoil = lambda body: body
    zenodo.download("dcase2023", "--machine", "fan")
    assert zenodo.starts == [0, 200_000 * ranges]
    assert fetched() == ["data/fan/train"]


def test_a_wrong_checksum_unpacks_nothing(zenodo):
    zenodo.spoil = lambda body: body[::-1]
    assert "checksum" in zenodo.download("dcase2023", status=1).err
    assert not fetched()


def test_nothing_is_unpacked_outside_the_folder(zenodo):
    zenodo.records[7882613] = {"dev_fan.zip": zipped("../escaped.wav")}
    assert "outside" in zenodo.download("dcase2023", status=1).err
    assert not fetched()


@pytest.mark.parametrize(
    "name", ["dev_data_{}.zip", "eval_data_train_{}.zip", "eval_data_{}_train_r2.zip", "-6_dB_{}.zip"]
)
def test_every_years_archive_names_give_the_machine(name):
    assert Archive(0, name.format("3DPrinter"), 0, "", "").machine == "3DPrinter"
