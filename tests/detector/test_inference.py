"""Validation, testing, evaluation and scoring are one path."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import RATE, RUN, SMALL_TDNN, checkpoint_in, logged, record_folder, rows, small_ast, sound, write

import asd
from asd import scorers
from asd.audio import open_array, open_file, settings
from asd.data import Clip
from asd.detector.batching import stacked
from asd.detector.prediction import predict_all
from asd.recipes.recipe import Recipe

NETWORK_SCORERS = sorted(set(scorers.__all__) - {"Scorer", "References", "Level", "Pauses"})
WINDOWS = "{class_path: asd.nn.Timm, init_args: {name: test_resnet, frames: 16}}"


@pytest.fixture(scope="module")
def uneven(tiny, tmp_path_factory):
    """Test clips of the usual length, and also a short and a long one."""
    root = shutil.copytree(tiny / "tonal", tmp_path_factory.mktemp("uneven") / "tonal")
    write(root / "test/section_00_source_test_normal_0100.wav", sound(100, seconds=0.6))
    write(root / "test/section_00_source_test_anomaly_0101.wav", sound(101, "leak", seconds=7.3))
    return root


def agree(cli, root, *options):
    cli("fit", *SMALL_TDNN, "--data.root", root, "--trainer.max_epochs", 2, *options)
    for command in "test", "predict":
        again = "--config", RUN / "config.yaml", "--ckpt_path", checkpoint_in(RUN)
        cli(command, *again, "--trainer.default_root_dir", command, "--data.batch_size", 3)
    cli("build", checkpoint_in(RUN), root, "--out", "d")
    cli("evaluate", "d", root, "--json", "r.json")
    tested, predicted = (Path(command, *RUN.parts[1:]) for command in ("test", "predict"))
    assert logged(tested, "test/official") == [pytest.approx(json.loads(Path("r.json").read_text())["official"])]
    predictions = {row["path"]: float(row["score"]) for row in rows(predicted / "predict_scores.csv")}
    cli("score", "d", *predictions, "--out", "s.csv")
    assert predictions == pytest.approx({row["path"]: float(row["score"]) for row in rows("s.csv")}, rel=1e-3, abs=1e-6)
    return predictions, {row["path"]: float(row["score"]) for row in rows(tested / "test_scores.csv")}


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORK_SCORERS)
def test_test_evaluate_and_score_agree_for_every_scorer(cli, uneven, name):
    options = ["--model.scorer", f"asd.scorers.{name}", "--model.objectives+", "asd.training.SquaredError"]
    predictions, tested = agree(cli, uneven, *options, *["--model.backbone", WINDOWS] * (name == "WindowLogOdds"))
    assert len(predictions) == 18
    assert tested == predictions
    assert {row["path"]: float(row["score"]) for row in rows(RUN / "val_scores.csv")} == pytest.approx(tested, rel=1e-3)


@pytest.mark.slow
def test_they_agree_with_an_encoder_and_snapshots(cli, uneven):
    small_ast("ast")
    agree(cli, uneven, "--model.encoder", "ast", "--model.last_epochs", 2, "--model.scorer", "asd.scorers.Cosine")


def test_they_agree_where_held_out_clips_are_references_too(cli):
    record_folder("pump/normal", range(24), seconds=1)
    record_folder("pump/abnormal", range(100, 106), seconds=1, fault="shift")
    Path("ae.yaml").write_text("model: {class_path: asd.training.Reconstruction}\ndata: {sampler: null}")
    options = ["--config", "ae.yaml", "--model.objectives", "[asd.training.SquaredError]"]
    predictions, tested = agree(cli, "pump", *options, "--model.scorer", "asd.scorers.Cosine")
    held_out = [path for path in tested if "/normal/" in path]
    assert len(held_out) == 6
    assert all(tested[path] > 10 * predictions[path] for path in held_out)  # not scored against themselves


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "acic-ensemble", "wang2022"])
def test_a_score_does_not_depend_on_its_batch(tiny, name):
    section = asd.train(tiny / "tonal", recipe=Recipe.load(name, quick=True)).profile(section=0)
    sounds = [gain * sound(n, seconds=1 + (n == 3)) for n, gain in enumerate([1, 30, 1, 1, 0.01, 1, 1])]

    def scores(order, batch_size):
        found = dict(predict_all(section, [(n, open_array(sounds[n], RATE)) for n in order], batch_size=batch_size))
        return [found[n].verdict.score for n in range(7)]

    alone = pytest.approx(scores(range(7), 1), abs=2e-3 * section.scale.spread)
    assert scores(range(7), 16) == alone
    assert scores(reversed(range(7)), 3) == alone


@pytest.mark.slow
def test_a_window_is_decoded_once_for_all_networks(tiny, monkeypatch):
    recipe, opened = Recipe.load("wang2022-binary", quick=True), []
    asd.train(tiny / "tonal", recipe=recipe, work="fits")
    monkeypatch.setattr(settings, "open_file", lambda path: opened.append(path) or open_file(path))
    detector = asd.train(tiny / "tonal", recipe=recipe, work="fits")
    assert len(detector.profile(section=0).networks) == 8
    assert len(opened) == 6 + 2 + 24  # the held-out clips, the target domain's, and every clip for its spectrogram


def test_batches_hold_one_length_and_every_window_once():
    lengths = np.random.default_rng(0).integers(1, 14, 200)
    batches = list(stacked(((n, np.full(length, n)) for n, length in enumerate(lengths)), lambda _: 4))
    assert sorted(n for keys, _ in batches for n in keys) == list(range(200))
    assert all(batch.tolist() == [[n] * lengths[n] for n in keys] and len(keys) <= 4 for keys, batch in batches)


def test_a_bad_file_among_batched_ones_spoils_no_other(detector):
    paths = [write(f"{n}.wav", sound(n, seconds=9 if n == 2 else 2), subtype="FLOAT") for n in range(100, 106)]
    write(paths[2], np.r_[sound(0, seconds=20), np.nan], subtype="FLOAT")
    results = detector.score_clips([Clip(path, "pump") for path in paths])
    assert "NaN" in str(results.pop(2))
    assert [r.score for r in results] == pytest.approx(
        [detector.score(p).score for p in paths if p != paths[2]], abs=1e-4
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU here works")
def test_a_gpu_that_cannot_be_used_gives_the_cpu_and_a_note(cli, saved, healthy, detector, monkeypatch):
    result = cli("score", saved, healthy / "0000.wav", "--device", "cuda")
    assert "The device cuda cannot be used" in result.err
    assert result.out == cli("score", saved, healthy / "0000.wav", "--device", "cpu").out
    assert "unknown device 'gpu0'" in cli("score", saved, healthy, "--device", "gpu0", status=1).err
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # listed, as a card that is too old is
    assert asd.Detector.load(saved).score(sound(100), RATE) == detector.score(sound(100), RATE)


def test_scoring_uses_neither_tf32_nor_autocast_and_restores_both(detector):
    expected, seen, network = detector.score(sound(100), RATE), [], detector.profile().networks["views"].module
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    before = [own.fp32_precision for own in backends]
    assert before[1] == "tf32"  # torch's default
    hook = network.register_forward_hook(lambda *_: seen.append([own.fp32_precision for own in backends]))
    with hook, torch.autocast("cpu", torch.bfloat16):
        assert detector.score(sound(100), RATE) == expected
    assert seen == [["ieee", "ieee"]]
    assert [own.fp32_precision for own in backends] == before
