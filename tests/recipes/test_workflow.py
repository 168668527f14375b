"""Comparing, tuning and extending recipes as a researcher does."""

import json
import math
import re
import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from support import RATE, rows, sound, write

import asd
from asd import registry
from asd.clips import read_training_clips
from asd.data import Window, cut_windows
from asd.evaluation import Outcome
from asd.recipes import timing
from asd.recipes.pseudo_attributes import with_pseudo_attribute
from asd.recipes.recipe import Recipe
from asd.recipes.results import Result, Run

SCORERS = """
import torch
from asd.scorers import Scorer

class FromCentre(Scorer):
    reads = ("spectrum",)

    def __init__(self):
        super().__init__()
        self.centre = torch.zeros(1)  # not a buffer, so it is not saved

    def fit(self, normal):
        self.centre = normal.outputs["spectrum"].mean(0)

    def forward(self, outputs):
        return (outputs["spectrum"] - self.centre).flatten(1).norm(dim=1)
"""
OWN = ["--set", "scores.spectrum.scorer={class_path: own_scorers.FromCentre}", "--set", "output=spectrum"]
ENSEMBLE = """
include: default
scores: {both: {fuse: {spectrum: 1, modulation: 1}, standardise: true}}
output: both
machines: {tonal: {scores.both.fuse: {spectrum: 0, modulation: 1}}}
"""


@pytest.fixture
def own_scorer(monkeypatch):
    Path("own_scorers.py").write_text(SCORERS)
    monkeypatch.syspath_prepend(Path.cwd())


def test_a_class_on_the_python_path_can_be_benchmarked_but_not_saved(cli, tiny, own_scorer):
    assert "official score" in cli("benchmark", tiny / "tonal", *OWN).out
    assert "needs the plugin" in cli("train", tiny / "tonal", "--out", "d", *OWN, status=1).err


def test_a_detector_that_scores_otherwise_when_read_back_replaces_nothing(cli, healthy, saved, own_scorer, monkeypatch):
    monkeypatch.setattr(registry, "_plugin_modules", lambda _: ["own_scorers"])
    shutil.copytree(saved, "d")
    assert "once read back" in cli("train", healthy, "--out", "d", *OWN, status=1).err
    assert {p.name: p.read_bytes() for p in Path("d").rglob("*.*")} == {
        p.name: p.read_bytes() for p in saved.rglob("*.*")
    }


def test_a_benchmark_writes_unrounded_rows_for_each_member_and_paired_differences(cli, tiny):
    Path("r.yaml").write_text(ENSEMBLE)
    cli("benchmark", tiny / "impulsive", "--recipe", "default", "--recipe", "r.yaml", "--out", "b")
    cli("train", tiny / "impulsive", "--recipe", "r.yaml", "--out", "d")
    cli("embed", "d", tiny / "impulsive/test", "--out", "e.npz")
    table = {(row["recipe"], row["member"], row["section"]): row for row in rows("b/runs.csv")}
    stored = np.load("e.npz")
    labels = ["_anomaly_" in Path(path).name for path in stored["impulsive/01/path"]]
    for member, key in ("", "score"), ("modulation", "scores/modulation"):
        expected = roc_auc_score(labels, stored[f"impulsive/01/{key}"])
        assert float(table["r.yaml", member, "01"]["auc"]) == pytest.approx(expected, abs=1e-12)
    (pair,), (own, other) = (
        rows("b/differences.csv"),
        (table[name, "", ""]["official"] for name in ("r.yaml", "default")),
    )
    assert float(pair["difference"]) == pytest.approx(float(own) - float(other), abs=1e-12)


def test_a_paired_interval_resolves_a_gap_that_the_separate_ones_hide():
    labels, noise = np.arange(200) % 2, np.random.default_rng(0).normal(size=200)

    def result(shift):
        scored = {Path(str(i)): Outcome("m", "00", None, bool(y), noise[i] + shift * y) for i, y in enumerate(labels)}
        return Result("", [[Run(scored, {})]], 0)

    worse, better = result(1), result(1.2)
    gap, low, high = better.difference(worse)
    assert better.interval()[0] < worse.interval()[1]
    assert 0 < low < gap < high
    assert worse.difference(result(1)) == (0, 0, 0)


def test_global_weights_reach_every_machine_and_give_the_tuned_score(cli, tiny):
    Path("r.yaml").write_text(ENSEMBLE)
    out = cli("tune", tiny, "--recipe", "r.yaml", "--global", "--out", "t.yaml").out
    printed = [float(word) for word in re.search(r"^all +(.+)", out, re.M)[1].split()]
    for machine in "tonal", "impulsive", "never seen":
        assert list(Recipe.load("t.yaml").system(machine).scores["both"].fuse.values()) == printed
    cli("train", tiny, "--recipe", "t.yaml", "--out", "d")
    assert cli("evaluate", "d", tiny).out.split()[-1] == re.search(r"weights: (\S+)\nCross", out)[1]


