import shutil
from pathlib import Path

import numpy as np
import pytest
from support import RATE, record_folder, sound, write

import asd


@pytest.fixture
def copy(saved):
    return Path(shutil.copytree(saved, "d"))


def with_hum(seed):
    return sound(seed) + 0.01 * np.sin(2 * np.pi * 3000 * np.arange(2 * RATE) / RATE)


def test_a_taught_false_alarm_stays_quiet_and_faults_are_still_found(cli, copy, detector):
    assert detector.score(with_hum(101), RATE).anomalous
    cli("update", copy, write("hum.wav", with_hum(100)))
    updated = asd.Detector.load(copy)
    assert not updated.score("hum.wav").anomalous
    assert not updated.score(with_hum(101), RATE).anomalous
    assert updated.profile().threshold.usual < 1.3 * detector.profile().threshold.usual
    assert updated.score(sound(102, "leak"), RATE).anomalous
    assert "already known" in cli("update", copy, "hum.wav").err


def test_the_sensitivity_is_that_of_training_at_the_new_rate(cli, copy, healthy, detector):
    cli("update", copy, "--false-alarm-rate", 0.3)
    threshold = asd.Detector.load(copy).profile().threshold
    assert threshold == asd.train(healthy, false_alarm_rate=0.3).profile().threshold
    assert threshold.usual < detector.profile().threshold.usual


def test_added_clips_count_towards_the_threshold(cli):
    assert "there are 6" in cli("train", record_folder("m", range(6)), "--out", "d").err
    shutil.rmtree("m")
    assert "there are 12" in cli("update", "d", record_folder("new", range(6, 12))).err


def test_a_failure_changes_nothing(cli, copy):
    before = {path: path.read_bytes() for path in copy.rglob("*.*")}
    cli("update", copy, write("a.wav", sound(100)), write("b.wav", sound(101)[::2], 8000), status=1)
    assert "labelled anomalous" in cli("update", copy, write("abnormal/c.wav", sound(100)), status=1).err
    assert {path: path.read_bytes() for path in copy.rglob("*.*")} == before
