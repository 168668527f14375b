import csv
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from asd.data import Clip
from asd.data.clip import section_name
from asd.evaluation import Outcome, evaluate
from asd.evaluation.metrics import roc_area
from asd.evaluation.published import published


def expected_sections(path):
    machine = None
    for row in csv.reader(path.read_text().splitlines()):
        machine = row[0] if len(row) == 1 else machine
        if row and row[0].isdigit():
            yield machine, row


def shuffled_copy(source, offset):
    shutil.copytree(source, "scores", copy_function=shutil.copyfile, dirs_exist_ok=True)
    Path("scores").chmod(0o755)
    for path in Path("scores").iterdir():
        pairs = [line.split(",") for line in path.read_text().split()]
        random.Random(path.name).shuffle(pairs)
        moved = offset if "anomaly_score" in path.name else 0
        path.write_text("".join(f"{name},{float(value) + moved}\n" for name, value in pairs))
    return "scores"


@pytest.mark.parametrize("offset", [0, -1000])
def test_2022_matches_the_official_evaluator(cli, shared, offset):
    folder = shared / "metrics/2022"
    cli(
        "evaluate",
        "--scores",
        shuffled_copy(folder / "scores", offset),
        "--truth",
        folder / "truth",
        "--json",
        "r.json",
    )
    result = json.loads(Path("r.json").read_text())
    assert result["official"] == pytest.approx(0.6929589900747058, abs=1e-9)
    assert (result["auc"], result["pauc"]) == pytest.approx((0.7428478369113596, 0.6109037385659327), abs=1e-9)
    keys = ["auc", "auc_source", "auc_target", "pauc"]
    keys += [f"{figure}_{domain}" for figure in ("precision", "recall", "f1") for domain in ("source", "target")]
    ours = {(row["machine"], row["section"]): [row[key] for key in keys] for row in result["sections"]}
    theirs = {
        (machine, row[0]): list(map(float, row[1:])) for machine, row in expected_sections(folder / "expected.csv")
    }
    assert len(theirs) == 21
    assert ours == {key: pytest.approx(values, abs=1e-9) for key, values in theirs.items()}


def test_2021_matches_the_baselines_result_file(cli, shared):
    folder = shared / "metrics/2021"
    cli("evaluate", "--scores", shuffled_copy(folder / "scores", 500), "--json", "r.json")
    result = json.loads(Path("r.json").read_text())
    auc, pauc = 0.631231959027734, 0.5356012064630304
    assert (result["auc"], result["pauc"], result["official"]) == pytest.approx(
        (auc, pauc, 2 / (1 / auc + 1 / pauc)), abs=1e-9
    )
    keys = "auc", "pauc", "precision", "recall", "f1"
    ours = {(row["section"], row["domain"]): [row[key] for key in keys] for row in result["sections"]}
    theirs = expected_sections(folder / "expected.csv")
    assert ours == {tuple(row[:2]): pytest.approx(list(map(float, row[2:])), abs=1e-9) for _, row in theirs}


def test_a_missing_row_is_refused(cli, shared):
    path = Path(shuffled_copy(shared / "metrics/2022/scores", 0), "anomaly_score_fan_section_03_test.csv")
    path.write_text("\n".join(path.read_text().split()[1:]))
    result = cli("evaluate", "--scores", "scores", "--truth", shared / "metrics/2022/truth", status=1)
    assert f"{path.name}: no row for" in result.err


def test_2020_takes_arithmetic_means():
    def section(name, scores):
        return [
            Outcome("fan", name, None, anomaly, score) for anomaly, score in zip([False, True], scores, strict=True)
        ]

    result = evaluate(section("00", [0, 1]) + section("02", [1, 1]))
    assert (result["rules"], result["auc"], result["official"]) == (2020, 0.75, pytest.approx(0.75))


@given(st.lists(st.tuples(st.booleans(), st.integers(25, 40)), max_size=60), st.sampled_from([None, 0.1]))
def test_areas_match_scikit_learn(pairs, max_fpr):
    assume(len({anomaly for anomaly, _ in pairs}) == 2)
    outcomes = [Outcome("m", "00", None, anomaly, float(score)) for anomaly, score in pairs]
    expected = roc_auc_score(*zip(*pairs, strict=True), max_fpr=max_fpr)
    assert roc_area(outcomes, max_fpr) == pytest.approx(expected, abs=1e-12)


def test_published_figures_go_only_beside_the_whole_set(shared):
    from dataclasses import replace

    from asd.data.names import parse_name

    def development(year) -> tuple[list[Clip], list[Clip]]:
        names = [Path(name) for name in (shared / f"names/dcase{year}.txt").read_text().split()]
        machines = "ToyCar", "ToyTrain", "bearing", "fan", "gearbox", "slider", "valve"
        clips = [replace(parse_name(name), machine=name.parts[0]) for name in names if name.parts[0] in machines]
        return [clip for clip in clips if clip.trainable], [clip for clip in clips if clip.testable]

    training, tested = development(2023)
    assert published(training, tested)[1]["autoencoder baseline, MSE"] == 55.02
    assert published(training[1:], tested) is None
    assert published(*development(2024)) is None


def test_the_later_years_sets_are_recognised(shared):
    def whole(machines):
        clips = [Clip(Path(machine, "train/a.wav"), machine) for machine in machines]
        return published(clips * 1000, clips * 200)

    development = "ToyCar", "ToyTrain", "bearing", "fan", "gearbox", "slider", "valve"
    machines = {name.split("/")[0] for name in (shared / "names/dcase2024.txt").read_text().split()}
    assert whole(machines - set(development))[0] == "DCASE 2024 evaluation"
    assert whole(development) is None
    Path("ToyCar/supplemental").mkdir(parents=True)
    assert whole(development)[0] == "DCASE 2025 development"


def test_the_2020_set_is_recognised(shared):
    training = [
        Clip(Path(), path.stem, section_name(key.split("/")[0]))
        for path in (shared / "dcase2020-features").glob("*.npz")
        for key, arrays in np.load(path).items()
        for _ in range(len(arrays) * key.endswith("train"))
    ]
    assert published(training, training)[0] == "DCASE 2020 development"
    assert published(training[1:], training) is None


def test_the_official_baselines_file_names_give_the_same_result(cli, shared):
    source = next((shared / "metrics/2022").rglob("anomaly_score_*.csv")).parent
    truth = next((shared / "metrics/2022").rglob("ground_truth_data")).parent
    Path("baseline").mkdir()
    for path in [*source.glob("anomaly_score_*.csv"), *source.glob("decision_result_*.csv")]:
        name = re.sub("(score|result)_", r"\1_DCASE2022T2", path.stem, count=1)
        shutil.copyfile(path, last := f"baseline/{name}_seed13711_id(0_)_Eval.csv")
    evaluate_in = ["evaluate", "--truth", truth, "--scores"]
    assert cli(*evaluate_in, "baseline").out == cli(*evaluate_in, source).out
    shutil.copyfile(last, last.replace("13711", "13591").replace("decision_result", "anomaly_score"))
    assert "same section" in cli(*evaluate_in, "baseline", status=1).err
