"""What the first release wrote. The fixtures are synthetic, and are never made again: they stand for users' files."""

import json
import shutil
from pathlib import Path

import pytest
import soundfile
import torch
from support import ROOT, RUN, checkpoint_in, logged, record_folder, weights

import asd
from asd import training
from asd.synthetic import Size, generate

FOLDER = ROOT / "tests/format1"
CHECKPOINT = FOLDER / "fit/checkpoints/epoch=2-step=9.ckpt"
LOGITS = json.loads((FOLDER / "fit/expected.json").read_text())["logits"]
"""Those of `normal.flac`, from each of the checkpoint's two snapshots."""


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_default_detector_gives_the_scores_it_gave(saved_again):
    stored = asd.Detector.load(FOLDER / "detector")
    if saved_again:
        stored.save("again")
        stored = asd.Detector.load("again")
    for name, expected in json.loads((FOLDER / "expected.json").read_text()).items():
        verdict = stored.score(FOLDER / name)
        assert {key: getattr(verdict, key) for key in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_detector_with_trained_networks_gives_the_scores_it_gave(saved_again):
    """It has STgram, an encoder, a Conformer's snapshots, both autoencoders, a timm model and MultiResolution."""
    stored = asd.Detector.load(FOLDER / "networks")
    if saved_again:
        stored.save("again")
        stored = asd.Detector.load("again")
    for name, sections in json.loads((FOLDER / "networks.json").read_text()).items():
        for section, expected in sections.items():
            verdict = stored.score(FOLDER / name, section=section)
            assert {key: getattr(verdict, key) for key in expected} == pytest.approx(expected, abs=1e-3)


def test_a_detector_with_an_encoder_still_scores_after_it_is_saved_over_itself():
    stored = asd.Detector.load(shutil.copytree(FOLDER / "networks", "d"))
    stored.save("d")
    expected = json.loads((FOLDER / "networks.json").read_text())["normal.flac"]["00"]["score"]
    assert stored.score(FOLDER / "normal.flac", section=0).score == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["detector", "networks"])
def test_a_detector_can_be_taught_and_explained(cli, name):
    shutil.copytree(FOLDER / name, "d")
    before = asd.Detector.load("d").profile(section=0)
    said = cli("update", "d", record_folder("new", [100], seconds=before.audio.window), "--section", 0)
    assert "changes its scores and threshold" in said.err
    assert "READY" not in said.out
    assert len(asd.Detector.load("d").profile(section=0).records) == len(before.records) + 1
    assert "Wrote" in cli("explain", "d", FOLDER / "long-leak.flac", "--section", 0).out


def test_a_checkpoint_gives_the_logits_it_gave():
    task = training.Classification.load_from_checkpoint(CHECKPOINT).eval()
    samples = torch.tensor(soundfile.read(FOLDER / "normal.flac", dtype="float32")[0])
    assert task(samples[None])["logits"][0].tolist() == pytest.approx(LOGITS[-1], abs=1e-4)


def test_a_checkpoint_builds_tests_and_resumes_with_its_config(cli):
    generate(Path("data"), Size(8, 2, 2, 1), 0, ["tonal"], ["plain"])
    cli("build", CHECKPOINT, "data", "--out", "d")
    expected = sum(other - own for own, other in LOGITS) / 2
    assert asd.Detector.load("d").score(FOLDER / "normal.flac", section=0).score == pytest.approx(expected, abs=1e-4)

    stored = "--config", FOLDER / "fit/config.yaml", "--ckpt_path", CHECKPOINT
    cli("test", *stored)
    cli("evaluate", "d", "data", "--json", "r.json")
    assert logged(RUN, "test/official") == [pytest.approx(json.loads(Path("r.json").read_text())["official"])]

    cli("fit", *stored, "--trainer.max_epochs", 5)
    assert torch.load(checkpoint_in("runs"))["epoch"] == 4
    moved = weights("runs")["network.head.weight"] - torch.load(CHECKPOINT)["state_dict"]["network.head.weight"]
    assert 0 < moved.abs().max() < 0.02
