"""The same bad input, odd names and occupied outputs, put to each command."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from support import ASD, MODELS, RATE, SMALL_TDNN, record_folder, sound, write

import asd
from asd.cli import main
from asd.deploy.server import create_app


def truncated(path):
    write(path, sound(0)).write_bytes(path.read_bytes()[:30000])


BAD = {
    "the file is empty": Path.touch,
    "ffmpeg": lambda path: path.write_text("no audio at all, only some words"),
    "truncated": truncated,
    "NaN": lambda path: write(path, np.r_[sound(0), np.nan], subtype="FLOAT"),
    "absurdly large": lambda path: write(path, 1e30 * sound(0), subtype="FLOAT"),
    "digital silence": lambda path: write(path, np.zeros(2 * RATE)),
    "too short": lambda path: write(path, sound(0)[:2000]),
    "65 channels": lambda path: write(path, np.tile(sound(0)[:, None], 65)),
}
READERS = {
    "inspect": "inspect m",
    "train": "train m {healthy} --machine m --out new",
    "fit": f"fit --config {MODELS}/autoencoder.yaml --data.root m",
    "score": "score d m",
    "evaluate": "evaluate d m",
    "report": "report d m",
    "explain": "explain d m/normal/bad.wav",
    "embed": "embed d m --out e.npz",
    "submit": "submit d m --out submission",
    "update": "update d m",
    "export": "export d --out m.onnx --check m",
}


@pytest.fixture
def copy(saved):
    return Path(shutil.copytree(saved, "d"))


@pytest.mark.parametrize("command", READERS)
def test_a_bad_file_is_named_with_its_cause(cli, copy, healthy, command):
    (path := Path("m/normal/bad.wav")).parent.mkdir(parents=True)
    before = (copy / "detector.json").read_text()
    for cause, spoil in BAD.items():
        path.unlink(missing_ok=True)
        spoil(path)
        result = cli(*READERS[command].format(healthy=healthy).split(), status=1)
        assert any("bad.wav" in line and cause in line for line in (result.out + result.err).splitlines())
    assert (copy / "detector.json").read_text() == before
    assert {path.name for path in Path().iterdir()} <= {"d", "m", "runs"}


def test_the_monitor_and_the_server_never_call_a_bad_file_normal(cli, saved, detector):
    Path("in").mkdir()
    for number, spoil in enumerate(BAD.values()):
        spoil(Path(f"in/{number}.wav"))
    lines = cli("monitor", saved, "in", "--once", "--settle", 0).out.splitlines()
    assert sorted(json.loads(line)["status"] for line in lines) == ["dead microphone", *["error"] * (len(BAD) - 1)]
    client = TestClient(create_app(detector), "http://127.0.0.1")
    for number, cause in enumerate(BAD):
        answer = client.post("/score", files={"file": ("bad.wav", Path(f"in/{number}.wav").read_bytes())})
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]


def test_names_that_are_not_utf_8_or_hold_a_backslash(cli):
    """As an archive from an old Windows leaves them."""
    folder = record_folder("plain/normal", range(6)).parent.rename(os.fsdecode(b"pomp\xe9"))
    odd = (folder / "normal/0000.wav").rename(folder / "normal" / os.fsdecode(b"caf\xe9\\1.wav"))
    cli("train", folder, "--out", "fitted", "--recipe", "baseline-ae", "--quick")
    cli("train", folder, "--out", "d")
    for command in "inspect", "score d", "report d", "embed d --out e.npz", "submit d --out s":
        cli(*command.split()[:2], folder, *command.split()[2:])
    cli("explain", "d", odd)
    assert asd.Detector.load("d").score(odd).score == asd.Detector.load("d").score(write("a.wav", sound(0))).score


@pytest.mark.parametrize(
    ("command", "occupied"),
    [
        ("train {data} --out out", "out/notes.txt"),
        ("score {d} {data} --out out.csv", "out.csv"),
        ("evaluate {d} {data} --json out.json", "out.json"),
        ("report {d} {data}/abnormal --out out.html", "out.html"),
        ("explain {d} {data}/normal/0000.wav --out out.png", "out.png"),
        ("embed {d} {data} --out out.npz", "out.npz"),
        ("submit {d} {data} --out out", "out/decision_result_pump_section_00_test.csv"),
        ("benchmark {data} --folds 2 --out out", "out/benchmark.md"),
    ],
)
def test_an_output_replaces_an_earlier_result_and_nothing_else(cli, saved, command, occupied):
    record_folder("pump/normal", range(10))
    record_folder("pump/abnormal", [100], fault="leak")
    arguments, mine = command.format(data="pump", d=saved).split(), '{"rules": "my figure, machine and path"}\n'
    Path(occupied).parent.mkdir(exist_ok=True)
    Path(occupied).write_text(mine)
    assert "left alone" in cli(*arguments, status=1).err
    assert Path(occupied).read_text() == mine
    Path(occupied).unlink()
    cli(*arguments)
    cli(*arguments)
    assert not list(Path().rglob(".*"))


def test_pre_training_replaces_only_its_own_encoder(cli, healthy):
    arguments = ["fit", "--config", MODELS / "ssast.yaml", "--data.root", healthy, "--trainer.max_steps", 1]
    arguments += ["--model.width", 8, "--model.layers", 1, "--model.heads", 1, "--model.out", "encoder"]
    cli(*arguments)
    cli(*arguments)
    Path("encoder/config.json").write_text("{}")
    assert "left alone" in cli(*arguments, status=1).err


@pytest.mark.parametrize("command", ["fit", "test", "predict"])
def test_a_damaged_checkpoint_is_named(cli, tiny, command):
    for content in b"", b"RIFF and so on", b"PK\3\4 cut":
        Path("a.ckpt").write_bytes(content)
        assert "a.ckpt: not a" in cli(command, *SMALL_TDNN, "--data.root", tiny, "--ckpt_path", "a.ckpt", status=1).err


@pytest.mark.parametrize(
    "command", ["demo --seed -1", "serve d --port 99999", "serve d --max-mb nan", "monitor d - --rate 1000000000"]
)
def test_a_number_out_of_range_is_refused(capsys, command):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert "expected a" in capsys.readouterr().err


def test_a_mistyped_option_shows_the_usage_of_its_command(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["score", "detector", "clips", "--ouy", "a.csv"])
    message = capsys.readouterr().err
    assert message.startswith("usage: asd score")
    assert "--out" in message
    assert "unrecognized arguments: --ouy" in message


@pytest.mark.parametrize("setting", ["window=0.01", "window=1e9", "sample_rate=5", "sample_rate=100000000"])
def test_a_setting_past_a_limit_is_refused(cli, healthy, setting):
    assert setting.partition("=")[0] in cli("train", healthy, "--out", "d", "--set", setting, status=1).err


def test_a_running_server_outlives_an_update_of_its_detector(cli, copy):
    client = TestClient(create_app(asd.Detector.load(copy)), "http://127.0.0.1")
    cli("update", copy, path := write("new.wav", sound(100)))
    assert client.post("/score?picture=true", files={"file": ("a.wav", path.read_bytes())}).json()["picture"]


@pytest.mark.slow
def test_a_recording_past_the_limit_is_refused_under_a_memory_cap(saved):
    size = 2 * 8000 * 49 * 3600
    with open("long.wav", "wb") as file:
        file.write(write("a.wav", np.zeros(0), 8000).read_bytes()[:40] + struct.pack("<I", size))
        file.truncate(44 + size)
    limited = ["sh", "-c", 'ulimit -d 1572864 && exec "$@"', "sh", *ASD, "score", saved, "long.wav"]
    assert "long.wav: longer than the limit of 48 h" in subprocess.run(limited, capture_output=True, text=True).stderr
