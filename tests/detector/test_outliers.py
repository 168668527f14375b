"""Training clips that are not normal are named, and change nothing."""

from pathlib import Path

import numpy as np
import pytest
from support import RATE, record_folder, sound, write

import asd


def with_hum(seed, hertz=3000):
    return sound(seed) + 0.02 * np.sin(2 * np.pi * hertz * np.arange(2 * RATE) / RATE)


def hall(seed):
    return 0.001 * np.random.default_rng(seed).normal(size=2 * RATE)


ODD = {
    "alike": [with_hum(seed) for seed in (50, 51, 52)],
    "different": [with_hum(50), with_hum(51, 700), sound(52, "impacts")],
    "off": [hall(seed) for seed in range(4)],
    "starting": [sound(seed) * np.linspace(0, 1, 2 * RATE) ** 2 for seed in (50, 51)],
}


def left_out(detector):
    return detector.profile().commissioning.left_out


@pytest.mark.parametrize("kind", ODD)
def test_odd_clips_are_named_and_neither_blind_nor_serve_as_references(kind):
    clean = asd.train(record_folder("pump", range(36))).profile().threshold.usual
    names = [write(f"pump/odd {number}.wav", samples).name for number, samples in enumerate(ODD[kind])]
    detector = asd.train("pump")
    assert [stretch.name for stretch in left_out(detector)] == names
    assert detector.profile().threshold.usual == pytest.approx(clean, abs=0.5)
    assert detector.score(with_hum(100), RATE).anomalous
    assert "normal" not in {detector.score(f"pump/{name}").status for name in names}


def test_healthy_clips_all_stay(detector):
    assert left_out(detector) == []


def test_an_odd_stretch_of_a_long_take_is_named_with_its_time():
    take = sound(0, seconds=80)
    take[30 * RATE : 34 * RATE] += 0.02 * np.sin(np.arange(4 * RATE))
    (stretch,) = left_out(asd.train(write("m/take.wav", take).parent, settings={"window": 2}))
    assert (stretch.name, stretch.start, stretch.end) == ("take.wav", 30, 34)


def test_a_mode_that_many_clips_have_is_normal():
    for seed in range(50, 62):
        write(Path("pump") / f"hum {seed}.wav", with_hum(seed))
    detector = asd.train(record_folder("pump", range(24)))
    assert left_out(detector) == []
    assert not detector.score(with_hum(100), RATE).anomalous


def test_a_trained_recipe_leaves_out_gross_faults_and_keeps_a_long_healthy_tail():
    def left_out_of(sizes):
        rng = np.random.default_rng(0)
        Path("m").mkdir(exist_ok=True)
        for number, size in enumerate(sizes):
            np.save(f"m/{number:03d}.npy", 1 + size * rng.normal(size=16))
        scores = "{s: {members: [arrays], scorer: {class_path: asd.scorers.KNN}}}"
        members = "{arrays: {network: {class_path: asd.nn.ArrayViews}}}"
        Path("r.yaml").write_text(f"members: {members}\nscores: {scores}\noutput: s")
        return [stretch.name for stretch in left_out(asd.train("m", recipe="r.yaml"))]

    tail = np.random.default_rng(0).lognormal(0, 0.8, 100)
    assert left_out_of(tail) == []
    assert left_out_of([*tail, 100, 100]) == ["100.npy", "101.npy"]


def test_a_trained_recipe_leaves_out_clips_of_a_stopped_machine_too():
    options = {"recipe": "baseline-ae", "settings": {"trainer.max_epochs": 3, "data.holdout": 0.5}}
    clean = asd.train(record_folder("pump", range(36)), **options).profile().threshold.usual
    names = [write(f"pump/off {seed}.wav", hall(seed)).name for seed in range(4)]
    detector = asd.train("pump", **options)
    assert set(names) <= {stretch.name for stretch in left_out(detector)}
    assert detector.profile().threshold.usual == pytest.approx(clean, rel=0.2)
    assert detector.score(hall(9), RATE).status in ("stopped", "dead microphone")


def test_a_large_section_loses_its_faults_and_keeps_a_mode_that_recurs_at_a_fixed_interval():
    vectors = np.random.default_rng(0).normal(size=(2500, 16))
    vectors[::5, :8] += 10
    vectors[1:500:5, 8:] += 10
    Path("m").mkdir()
    for number, vector in enumerate(vectors):
        np.save(f"m/{number:04d}.npy", vector)
    assert [stretch.name for stretch in left_out(asd.train("m"))] == [f"{n:04d}.npy" for n in range(1, 500, 5)]


def test_clips_of_a_stopped_machine_change_neither_scores_nor_the_threshold():
    clean = asd.train(record_folder("pump", range(9))).score(with_hum(100), RATE)
    for seed in range(2):
        write(f"pump/off {seed}.wav", hall(seed))
    verdict = asd.train("pump").score(with_hum(100), RATE)
    assert (verdict.score, verdict.threshold) == pytest.approx((clean.score, clean.threshold), abs=1e-4)
