"""asd fit, validate, test, predict and build."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from support import (
    MODELS,
    RATE,
    RUN,
    SHRUNK,
    SMALL_TDNN,
    checkpoint_in,
    logged,
    rows,
    small_ast,
    sound,
    weights,
)

import asd
from asd.parts import rebuild


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.yaml")))
def test_every_config_fits_and_becomes_a_detector(cli, tiny, name):
    if "ast" in SHRUNK[name]:
        small_ast("ast")
    root = tiny / "tonal"
    cli("fit", "--config", MODELS / f"{name}.yaml", "--data.root", root, "--trainer.max_epochs", 1, *SHRUNK[name])
    assert np.isfinite(logged(RUN, "train/loss")).all()
    if name == "ssast":
        saved = asd.nn.Encoder(str(RUN / "encoder")).state_dict()
        assert all(torch.equal(value, weights(RUN)[f"encoder.{key}"]) for key, value in saved.items())
        return
    cli("build", checkpoint_in(RUN), root, "--out", "d")
    cli("score", "d", root / "test", "--section", "01", "--out", "scores.csv")
    during = {row["path"]: float(row["score"]) for row in rows(RUN / "val_scores.csv")}
    scores, spread = rows("scores.csv"), asd.Detector.load("d").profile(section="01").scale.spread
    assert [float(row["score"]) for row in scores] == pytest.approx(
        [during[r["path"]] for r in scores], abs=0.01 * spread
    )
    expected = roc_auc_score(["anomaly" in row["path"] for row in scores], [during[row["path"]] for row in scores])
    assert logged(RUN, "val/tonal/section_01/auc") == [pytest.approx(expected)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--data.num_workers", 1],
        ["--trainer.callbacks+", "ModelCheckpoint", "--trainer.callbacks.every_n_train_steps", 1],
    ],
    ids=["epoch end", "workers", "mid-epoch"],
)
def test_a_crashed_run_resumes_to_the_weights_of_an_unbroken_one(cli, tiny, options):
    fit = ["fit", *SMALL_TDNN, "--data.root", tiny, "--trainer.max_epochs", 3, "--model.mixup.alpha", 1, *options]
    fit += [
        "--model.frontend",
        "asd.nn.LogMel",
        "--data.augmentation",
        "asd.training.FastRDT",
        "--model.last_epochs",
        3,
    ]
    fit += ["--data.batch_size", 10]
    cli(*fit, "--trainer.default_root_dir", "whole")
    cli(*fit, "--trainer.default_root_dir", "broken", "--trainer.callbacks+", "probes.Crash", status=1)
    cli(*fit, "--trainer.default_root_dir", "broken", "--ckpt_path", checkpoint_in("broken"))
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)
    whole, resumed = (checkpoint_in(folder).parents[1] for folder in ("whole", "broken"))
    assert logged(resumed, "val_last_epochs/auc")[-1] == logged(whole, "val_last_epochs/auc")[-1]
    assert len(list(resumed.rglob("epoch-*.safetensors"))) == 3


def test_resuming_with_other_classes_is_refused(cli, tiny):
    cli("fit", *SMALL_TDNN, "--data.root", tiny / "tonal", "--trainer.max_epochs", 1)
    again = cli("fit", *SMALL_TDNN, "--data.root", tiny / "impulsive", "--ckpt_path", checkpoint_in(RUN), status=1)
    assert "trained with other classes" in again.err


def test_the_last_epochs_scores_are_averaged_for_new_audio(cli, tiny):
    cli("fit", *SMALL_TDNN, "--data.root", tiny / "tonal", "--trainer.max_epochs", 5, "--model.last_epochs", 3)
    snapshots = sorted(RUN.rglob("epoch-*.safetensors"))
    assert [path.stem for path in snapshots] == ["epoch-0002", "epoch-0003", "epoch-0004"]
    network, samples, each = rebuild(torch.load(checkpoint_in(RUN))["asd"]["network"]).eval(), sound(0, seconds=1), []
    for path in snapshots:
        network.load_state_dict(load_file(path))
        own, other = network(torch.tensor(samples)[None])["logits"][0].tolist()
        each.append(other - own)
    cli("build", checkpoint_in(RUN), tiny / "tonal", "--out", "d")
    assert asd.Detector.load("d").score(samples, RATE, section="00").score == pytest.approx(np.mean(each), abs=1e-4)

    for command in "validate", "test", "predict":
        cli(
            command,
            "--config",
            RUN / "config.yaml",
            "--ckpt_path",
            checkpoint_in(RUN),
            "--trainer.default_root_dir",
            command,
        )
    assert "left out, because a network" not in cli("evaluate", "d", tiny / "tonal", "--json", "r.json").err
    official = pytest.approx(json.loads(Path("r.json").read_text())["official"], abs=1e-6)
    assert logged("test/lightning_logs/version_0", "test/official") == [official]
    assert logged("validate/lightning_logs/version_0", "val/official") == [official]
    assert logged(RUN, "val_last_epochs/official")[-1] == official
    assert len(rows("predict/lightning_logs/version_0/predict_scores.csv")) == 16


def test_test_labels_do_not_change_what_is_learned(cli, tiny):
    for name, root in ("with", tiny / "tonal"), ("without", tiny / "tonal/train"):
        cli("fit", *SMALL_TDNN, "--data.root", root, "--trainer.max_epochs", 2, "--trainer.default_root_dir", name)
    torch.testing.assert_close(weights("with"), weights("without"), rtol=0, atol=0)


def test_print_config(cli, capsys):
    with pytest.raises(SystemExit):
        cli("fit", "--config", MODELS / "tdnn.yaml", "--trainer.max_epochs", 7, "--print_config")
    assert yaml.safe_load(capsys.readouterr().out)["trainer"]["max_epochs"] == 7


def test_a_mistyped_setting_gets_one_line_that_names_it(cli, capsys):
    with pytest.raises(SystemExit):
        cli("fit", "--config", "resnet34", "--model.objectives.1.margn", 3)
    tip, error = capsys.readouterr().err.splitlines()
    assert "asd fit --help" in tip
    assert error.endswith("objectives: asd.training.BatchHardTriplet: Option 'margn' is not accepted")


def test_online_tracking_without_a_key_is_an_error_not_a_prompt(cli, tiny, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", "none")
    assert "wandb login" in cli("fit", *SMALL_TDNN, "--data.root", tiny, "--track", "wandb-online", status=1).err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("max_epochs=3", "unknown key 'max_epochs' (known: data, "),
        ("trainer.max_epochs=ten", "trainer: max_epochs: Expected a <class 'int'>"),
        ("data.cache_gb=-1", "cache_gb cannot be negative"),
        ("model.frontend={class_path: asd.nn.Waveform}", "DenseAutoencoder needs a front end such as asd.nn.LogMel"),
    ],
)
def test_a_recipes_wrong_setting_is_refused_in_one_line(cli, tiny, setting, cause):
    arguments = ["train", tiny / "tonal", "--recipe", "baseline-ae", "--out", "x", "--set", setting]
    (line,) = cli(*arguments, status=1).err.splitlines()
    assert cause in line
