"""The install without torch, made in a fresh environment as the manual says."""

import json
import socket
import subprocess
import tomllib
import venv

import httpx
import pytest
from support import ROOT, rows, sound, write
from tenacity import Retrying, stop_after_delay, wait_fixed

ARM = [f"--platform=manylinux{version}_aarch64" for version in ("2014", *(f"_2_{minor}" for minor in range(18, 29)))]


def test_its_packages_have_the_bounds_of_the_full_install():
    full, small = (tomllib.loads((ROOT / own / "pyproject.toml").read_text())["project"] for own in (".", "runtime"))
    extras = full["optional-dependencies"]
    assert set(small["dependencies"]) <= {*full["dependencies"], *extras["export"], *extras["serve"]}
    assert (small["requires-python"], small["scripts"]) == (full["requires-python"], full["scripts"])


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    folder = tmp_path_factory.mktemp("box")
    venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", ROOT / "runtime"], check=True)
    return folder


def run(box, *arguments, status=0, **options):
    result = subprocess.run([box / "bin/asd", *map(str, arguments)], capture_output=True, **options)
    assert result.returncode == status, result.stderr.decode()
    return (result.stderr if status else result.stdout).decode()


@pytest.mark.slow
def test_it_is_small_and_every_package_has_an_arm_wheel(box):
    assert sum(path.lstat().st_size for path in box.rglob("*")) < 400e6
    command = [box / "bin/pip", "download", "--quiet", "--only-binary=:all:", *ARM, "--dest", "arm", ROOT / "runtime"]
    subprocess.run(command, check=True)


@pytest.mark.slow
def test_it_reads_every_ordinary_file_as_the_full_install_does(cli, box, saved, exported_file, shared):
    data = [shared / "ordinary", *sorted((shared / "ordinary").glob("*.csv"))]
    cli("score", saved, *data, "--machine", "pump", "--out", "full.csv", status=1)
    run(box, "score", exported_file, *data, "--machine", "pump", "--out", "small.csv", status=1)
    full, small = (
        [(row["path"], row["status"], row["end"], row["error"]) for row in rows(f"{own}.csv")]
        for own in ("full", "small")
    )
    assert small == full
    assert {"browser.webm", "phone.MOV", "piped-vbr.mp3"} <= {path.rpartition("/")[2] for path, *_ in small}


@pytest.mark.slow
def test_it_monitors_a_stream_and_can_deliver(box, exported_file):
    stream = sound(100, "impacts", seconds=10).tobytes()
    printed = run(box, "monitor", exported_file, "-", "--rate", 16000, "--format", "f32le", "--once", input=stream)
    assert [change for line in printed.splitlines() for change in json.loads(line)["changes"]] == ["alarm raised"]
    code = """if True:
        import importlib, pkgutil, asd.deploy
        exporting = {"checking", "checkpoint", "export", "graphs", "tracing"}
        for module in pkgutil.walk_packages(asd.deploy.__path__, "asd.deploy."):
            if module.name.split(".")[2] not in exporting:
                importlib.import_module(module.name)
    """
    subprocess.run([box / "bin/python", "-c", code], check=True)


@pytest.mark.slow
def test_it_serves(box, exported_file):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    clip = write("clip.flac", sound(100, "impacts")).read_bytes()
    with (
        subprocess.Popen([box / "bin/asd", "serve", exported_file, "--port", str(port)]) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            page = Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1))(client.get, "/")
            assert (page.status_code, client.get("/docs").status_code) == (200, 200)
            assert client.post("/score?picture=true", files={"file": clip}).json()["status"] == "anomalous"
        finally:
            server.terminate()


@pytest.mark.slow
def test_what_it_cannot_do_is_explained(box, saved, healthy, exported_file):
    for arguments in (
        ["train", healthy, "--out", "d"],
        ["fit", "--config", "resnet34"],
        ["export", saved, "--out", "m.onnx"],
        ["report", exported_file, healthy],
        ["score", saved, healthy],
        ["monitor", saved, healthy],
    ):
        message = run(box, *arguments, status=1)
        assert "needs the full install" in message
        assert "Traceback" not in message
