"""A second microphone's sound is cancelled alike in training, scoring, monitoring and ONNX."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from scipy.signal import istft, stft
from support import RATE, RUN, SMALL_TDNN, checkpoint_in, rows, sound, write

import asd
from asd.audio.cancellation import cancel
from asd.deploy.monitor import Monitor
from asd.synthetic import Machine, Size, generate
from asd.synthetic.microphones import two_microphones
from asd.training import ClipDataModule


def stereo(seed, fault=None, seconds=2):
    """Each clip has another loud machine beside it."""
    machine = sound(seed, fault, seconds)
    noise = Machine("broadband", 10 + seed).record(np.random.default_rng(seed), seconds)
    return two_microphones(machine, 3 * noise * machine.std() / noise.std(), RATE).astype(np.float32) / 4


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed in range(24):
        write(folder / f"pump/{seed}.wav", stereo(seed))
    asd.train(folder / "pump", folder / "d", settings={"noise_channel": 1})
    return folder


@pytest.mark.parametrize("length", [4800, 16384, 16385])
def test_it_is_the_least_squares_filter_on_scipys_spectra(length):
    near, far = stereo(0)[:length].T.astype(float)
    c, f = (stft(samples, nperseg=1024)[2] for samples in (near, far))
    gain = (c * f.conj()).sum(1, keepdims=True) / (np.abs(f) ** 2).sum(1, keepdims=True)
    ours = cancel(torch.tensor(near)[None], torch.tensor(far)[None])[0]
    np.testing.assert_allclose(ours, istft(c - gain * f, nperseg=1024)[1][:length], atol=1e-7)


def test_it_finds_faults_that_the_noise_hides_and_never_calls_the_quieter_result_stopped(site):
    def statuses(detector, fault):
        return [detector.score(stereo(seed, fault), RATE).status for seed in range(100, 110)]

    both, near = asd.Detector.load(site / "d"), asd.train(site / "pump", channel=0)
    assert statuses(both, None).count("normal") >= 9
    assert statuses(both, "impacts").count("anomalous") >= statuses(near, "impacts").count("anomalous") + 4


def test_a_dead_far_microphone_is_no_fault_of_the_machine(cli, site):
    detector, dead = asd.Detector.load(site / "d"), stereo(100)
    dead[RATE:, 1] = 0
    assert detector.score(dead, RATE).status == "dead microphone"
    assert [event["status"] for event in Monitor(detector).stream([dead * [1, 0]], RATE)] == ["dead microphone"]
    assert "silence on channel 0 or 1" in cli("score", site / "d", write("a.wav", dead * [1, 0]), status=1).err


def test_a_machine_that_is_added_gets_the_detectors_noise_channel(cli, site):
    shutil.copytree(site / "d", "d")
    for seed in range(30, 36):
        write(f"fan/{seed}.wav", stereo(seed))
    cli("update", "d", "fan", "--add")
    assert asd.Detector.load("d").profile("fan").audio.noise_channel == 1


def test_the_monitor_gives_the_score_of_each_window(site):
    detector, blocks = asd.Detector.load(site / "d"), [stereo(100), stereo(101, "impacts")]
    scores = [event["score"] for event in Monitor(detector).stream(blocks, RATE)]
    assert scores == pytest.approx([detector.score(block, RATE).score for block in blocks], abs=1e-3)


@pytest.mark.slow
def test_the_exported_model_takes_both_microphones(cli, site):
    cli("export", site / "d", "--out", "m.onnx", "--check", site / "pump/0.wav")
    batch = np.stack([stereo(100, seconds=5), stereo(101, "impacts", seconds=5)])
    scores, _ = onnxruntime.InferenceSession("m.onnx").run(None, {"waveform": batch})
    assert scores == pytest.approx([asd.Detector.load(site / "d").score(own, RATE).score for own in batch], abs=5e-3)


def test_a_missing_copied_or_repeated_channel_is_refused(cli, site, healthy):
    assert "0000.wav: no channel 1" in cli("score", site / "d", healthy / "0000.wav", status=1).err
    assert "no channel 1" in cli("train", healthy, "--out", "d", "--noise-channel", 1, status=1).err
    assert "cannot be the machine's" in cli("train", site / "pump", "--out", "d", "--noise-channel", 0, status=1).err
    for seed in range(6):
        write(f"dual/{seed}.wav", np.stack([sound(seed)] * 2, 1))
    assert "is a copy" in cli("train", "dual", "--out", "d", "--noise-channel", 1, status=1).err


def test_it_is_the_default_for_the_layout_of_2026_alone(cli, site):
    def stored(*arguments):
        cli("train", *arguments, "--out", "d")
        return json.loads(Path("d/detector.json").read_text())["units"][0]["audio"]["noise_channel"]

    generate(Path("2026"), Size(12, 2, 1, 1), 0, ["tonal"], microphones=2)
    assert [stored("2026"), stored("2026", "--noise-channel", "none"), stored(site / "pump")] == [1, None, None]


def test_a_network_is_trained_tested_and_built_on_the_cancelled_sound(cli):
    generate(Path("2026"), Size(12, 2, 2, 1), 0, ["tonal"], microphones=2)
    data = ClipDataModule("2026", holdout=0)
    batch = next(iter(data.train_dataloader()))
    near, far = torch.tensor(soundfile.read(data.examples.windows[batch["index"][0]].clip.path, dtype="float32")[0]).T
    torch.testing.assert_close(batch["waveform"][:1], cancel(near[None], far[None]))

    cli("fit", *SMALL_TDNN, "--data.root", "2026", "--trainer.max_epochs", 1)
    cli("build", checkpoint_in(RUN), "2026", "--out", "d")
    row = rows(RUN / "val_scores.csv")[0]
    assert asd.Detector.load("d").score(row["path"]).score == pytest.approx(float(row["score"]), abs=1e-3)
