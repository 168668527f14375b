"""Thresholds of long recordings, and the status that every interface gives."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from support import RATE, rows, running, sound, write

import asd
from asd.clips import read_clips
from asd.deploy.server import create_app
from asd.detector.decision import Decision
from asd.detector.scale import Scale
from asd.detector.threshold import Threshold
from asd.detector.verdict import STATUSES
from asd.recipes.recipe import Recipe
from asd.synthetic import Size, generate

RULES = Decision(2.0, Scale(0.0, 1.0), Threshold(3.0, [1.0], [3.0], 1.0, 0.0))


def with_bangs(times, seconds=20):
    samples, rng = sound(100, seconds=seconds), np.random.default_rng(0)
    for time in times:
        samples[int(time * RATE) :][:3200] += 3 * samples.std() * rng.normal(size=3200)
    return samples


def with_level(decibels):
    samples = sound(100, seconds=20)
    samples[8 * RATE : 14 * RATE] *= 10 ** (decibels / 20)
    return samples


CASES = {
    "normal": sound(100, seconds=20),
    "anomalous": sound(100, "impacts", seconds=20),
    "interference": with_bangs([8.5]),
    "stopped": with_level(-20),
    "dead microphone": with_level(-60),
}


def test_the_threshold_of_many_windows_follows_simes():
    lines = 3 + np.log(16 / np.r_[1, 1:16])
    scores = np.zeros((3, 16, 3))
    scores[1, :4, 0], scores[2, :4, 0] = lines[3] - 0.01, lines[3] + 0.01
    decided = RULES(torch.tensor(scores), torch.tensor(2.0, dtype=torch.float64))
    np.testing.assert_allclose(decided.threshold, lines[[0, 0, 3]], rtol=1e-6)
    assert [STATUSES[code] for code in decided.status] == ["normal", "normal", "anomalous"]


def test_a_fault_that_lasts_is_not_excused_by_the_recordings_length():
    decided = RULES(torch.full((1, 10_000, 3), 3.1), torch.tensor(2.0))
    assert decided.score > decided.threshold


@pytest.mark.parametrize("status", STATUSES)
def test_only_normal_sound_and_interference_pass(detector, status):
    verdict = detector.score(CASES[status], RATE)
    assert (verdict.status, verdict.anomalous) == (status, status not in ("normal", "interference"))
    if status in ("stopped", "dead microphone"):
        assert 7 <= verdict.start < verdict.end <= 15
    if status == "stopped":
        assert verdict.start <= 8


def test_a_lone_bang_is_interference_with_its_time_and_counts_once_it_recurs(detector):
    for seconds, time in (20, 8.5), (2, 0.3), (2, 1.4):
        verdict = detector.score(with_bangs([time], seconds), RATE)
        assert verdict.status == "interference"
        assert verdict.start - 0.1 <= time <= verdict.end - 0.1 <= verdict.start + 1
    assert detector.score(with_bangs([2.5, 6.5, 10.5]), RATE).status == "anomalous"


def test_a_mild_event_is_interference_however_long_the_recording():
    rules = replace(RULES, passing=RULES.threshold)
    for count in 1, 11, 719:
        scores = torch.zeros(1, count, 3)
        scores[0, count // 2, 1] = 3.1
        decided = rules(scores, torch.tensor(2.0))
        assert (STATUSES[decided.status], bool(decided.score > decided.threshold)) == ("interference", False)


def test_a_fault_is_not_hidden_by_a_stop_or_a_bang(detector):
    faulty = CASES["anomalous"].copy()
    faulty[14 * RATE :] *= 0.1
    assert detector.score(faulty, RATE).status == "anomalous"
    assert detector.score(sound(100, "impacts") + with_bangs([1], 2) - sound(100), RATE).status == "anomalous"


@pytest.mark.slow
def test_every_interface_gives_the_same_status(cli, saved, detector):
    paths = [write(f"new/{number}.wav", CASES[status], subtype="FLOAT") for number, status in enumerate(STATUSES)]
    cli("score", saved, "new", "--out", "scores.csv")
    assert [row["status"] for row in rows("scores.csv")] == list(STATUSES)

    with running(create_app(detector)) as client:
        answers = [client.post("/score", files={"file": (path.name, path.read_bytes())}).json() for path in paths]
    assert [answer["status"] for answer in answers] == list(STATUSES)

    cli("export", saved, "--status", "--out", "m.onnx")
    _, _, codes = onnxruntime.InferenceSession("m.onnx").run(None, {"waveform": np.stack([*map(CASES.get, STATUSES)])})
    assert codes.tolist() == list(range(len(STATUSES)))

    events = [json.loads(line) for line in cli("monitor", saved, "new", "--once", "--settle", 0).out.splitlines()]
    for path, status in zip(paths, STATUSES, strict=True):
        assert {event["status"] for event in events if event["source"].endswith(path.name)} - {"normal"} == {status} - {
            "normal"
        }


@pytest.mark.slow
def test_the_target_domain_sets_the_threshold_although_a_network_was_trained_on_all_its_clips(tmp_path):
    data = generate(tmp_path, Size(train=1000, test=96, sections=1, seconds=1), 1, ["impulsive"])
    settings = {"members.multiresolution.trainer.max_epochs": 1}
    detector = asd.train(data, recipe=Recipe.load("best", settings, quick=True), report=False)
    healthy = [
        clip for clip in read_clips(data) if (clip.split, clip.domain, clip.label) == ("test", "target", "normal")
    ]
    assert len(detector.profile().networks) == 2
    default = asd.train(data, report=False)  # it holds out every clip
    ours, theirs = (sum(verdict.anomalous for verdict in own.score_clips(healthy)) for own in (detector, default))
    assert ours <= theirs + 5  # of 48
    assert not any(record.scores for record in detector.profile().records if "_target_" in record.name)
