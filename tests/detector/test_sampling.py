"""A section with more windows than a detector keeps."""

from collections import Counter

import pytest
from support import RATE, sound, write

import asd
from asd.detector import sampling


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_WINDOWS", 24)
    for seed in range(83):
        name = f"section_00_{'target' if seed < 3 else 'source'}_train_normal_{seed:04d}.wav"
        write(f"data/fan/train/{name}", sound(seed, seconds=1, kind="impulsive" if seed < 3 else "tonal"))


def test_a_sample_keeps_the_rare_domain_whole_and_detects(large):
    detector = asd.train("data", report=False)
    domains = Counter(record.name.split("_")[2] for record in detector.profile().records)
    assert domains["target"] == 3
    assert 21 <= domains["source"] <= 24
    assert not detector.score(sound(100, seconds=1, kind="impulsive"), RATE).anomalous
    assert detector.score(sound(101, "impacts", seconds=1), RATE).anomalous


def test_a_clip_that_was_not_drawn_can_be_taught(large, cli):
    assert "of its 83 windows are drawn" in cli("train", "data", "--out", "detector").err
    known = {record.name for record in asd.Detector.load("detector").profile().records}
    name = min({f"section_00_source_train_normal_{seed:04d}.wav" for seed in range(3, 83)} - known)
    cli("update", "detector", f"data/fan/train/{name}")
    assert {record.name for record in asd.Detector.load("detector").profile().records} == known | {name}


def test_a_networks_training_clips_stay_known_and_held_out_ones_set_the_threshold(large):
    settings = {"trainer.max_epochs": 1, "data.min_batches": 1}
    section = asd.train("data", recipe="baseline-ae", settings=settings, report=False).profile()
    assert not section.in_sample
    assert section.commissioning.held_out >= 8
    assert sum(not record.scores for record in section.records) == 83 - 20
