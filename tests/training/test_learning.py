"""Each task's trained network beats its untrained self, and a fit that learns nothing says so."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score
from support import RUN, SMALL_TDNN, logged, record_folder

import asd
from asd.clips import read_clips

BINS, FRAMES = 16, 24


@pytest.fixture(scope="module")
def patterned(tmp_path_factory):
    """Synthetic features: each section's faint pattern under loud hum. Anomalies have another pattern."""
    folder, rng = tmp_path_factory.mktemp("patterned"), np.random.default_rng(0)
    hum, lines = rng.normal(size=(BINS, 4)), ["path,machine,section,split,label"]
    for section in "00", "01", "02":
        pattern = 0.5 * rng.normal(size=(BINS, 1))
        for number, kind in enumerate(["train,normal"] * 80 + ["test,normal", "test,anomaly"] * 20):
            own = 0.5 * rng.normal(size=(BINS, 1)) if kind.endswith("anomaly") else pattern
            array = own + hum @ (rng.normal(size=(4, 1)) + rng.normal(size=(4, FRAMES)))
            np.save(folder / f"{section}-{number}.npy", (array + 0.1 * rng.normal(size=array.shape)).astype(np.float32))
            lines.append(f"{section}-{number}.npy,m,{section},{kind}")
    (folder / "clips.csv").write_text("\n".join(lines))
    return folder / "clips.csv"


SMALL = {"class_path": "asd.nn.TDNN", "init_args": {"width": 32, "last_width": 32}}
TASKS = {
    "classification": ({"config": "tdnn", "model.backbone": SMALL}, "LogOdds"),
    "adacos": ({"config": "mlp", "model.backbone.width": 64}, "Cosine"),
    "outlier exposure": (
        {"config": "binary", "per": "section", "model.backbone": SMALL, "model.last_epochs": 1},
        "Posterior",
    ),
    "reconstruction": ({"config": "autoencoder", "model.backbone.init_args": {"frames": 1}}, "ReconstructionError"),
}


def mean_auc(data, member, scorer, rate, epochs):
    settings = {"model.optimizer.lr": rate, "trainer.max_epochs": epochs, "trainer.precision": "32-true"}
    recipe = {
        "members": {"net": member | settings | {"data.batch_size": 24, "data.min_batches": 8}},
        "scores": {"score": {"members": ["net"], "scorer": {"class_path": f"asd.scorers.{scorer}"}}},
        "output": "score",
    }
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
    clips = [clip for clip in read_clips(data) if clip.testable]
    scores = np.array([verdict.score for verdict in asd.train(data, recipe="recipe.yaml").score_clips(clips)])
    faulty, sections = np.array([c.label == "anomaly" for c in clips]), np.array([c.section for c in clips])
    return np.mean([roc_auc_score(faulty[sections == own], scores[sections == own]) for own in set(sections)])


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_the_trained_network_clearly_beats_the_untrained_one(patterned, task):
    untrained, trained = (mean_auc(patterned, *TASKS[task], *setting) for setting in ((0, 1), (3e-3, 20)))
    assert trained > 0.9
    assert 1 - trained < (1 - untrained) / 4


def test_masked_patch_pretraining_lowers_its_loss(cli, tiny):
    small = ["--model.width", 16, "--model.layers", 1, "--model.heads", 2, "--model.optimizer.lr", 3e-3]
    cli("fit", "--config", "ssast", "--data.root", tiny / "tonal", *small, "--trainer.max_epochs", 4)
    losses = logged(RUN, "train/loss")
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("alike", [True, False])
def test_a_fit_that_ends_at_chance_says_so(cli, alike):
    record_folder("m/section_00", range(40), seconds=1)
    record_folder("m/section_01", range(40, 80), seconds=1, kind="tonal" if alike else "broadband")
    paths = sorted(Path("m").rglob("*.wav"))
    Path("m.csv").write_text("path,section\n" + "".join(f"{path},{path.parent.name[-2:]}\n" for path in paths))
    fit = ["fit", *SMALL_TDNN, "--data.root", "m.csv", "--data.holdout", 0.3, "--model.optimizer.lr", 3e-3]
    assert ("no better than chance" in cli(*fit, "--trainer.max_epochs", 3).err) == alike
