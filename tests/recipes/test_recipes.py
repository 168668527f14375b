import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from support import RATE, record_folder, rows, small_ast, sound

import asd
from asd import shipped
from asd.clips import read_clips, read_training_clips
from asd.data import Clip
from asd.data.splits import cross_validate
from asd.recipes.execution import slot_environment
from asd.recipes.recipe import Recipe
from asd.recipes.tuning import best_weights, convex_grid

AE = ["--recipe", "baseline-ae", "--quick"]


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Fits that the tests share, as recipes do."""
    return tmp_path_factory.mktemp("work") / "fits"


def finished(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(folder).glob("*/done")}


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped.names("recipes"))
def test_every_recipe_trains_saves_loads_scores_and_evaluates(cli, tiny, work, name):
    encoder = None
    if name.startswith("encoder"):
        small_ast(encoder := "ast")
    recipe = Recipe.load(name, quick=True, encoder=encoder)
    trained = asd.train(tiny / "tonal", "d", recipe=recipe, work=work)
    shutil.rmtree("ast", ignore_errors=True)
    cli("score", "d", tiny / "tonal/test", "--out", "scores.csv")
    scores = {row["path"]: float(row["score"]) for row in rows("scores.csv")}
    assert len(set(scores.values())) == 16
    for path, score in list(scores.items())[::5]:
        spread = trained.profile(section=Path(path).name[8:10]).scale.spread
        assert trained.score(path).score == pytest.approx(score, abs=2e-3 * spread)
    assert "quick trial" in cli("evaluate", "d", tiny / "tonal", "--json", "r.json").err
    assert len(json.loads(Path("r.json").read_text())["sections"]) == 2
    assert name in cli("recipes").out


@pytest.mark.slow
def test_best_is_the_default_until_there_are_clips_enough_for_its_network(tiny, healthy, detector):
    samples = sound(100, "leak")
    for settings in {}, {"members.multiresolution.min_clips": 5}:  # too few clips; nothing to classify
        assert asd.train(healthy, recipe="best", settings=settings).score(samples, RATE) == detector.score(
            samples, RATE
        )
    trained = asd.train(tiny, recipe=Recipe.load("best", settings, quick=True))
    assert len({network for profile in trained.sections.values() for network in profile.networks.values()}) == 2


def test_the_clips_that_best_needs_are_counted_one_by_one_although_they_form_takes(cli):
    paths = sorted(record_folder("clips", range(24)).iterdir())
    lines = [f"{path},{number // 3},{number // 12}" for number, path in enumerate(paths)]
    Path("clips.csv").write_text("\n".join(["path,take,speed", *lines]))
    command = "train", "clips.csv", "--recipe", "best", "--quick", "--dry-run", "--out", "d", "--set"
    assert "1 of 1 fits to do" in cli(*command, "members.multiresolution.min_clips=24").out
    assert "needs 25 clips to help, and there are 24" in cli(*command, "members.multiresolution.min_clips=25").err


def test_wang_carries_the_papers_tables(shared):
    lines = [line.split("\t") for line in (shared.parent / "papers/wang2022-ensemble.txt").read_text().splitlines()]
    machines = next(line for line in lines if line[1:2] == ["ToyCar"])[1:]
    table = {
        key: [line[1:] for line in lines if line[0] == key]
        for key in ("Num_FFT", "Num_Mels", "Hop length", "Distance metric")
    }
    weights = np.array([line[3:7] for line in lines if len(line) > 6 and line[1].endswith("weight")], float)
    for variant in range(4):
        recipe = Recipe.load("wang2022", variant=f"system{variant + 1}")
        ours = [weight for machine in machines for weight in recipe.system(machine).scores["ensemble"].fuse.values()]
        assert ours == weights[:, variant].tolist()
    for column, machine in enumerate(machines):
        system = recipe.system(machine)
        model = system.members["classifier-fcnn"].model["init_args"]
        frontend = model["frontend"]["init_args"]["spectrogram"]["init_args"]
        ours = [str(frontend.get(key, "N/A")) for key in ("n_fft", "n_mels", "hop_length")]
        assert ours == [table[key][0][column] for key in ("Num_FFT", "Num_Mels", "Hop length")]
        assert model["optimizer"]["class_path"].endswith("SGD") == (machine == "bearing")
        ks = [system.scores[f"{name}-distance"].scorer["init_args"]["k"] for name in ("classifier", "autoencoder")]
        assert ks == [1 if row[column] == "Top1" else 5 for row in table["Distance metric"]]
    assert set(recipe.system("pump").scores["ensemble"].fuse.values()) == {0.25}


def test_a_dry_run_lists_the_fits_and_skips_members_of_weight_0(cli, tiny):
    shutil.copytree(tiny / "tonal", "bearing")
    small_ast("ast")
    out = cli("train", "bearing", "--out", "d", "--recipe", "wang2022", "--quick", "--dry-run", "--encoder", "ast").out
    assert "12 of 12 fits to do" in out
    assert not re.search("autoencoder|ssast", out)
    assert not Path("d").exists()
    assert not Path("d.fits").exists()


def test_too_small_a_disk_stops_training_at_the_start(cli, tiny, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    assert "GB are free" in cli("train", tiny, "--out", "d", *AE, status=1).err
    assert not finished("d.fits")


@pytest.mark.slow
def test_only_what_is_missing_or_changed_is_done_again(cli, tiny):
    shutil.copytree(tiny, "data")
    cli("train", "data", "--out", "d", *AE)
    first = finished("d.fits")
    cli("train", "data", "--out", "d", "--recipe", "baseline-ae-mahalanobis", "--quick")
    assert finished("d.fits") == first
    for path in sorted(Path("data/tonal/train").iterdir())[:4]:
        path.unlink()
    cli("train", "data", "--out", "d", *AE)
    assert [name.split("-")[0] for name in finished("d.fits").keys() - first] == ["autoencoder_tonal"]
    cli("train", "data", "--out", "d", *AE, "--set", "model.optimizer.lr=1e-4")
    assert len(finished("d.fits")) == 5


@pytest.mark.slow
def test_a_fit_is_done_again_when_a_plugins_code_changes_or_on_request(cli, healthy, monkeypatch):
    source = "import asd.training\nclass Error(asd.training.SquaredError):\n    pass\n"
    Path("my_loss.py").write_text(source)
    monkeypatch.syspath_prepend(Path.cwd())
    train = ["train", healthy, "--out", "d", *AE, "--set", "model.objectives=[{class_path: my_loss.Error}]"]
    assert "0 of 1 fits" in cli(*train).err
    assert "1 of 1 fits" in cli(*train).err
    assert "0 of 1 fits" in cli(*train, "--refit").err
    Path("my_loss.py").write_text(source + "# changed\n")
    assert "0 of 1 fits" in cli(*train).err


@pytest.mark.slow
def test_a_fit_is_done_again_when_its_encoder_changes(cli, tiny):
    train = ["train", tiny / "tonal", "--out", "d", "--recipe", "wang2022-classifier", "--quick", "--encoder", "ast"]
    train += ["--set", "scores.classifier.members=[classifier-tdnn]"]
    small_ast("ast")
    cli(*train)
    assert "1 of 1 fits" in cli(*train).err
    small_ast("ast")
    assert "0 of 1 fits" in cli(*train).err


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ("{config: mlp}", "none of this network's objectives trains"),
        ("{config: tdnn, per: section, model.target: condition}", "needs a class for .* something else"),
    ],
)
def test_a_scorer_that_would_read_noise_or_a_constant_is_refused(cli, tiny, member, cause):
    scores = "{s: {members: [net], scorer: {class_path: asd.scorers.LogOdds}}}"
    Path("r.yaml").write_text(f"members: {{net: {member}}}\nscores: {scores}\noutput: s")
    assert re.search(cause, cli("train", tiny, "--out", "d", "--recipe", "r.yaml", status=1).err)


def test_a_failed_fit_loses_no_finished_one(cli, tiny, monkeypatch):
    from asd.training import Reconstruction

    def fail_for_one_machine(task):
        if task.trainer.datamodule.scope.machine == "impulsive":
            raise RuntimeError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(Reconstruction, "on_train_epoch_start", fail_for_one_machine)
        assert "out of memory" in cli("train", tiny, "--out", "d", *AE, status=1).err
    survivor = finished("d.fits")
    cli("train", tiny, "--out", "d", *AE)
    assert len(survivor) == 1
    assert survivor.items() < finished("d.fits").items()


def test_snapshots_are_stored_once_and_the_detector_outlives_its_fits(cli, tiny):
    changes = "--set", "model.last_epochs=2"
    cli("train", tiny / "tonal", "--out", "d", *AE, *changes)
    snapshots = {path.stat().st_ino for path in Path("d.fits").rglob("epoch-*.safetensors")}
    assert len(snapshots) == 2
    assert snapshots < {path.stat().st_ino for path in Path("d/tensors").iterdir()}
    shutil.rmtree("d.fits")
    assert asd.Detector.load("d").score(sound(0, seconds=1), RATE, section=0).score > 0


def test_clips_that_a_network_trained_on_are_not_evaluated(cli, healthy):
    shutil.copytree(healthy, "pump/normal")

    record_folder("pump/abnormal", [100, 101], fault="tone")
    cli("train", "pump", "--out", "d", *AE)
    err = cli("evaluate", "d", "pump").err
    assert "6 clips were in the training data" in err
    assert "18 clips are left out" in err


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [("acic", "no attribute"), ("wang2022", "at least two sections"), ("wang2022-binary", "negatives")],
)
def test_a_recipe_that_does_not_suit_the_data_names_one_that_does(cli, healthy, recipe, cause):
    err = cli("train", healthy, "--out", "d", "--recipe", recipe, status=1).err
    assert cause in err
    assert "Recipes that suit it: default" in err
    assert not Path("d.fits").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("include: default\nouptut: x", r"unknown key 'ouptut' \(known: .*output"),
        ("include: defualt", r"unknown recipe 'defualt' \(known: .*default"),
        ("include: default\noutput: x", "unknown score 'x'"),
        ("include: default\nscores: {views: {fuse: {views: 1}}}", "fused into itself"),
        ("include: default\nscores: {peaks: {scorer: {init_args: {kk: 1}}}}", "kk"),
        ("include: baseline-ae\nmembers: {autoencoder: {trainer: {max_epoch: 1}}}", "max_epoch"),
        ("include: r.yaml", "includes itself"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(cli, healthy, text, message):
    Path("r.yaml").write_text(text)
    assert re.search(message, cli("train", healthy, "--out", "d", "--recipe", "r.yaml", status=1).err)


def test_parallel_fits_get_gpus_of_their_own():
    gpus = ["4", "5", "6", "7"]
    assert [slot_environment(slot, 2, 2, gpus)["CUDA_VISIBLE_DEVICES"] for slot in (0, 1)] == ["4,5", "6,7"]


@pytest.mark.slow
def test_a_benchmark_agrees_with_evaluate_and_sweeps(cli, tiny):
    cli("benchmark", tiny, "--sweep", "scores.views.fuse.peaks=1,9", "--out", "b")
    cli("train", tiny, "--out", "d")
    cli("evaluate", "d", tiny, "--json", "r.json")
    table = {row["figure"]: list(row.values())[2:] for row in rows("b/benchmark.csv")}
    usual, swept = map(float, table["official score"])
    assert usual == pytest.approx(100 * json.loads(Path("r.json").read_text())["official"], abs=0.05)
    assert swept != usual
    low, high = map(float, table["95% interval"][0].split(" to "))
    assert low < usual < high
    assert Path("b/benchmark.md").read_text().startswith("| machine")


def test_data_without_a_split_is_cross_validated(shared):
    folds = list(cross_validate(read_training_clips(shared / "mimii/pump"), read_clips(shared / "mimii/pump"), 5))
    assert all(len(training) == 16 and not set(training) & set(tested) for training, tested in folds)
    assert len({clip for _, tested in folds for clip in tested if clip.label == "normal"}) == 20


def test_the_grid_search_finds_the_one_mix_that_separates():
    grid = np.array(list(convex_grid(3, 10))) / 10
    assert len(grid) == 66
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    noise = rng.normal(0, 50, (2, 200))
    table = np.stack([labels + 3 * noise[0], labels - 7 * noise[0], noise[1]], 1)
    clips = [Clip(Path(), label="anomaly" if label else "normal") for label in labels]
    assert best_weights(clips, table, np.ones(200, bool), grid).tolist() == [0.7, 0.3, 0]


@pytest.mark.parametrize("options", [[], ["--choose"]])
def test_a_tuned_recipe_retrains_nothing_and_gives_the_tuned_score(cli, tiny, work, options):
    out = cli(
        "tune", tiny / "tonal", "--recipe", "acic-ensemble", "--quick", "--out", "t.yaml", "--work", work, *options
    ).out
    weights = yaml.safe_load(Path("t.yaml").read_text())["machines"]["tonal"]["scores.ensemble.fuse"]
    assert sum(weights.values()) == pytest.approx(1)
    assert "Cross-validated" in out
    before = finished(work)
    cli("train", tiny / "tonal", "--recipe", "t.yaml", "--out", "d", "--work", work)
    assert finished(work) == before
    assert cli("evaluate", "d", tiny / "tonal").out.split()[-1] == re.search(r"weights: (\S+)\nCross", out)[1]


@pytest.mark.slow
def test_compact_wang_has_a_trunk_per_backbone_small_files_and_a_head_per_section(tiny):
    only = {"scores.binary.members": ["binary-tdnn"], "trainer.max_epochs": 4, "data.min_batches": 8, "model.lr": 0.01}
    detector = asd.train(tiny, "d", recipe=Recipe.load("wang2022-binary", only, "compact", quick=True))
    checkpoints = sorted(Path("d.fits").glob("*/checkpoints/last.ckpt"))
    assert len(checkpoints) == 2  # one for each machine, where the paper has one for each section
    stored = torch.load(checkpoints[0])
    snapshot = load_file(max(checkpoints[0].parent.glob("snapshots/*")))
    assert stored["optimizer_states"] == []
    assert snapshot["head.weight"].dtype == torch.float16
    for name, value in snapshot.items():
        torch.testing.assert_close(value.float(), stored["state_dict"][f"network.{name}"].float(), rtol=1e-3, atol=1e-6)
    clips = [clip for clip in read_clips(tiny / "tonal") if clip.testable and clip.label == "normal"]
    for section in "00", "01":
        scores = [detector.score(clip.path, machine="tonal", section=section).score for clip in clips]
        assert roc_auc_score([clip.section != section for clip in clips], scores) > 0.9

    (checkpoints[0].parents[1] / "done").unlink()  # as if it had been killed after its last checkpoint
    again = asd.train(tiny, "d", recipe=Recipe.load("wang2022-binary", only, "compact", quick=True))
    assert again.score(clips[0].path).score == pytest.approx(detector.score(clips[0].path).score)
