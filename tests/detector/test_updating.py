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
    assert "there are 6" in cli("train", record_folder("m", range(6)), "--out", "d").out
    shutil.rmtree("m")
    assert "there are 12" in cli("update", "d", record_folder("new", range(6, 12))).out


def test_a_failure_changes_nothing(cli, copy):
    before = {path: path.read_bytes() for path in copy.rglob("*.*")}
    cli("update", copy, write("a.wav", sound(100)), write("b.wav", sound(101)[::2], 8000), status=1)
    assert "labelled anomalous" in cli("update", copy, write("abnormal/c.wav", sound(100)), status=1).err
    assert {path: path.read_bytes() for path in copy.rglob("*.*")} == before


def test_update_says_how_strange_a_clip_was_and_undo_restores_the_scores(cli, copy, detector):
    faulty = write("leak.wav", sound(100, "leak"))
    said = cli("update", copy, faulty, write("fine.wav", sound(101))).out.splitlines()
    assert said[2].split()[::4] == ["leak.wav", "anomalous"]
    assert float(said[2].split()[1]) == pytest.approx(detector.score(faulty).score, abs=0.01)
    assert said[3].split()[::4] == ["fine.wav", "normal"]
    assert not asd.Detector.load(copy).score(faulty).anomalous
    assert "taught leak.wav, fine.wav" in cli("update", copy, "--history").out
    cli("update", copy, "--undo")
    assert asd.Detector.load(copy).score(faulty) == detector.score(faulty)
    assert "no change" in cli("update", copy, "--undo", status=1).err


def test_a_clip_that_would_hide_known_faults_is_refused(cli, healthy, detector):
    shutil.copytree(healthy, "pump/normal")
    for seed in range(200, 204):
        write(f"pump/anomaly/{seed}.wav", with_hum(seed))
    assert "finds 4 of 4 known faults" in cli("train", "pump", "--out", "d").out
    assert asd.Detector.load("d").profile().threshold == detector.profile().threshold
    assert "would hide 4 of the 4" in cli("update", "d", write("hum.wav", with_hum(100)), status=1).err
    assert asd.Detector.load("d").score("hum.wav").anomalous
    assert "finds 0 of 4" in cli("update", "d", "hum.wav", "--force").out


def test_a_rare_mode_that_was_left_out_can_be_taught_back(cli, healthy):
    write(shutil.copytree(healthy, Path("pump")) / "hum.wav", with_hum(100))
    assert "Left out: hum.wav" in cli("train", "pump", "--out", "d").out
    assert asd.Detector.load("d").score(with_hum(101), RATE).anomalous
    assert "Left out" not in cli("update", "d", "pump/hum.wav").out
    assert not asd.Detector.load("d").score(with_hum(101), RATE).anomalous


def test_training_again_keeps_what_was_taught_or_names_it(cli, copy, healthy):
    cli("update", copy, write("hum.wav", with_hum(100)))
    cli("train", healthy, "--out", copy)
    assert not asd.Detector.load(copy).score(with_hum(101), RATE).anomalous
    Path("hum.wav").unlink()
    assert "hum.wav" in cli("train", healthy, "--out", copy).err
    cli("update", copy, "--undo")
    assert not asd.Detector.load(copy).score(with_hum(101), RATE).anomalous


def test_a_machine_is_added_and_the_other_keeps_its_scores(cli, copy, healthy, detector):
    cli("update", copy, record_folder("press", range(8), kind="impulsive"), "--add")
    both, strikes = asd.Detector.load(copy), sound(100, kind="impulsive")
    assert both.score(strikes, RATE, machine="pump") == detector.score(strikes, RATE)
    assert both.score(strikes, RATE, machine="press") == asd.train("press").score(strikes, RATE)
    assert "press" in cli("update", copy, "press", "--add", status=1).err
    assert "also held press/00" in cli("train", healthy, "--out", copy).err


def test_teaching_a_stopped_machine_is_named(cli, copy):
    assert "a machine that stops may now pass" in cli("update", copy, write("off.wav", 0.1 * sound(100))).err
