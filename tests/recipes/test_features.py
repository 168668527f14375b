"""Clips that are `.npy` arrays."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import RUN, SMALL_TDNN, checkpoint_in, logged, rows, sound, write

import asd

SHAPES = {"frames": (12, 40), "columns": (12, 4), "vector": (24,)}


def lay_out(folder, shape):
    """Two sections of one machine. An anomaly has three bins that are far too high."""
    rng, lines = np.random.default_rng(0), ["path,machine,section,split,label"]
    folder.mkdir(exist_ok=True)
    for section in "00", "01":
        centre = rng.normal(size=shape[:1] + (1,) * (len(shape) - 1))
        for number, kind in enumerate(["train,normal"] * 30 + ["test,normal", "test,anomaly"] * 6):
            array = centre + 0.3 * rng.normal(size=shape)
            array[:3] += 4 * kind.endswith("anomaly")
            np.save(folder / f"{section}-{number}.npy", array.astype(np.float32))
            lines.append(f"{section}-{number}.npy,m,{section},{kind}")
    (folder / "clips.csv").write_text("\n".join(lines))
    return folder / "clips.csv"


@pytest.fixture
def manifest():
    return lay_out(Path("data"), SHAPES["columns"])


@pytest.mark.parametrize("kind", SHAPES)
def test_the_default_trains_scores_and_exports(cli, kind):
    manifest = lay_out(Path("data"), SHAPES[kind])
    assert f"{SHAPES[kind][0]} by" in cli("inspect", manifest).out
    cli("train", manifest, "--out", "d")
    assert "100" in cli("evaluate", "d", manifest).out
    paths = [f"data/00-{number}.npy" for number in range(30, 42)]
    cli("score", "d", *paths, "--section", "00", "--out", "scores.csv")
    given = {Path(row["path"]).name: row for row in rows("scores.csv")}
    assert [given[Path(path).name]["status"] for path in paths[1::2]] == ["anomalous"] * 6

    cli("export", "d", "--section", "00", "--out", "m.onnx")
    batch = np.stack([np.load(path) for path in paths]).reshape(12, SHAPES[kind][0], -1)
    scores, _ = onnxruntime.InferenceSession("m.onnx").run(None, {"features": batch})
    assert scores.tolist() == pytest.approx([float(given[Path(path).name]["score"]) for path in paths], abs=1e-3)

    np.save("dead.npy", flat := np.full(SHAPES[kind], batch.mean()))
    cli("score", "d", "dead.npy", "--section", "00", "--out", "dead.csv", status=1)
    assert rows("dead.csv")[0]["status"] == "dead microphone"
    assert onnxruntime.InferenceSession("m.onnx").run(None, {"features": flat.reshape(batch[:1].shape)})[1].all()


def test_a_detector_whose_network_learned_nothing_is_unusable_also_after_an_update(cli, manifest):
    settings = {"members.mlp.min_clips": 1, "trainer.max_epochs": 1, "model.lr": 0, "output": "dense"}
    settings |= {"members.mlp.model.objectives": [{"class_path": "asd.training.SquaredError"}]}
    report = asd.train(manifest, "d", recipe="best", settings=settings).profile(section="00").commissioning
    assert report.state == "unusable"
    assert "no better than chance" in " ".join(report.advice)
    cli("update", "d", "--false-alarm-rate", 0.1)
    assert asd.Detector.load("d").profile(section="00").commissioning.state == "unusable"


def test_fit_and_build(cli, manifest):
    assert "take the place of STgram" in cli("fit", *SMALL_TDNN, "--data.root", manifest, "--trainer.max_epochs", 1).err
    assert logged(RUN, "val/m/section_00/auc")
    cli("build", checkpoint_in(RUN), manifest, "--out", "d")
    during = {Path(row["path"]).name: float(row["score"]) for row in rows(RUN / "val_scores.csv")}
    assert asd.Detector.load("d").score("data/01-31.npy", section="01").score == pytest.approx(
        during["01-31.npy"], abs=1e-3
    )


def test_best_has_a_network_for_features(manifest):
    detector = asd.train(manifest, recipe="best", settings={"members.mlp.min_clips": 1, "trainer.max_epochs": 2})
    assert len(detector.profile(section="00").networks) == 2
    assert detector.score("data/00-31.npy", section="00").anomalous


@pytest.mark.slow
def test_wang_drops_what_needs_audio_and_is_benchmarked_and_tuned(cli, manifest):
    options = ["--recipe", "wang2022", "--quick"]
    assert "ssast is left out" in cli("tune", manifest, *options, "--out", "tuned.yaml", "--work", "w").err
    assert "wang2022" in cli("benchmark", manifest, *options, "--out", "b").out


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.eye(13, 4), "13 by 4"),
        (np.zeros((12, 4)), "every value is 0"),
        (np.full((12, 4), np.nan), "NaN"),
        (np.zeros((2, 12, 4)), "bins by frames or one vector"),
        (np.array([{}]), "not an array of numbers"),
    ],
    ids=["shape", "dead sensor", "nan", "three dimensions", "objects"],
)
def test_a_bad_array_is_named_in_training_and_scoring(manifest, array, cause):
    detector = asd.train(manifest)
    np.save("data/00-3.npy", array)
    for call in (lambda: asd.train(manifest)), (lambda: detector.score("data/00-3.npy", section="00")):
        with pytest.raises(asd.AsdError, match=f"00-3.npy.*({cause})"):
            call()


def test_arrays_and_audio_do_not_mix(manifest, detector):
    with pytest.raises(asd.AsdError, match=r"00-3\.npy"):
        detector.score("data/00-3.npy")
    with pytest.raises(asd.AsdError, match=r"a\.wav"):
        asd.train(manifest).score(write("a.wav", sound(0)), section="00")
    Path("data/clips.csv").unlink()
    shutil.copy("a.wav", "data")
    with pytest.raises(asd.AsdError, match=r"a\.wav"):
        asd.train("data")
