"""An exported model in place of the detector that it came from."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import soxr
import torch
from support import RATE, rows, running, sound, write

import asd
from asd.deploy import model_file
from asd.deploy.server import create_app
from asd.detector.verdict import STATUSES
from asd.synthetic import Machine
from asd.synthetic.microphones import two_microphones


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """One for each status, and some that are short, resampled, broken off or unusable."""
    folder, healthy = tmp_path_factory.mktemp("recordings"), sound(100, seconds=9)

    def changed(start, end, gain=1.0, noise=0.0):
        samples, part = healthy.copy(), slice(int(start * RATE), int(end * RATE))
        samples[part] = gain * samples[part] + noise * healthy.std() * np.random.default_rng(0).normal(
            size=len(samples[part])
        )
        return samples

    cases = {"normal": healthy, "fault": sound(101, "impacts", seconds=9), "bang": changed(4.5, 4.7, noise=3)}
    cases |= {"stop": changed(2, 8, 0.1), "dead": changed(2, 8, 0.001), "dropout": changed(3, 5, 0)}
    cases |= {"short": healthy[:RATE], "too-short": healthy[: RATE // 3], "silent": 0 * healthy}
    for name, samples in cases.items():
        write(folder / f"{name}.wav", samples, subtype="FLOAT")
    write(folder / "fast.flac", soxr.resample(healthy, RATE, 44100), 44100)
    write(folder / "lossy.ogg", cases["fault"])
    (folder / "text.wav").write_text("no audio")
    return folder


def alike(records):
    """Scores may differ by rounding. All else must be equal."""
    figures = "score", "threshold"
    return [
        own | {key: pytest.approx(float(own[key]), rel=1e-5, abs=1e-3) for key in figures if own.get(key)}
        for own in records
    ]


def scored(cli, detector, data, status=0):
    cli("score", detector, data, "--out", "scores.json", status=status)
    return json.loads(Path("scores.json").read_text())


def monitored(cli, detector, folder):
    lines = cli("monitor", detector, folder, "--once", "--settle", 0).out.splitlines()
    return [json.loads(line) | {"time": None, "ids": None} for line in lines]  # these two differ from run to run


def test_score_gives_the_same_verdicts_places_and_errors(cli, saved, exported_file, recordings):
    expected = scored(cli, saved, recordings, status=1)
    assert {row["status"] for row in expected} == {*STATUSES, "error"}
    assert scored(cli, exported_file, recordings, status=1) == alike(expected)


def test_the_monitor_gives_the_same_events(cli, saved, exported_file, recordings):
    expected = monitored(cli, saved, recordings)
    assert any("alarm raised" in event["changes"] for event in expected)
    assert monitored(cli, exported_file, recordings) == alike(expected)


def test_the_server_gives_the_verdict_without_a_picture(detector, exported_file, recordings):
    model = asd.ExportedDetector.load(exported_file)
    assert (detector.explainable, model.explainable) == (True, False)
    with running(create_app(model)) as client:
        answer = client.post("/score?picture=true", files={"file": (recordings / "bang.wav").read_bytes()}).json()
    (expected,) = alike([asdict(detector.score(recordings / "bang.wav"))])
    assert {key: answer[key] for key in expected} == expected
    assert "picture" not in answer


def test_threads_get_the_verdicts_of_one_and_leave_torchs_precision_alone(saved, exported_file, request):
    backend = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, backend, "fp32_precision", backend.fp32_precision))
    backend.fp32_precision = "tf32"
    clips = [sound(100 + number, seconds=1 + number / 8) for number in range(12)]
    for own in asd.Detector.load(saved), asd.ExportedDetector.load(exported_file):
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(own.score, clips, [RATE] * len(clips)))
        assert together == [own.score(clip, RATE) for clip in clips]
    assert backend.fp32_precision == "tf32"


def test_the_commands_import_no_torch(exported_file, recordings):
    code = """if True:
        import sys
        import asd
        from asd.cli import main
        from asd.deploy.server import create_app
        model, clip = sys.argv[1:]
        assert main(["score", model, clip]) == main(["monitor", model, ".", "--once", "--settle", "0"]) == 0
        create_app(asd.ExportedDetector.load(model))
        print(sorted({"torch", "onnx", "scipy", "matplotlib", "yaml", "safetensors"} & set(sys.modules)))
    """
    Path("bang.wav").write_bytes((recordings / "bang.wav").read_bytes())
    printed = subprocess.check_output([sys.executable, "-c", code, exported_file, "bang.wav"], text=True)
    assert '"interference"' in printed
    assert printed.splitlines()[-1] == "[]"


def with_properties(content, producer="asd", **properties):
    model = onnx.load_from_string(content)
    model.producer_name = producer
    onnx.helper.set_model_props(model, properties)
    return model.SerializeToString()


def with_a_bit_flipped(content):
    (weights,) = [own for own in onnx.load_from_string(content).graph.node if own.op_type == "Loop"]
    place = content.index(max((own.raw_data for own in weights.attribute[0].g.initializer), key=len))
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def of_a_later_format(content):
    content = with_properties(content, asd_version="9.0", asd_runtime='{"format": 2}')
    return content + model_file.checksum_entry(content, None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: b"", "not an ONNX model"),
        (lambda _: b"a note to myself", "not an ONNX model"),
        (lambda content: content[: len(content) // 2], "cut short"),
        (with_a_bit_flipped, "has changed since it was exported"),
        (lambda content: content.replace(b'"window": 2.0', b'"window": 3.0'), "has changed since it was exported"),
        (lambda content: with_properties(content, "pytorch"), "`asd export` did not write"),
        (lambda content: with_properties(content, asd_version="0.1.0"), "asd 0.1.0, without what asd needs"),
        (lambda content: with_properties(content, classes="[]"), "a checkpoint's bare network"),
        (of_a_later_format, "asd 9.0 in a newer format"),
    ],
)
def test_a_file_that_cannot_be_run_is_named_with_the_cause(cli, exported_file, healthy, change, cause):
    Path("m.onnx").write_bytes(change(exported_file.read_bytes()))
    message = cli("score", "m.onnx", healthy, status=1).err
    assert message.startswith("asd: m.onnx: ")
    assert cause in message


def test_other_commands_ask_for_the_folder_and_other_names_are_refused(cli, exported_file, healthy):
    assert "needs the detector's folder" in cli("report", exported_file, healthy, status=1).err
    assert "needs the detector's folder" in cli("evaluate", exported_file, healthy, status=1).err
    assert "unknown machine 'fan'" in cli("score", exported_file, healthy, "--machine", "fan", status=1).err
    assert "gone.onnx: no such file" in cli("score", "gone.onnx", healthy, status=1).err


@pytest.mark.slow
def test_two_microphones(cli):
    def stereo(seed, fault=None, seconds=2):
        machine, noise = (
            sound(seed, fault, seconds),
            Machine("broadband", seed).record(np.random.default_rng(seed), seconds),
        )
        return two_microphones(machine, 3 * noise * machine.std() / noise.std(), RATE).astype(np.float32) / 4

    for seed in range(24):
        write(f"pump/{seed}.wav", stereo(seed))
    write("new/normal.wav", stereo(100, seconds=7))
    write("new/fault.wav", stereo(101, "impacts", seconds=7))
    write("new/far-dead.wav", stereo(102, seconds=7) * [1, 0])
    write("new/mono.wav", sound(103))
    cli("train", "pump", "--out", "d", "--noise-channel", 1)
    cli("export", "d", "--out", "m.onnx")
    expected = scored(cli, "d", "new", status=1)
    assert {row["status"] for row in expected} == {"normal", "anomalous", "dead microphone", "error"}
    assert scored(cli, "m.onnx", "new", status=1) == alike(expected)
    assert monitored(cli, "m.onnx", "new") == alike(monitored(cli, "d", "new"))
    code = "import sys, asd; asd.ExportedDetector.load('m.onnx').score('new/fault.wav'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
def test_precomputed_features(cli):
    rng = np.random.default_rng(0)
    for folder in "pump", "new":
        Path(folder).mkdir()
    for number in range(30):
        np.save(f"pump/{number}.npy", rng.normal(size=(12, 40)))
    for name, values in {"normal": np.load("pump/0.npy"), "fault": 9 * rng.normal(size=(12, 40)), "odd": [1.0]}.items():
        np.save(f"new/{name}.npy", values)
    write("new/audio.wav", sound(0))
    cli("train", "pump", "--out", "d")
    cli("export", "d", "--out", "m.onnx")
    expected = scored(cli, "d", "new", status=1)
    assert sorted(row["status"] for row in expected) == ["anomalous", "error", "error", "normal"]
    assert scored(cli, "m.onnx", "new", status=1) == alike(expected)
    assert "needs a detector of audio" in cli("monitor", "m.onnx", "new", "--once", status=1).err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_half_an_hour_takes_no_more_memory_than_a_minute(exported_file):
    def peak(minutes):
        with soundfile.SoundFile("long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        code = "import sys, asd.cli; asd.cli.main(sys.argv[1:]); print(open('/proc/self/status').read())"
        arguments = "score", exported_file, "long.wav", "--out", "scores.csv"
        status = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
        assert rows("scores.csv")[0]["status"] in STATUSES
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    minute = sound(100, seconds=60)
    assert peak(30) < peak(1) + 20  # the samples alone are 115 MB


def test_the_files_of_the_detectors_other_machine_are_passed_over(cli):
    for machine, kind in ("pump", "tonal"), ("press", "impulsive"):
        for seed in range(6):
            write(f"data/{machine}/train/section_00_source_train_normal_{seed:04d}.wav", sound(seed, kind=kind))
        write(f"site/{machine}/now.wav", sound(100, seconds=8, kind=kind))
    cli("train", "data", "--out", "both")
    cli("export", "both", "--machine", "pump", "--out", "pump.bin")
    for detector in ["pump.bin"], ["both", "--machine", "pump"]:
        cli("score", *detector, "site", "--out", "scores.csv")
        assert [row["path"] for row in rows("scores.csv")] == ["site/pump/now.wav"]
        run = cli("monitor", *detector, "site", "--once", "--settle", 0)
        assert {json.loads(line)["source"] for line in run.out.splitlines()} == {"site/pump/now.wav"}
        assert "passed over" in run.err
    cli("embed", "both", "site", "--machine", "pump", "--out", "rows.npz")
    assert np.load("rows.npz")["pump/00/path"].tolist() == ["site/pump/now.wav"]
    cli("report", "both", "site", "--machine", "pump")
    page = Path("report.html").read_text()
    assert "site/pump/now.wav" in page
    assert "site/press" not in page
    cli("update", "both", "site/press/now.wav", "site/pump/now.wav", "--machine", "pump")
    assert len(asd.Detector.load("both").profile("pump").records) == 7
    assert "unknown machine 'press'" in cli("score", "pump.bin", "site/press", status=1).err
    assert "ANOMALOUS" in cli("score", "pump.bin", "site/press", "--machine", "pump").out
    assert "anomalous" in cli("monitor", "pump.bin", "site/press", "--machine", "pump", "--once", "--settle", 0).out