def test_a_recipe_that_was_tuned_as_a_trial_stays_one_and_is_not_submitted(cli, tiny):
    Path("r.yaml").write_text(ENSEMBLE)
    cli("tune", tiny / "tonal", "--recipe", "r.yaml", "--quick", "--out", "t.yaml")
    cli("train", tiny / "tonal", "--recipe", "t.yaml", "--out", "d")
    assert "only a quick trial" in cli("submit", "d", tiny / "tonal", "--out", "s", status=1).err
    cli("submit", "d", tiny / "tonal", "--out", "s", "--allow-trial")


def test_a_dry_run_counts_the_steps_that_training_then_takes(cli, tiny):
    train = ["train", tiny, "--out", "d", "--recipe", "baseline-ae", "--quick"]
    steps = int(re.search(r"^total +(\d+) .* \d+ s$", cli(*train, "--dry-run").out, re.M)[1])
    assert not list(Path().iterdir())
    cli(*train)
    assert steps == sum(int(rows(path)[-1]["step"]) + 1 for path in Path("d.fits").rglob("metrics.csv"))


def test_a_dry_run_does_not_charge_every_step_for_decoding_a_clip_once(cli, monkeypatch):
    for seed in range(200):
        write(f"m/{seed:03d}.wav", sound(seed, seconds=0.5))
    reads, ticks, read = [], count(), Window.read
    monkeypatch.setattr(Window, "read", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(ticks) / 64 + len(reads)))
    out = cli("train", "m", "--out", "d", "--recipe", "baseline-ae", "--dry-run").out
    steps, seconds = map(int, re.search(r"^total +(\d+) .* (\d+) s$", out, re.M).groups())
    assert seconds == math.ceil(steps / 64)


def test_clusters_find_the_conditions_of_a_machine_without_attributes_and_acic_trains_on_them(cli):
    hums = [0, 900, 2500] * 25
    for seed, hertz in enumerate(hums):
        hum = 0.05 * np.sin(2 * np.pi * hertz * np.arange(RATE // 2) / RATE)
        write(f"m/{seed:02d}.wav", sound(seed, seconds=0.5) + hum)
    (windows,) = cut_windows(read_training_clips("m")).values()
    labelled = sorted(with_pseudo_attribute(windows, 8), key=lambda window: window.clip.path)
    assert adjusted_rand_score(hums, [window.clip.attributes["cluster"] for window in labelled]) == 1
    cli("train", "m", "--out", "d", "--recipe", "acic", "--quick", "--variant", "fast")
    (network,) = json.loads(Path("d/detector.json").read_text())["units"][0]["networks"].values()
    assert network["init_args"]["classes"] == ["0", "1", "2"]


@pytest.mark.parametrize("words", [["--set", "{}=0.7"], ["--{}=0.7"], ["--{}", "0.7"]])
def test_fit_takes_the_dotted_names_of_set_with_list_items(capsys, words):
    words = [word.format("model.objectives.1.margin") for word in words]
    with pytest.raises(SystemExit):
        asd.cli.main(["fit", "--config", "tdnn", *words, "--set", "model.objectives.0.weight=2", "--print_config"])
    first, second, _ = (
        own["init_args"] for own in yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["objectives"]
    )
    assert (first, second) == ({"weight": 2, "label_smoothing": 0.1}, {"weight": 1, "margin": 0.7})


def test_a_list_item_that_does_not_exist_is_refused(cli):
    assert "list of 3" in cli("fit", "--config", "tdnn", "--model.objectives.3.weight=1", status=1).err
    assert "not a list" in cli("fit", "--config", "tdnn", "--model.backbone.0.width=1", status=1).err


def test_quick_shortens_a_recipe_that_has_no_trial_of_its_own():
    scores = "{s: {members: [net], scorer: {class_path: asd.scorers.Cosine}}}"
    Path("r.yaml").write_text(f"members: {{net: {{config: tdnn}}}}\nscores: {scores}\noutput: s")
    epochs = [
        Recipe.load("r.yaml", quick=quick).system().members["net"].trainer["max_epochs"] for quick in (False, True)
    ]
    assert epochs == [20, 2]


def test_settings_beside_a_loaded_recipe_are_refused_and_not_ignored(tiny):
    with pytest.raises(asd.AsdError, match="already loaded"):
        asd.train(tiny, recipe=Recipe.load("default"), settings={"tolerance": None})
