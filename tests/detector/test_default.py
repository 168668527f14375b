"""What the default recipe promises, on synthetic machines."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr
import torch
from scipy.stats import binom
from support import RATE, record_folder, sound, write

import asd
from asd.detector.threshold import upper_bound
from asd.recipes.recipe import Recipe


def test_five_clips_are_enough_and_it_says_how_many_the_rate_needs(caplog):
    detector = asd.train(record_folder("five", range(5)))
    assert "needs 19 held-out clips and there are 5" in caplog.text
    assert sum(detector.score(sound(seed), RATE).anomalous for seed in range(100, 140)) <= 4
    assert detector.score(sound(100, "impacts"), RATE).anomalous


def test_gain_drift_is_no_alarm_and_a_change_of_level_is_one():
    def steady(seed):
        return 0.02 * (samples := sound(seed)) / samples.std()

    for seed in range(10):
        write(f"steady/{seed}.wav", steady(seed), subtype="FLOAT")
    detector = asd.train("steady")
    verdicts = {db: detector.score(steady(50) * 10 ** (db / 20), RATE) for db in (0, -2, 2, -10, 10)}
    assert [verdict.anomalous for verdict in verdicts.values()] == [False, False, False, True, True]
    assert verdicts[2].score == pytest.approx(verdicts[0].score, abs=1e-3)


def test_a_fault_at_12_khz_is_caught_and_narrower_audio_is_refused():
    detector = asd.train(record_folder("wide", range(10), rate=48000, seconds=1))
    normal = sound(50, rate=48000, seconds=1)
    whine = normal + 0.002 * np.sin(2 * np.pi * 12000 * np.arange(48000) / 48000)
    assert [detector.score(samples, 48000).anomalous for samples in (normal, whine)] == [False, True]
    assert detector.score(soxr.resample(normal, 48000, 44100), 44100).score == pytest.approx(
        detector.score(normal, 48000).score, abs=0.05
    )
    with pytest.raises(asd.AsdError, match="recorded at 16000 Hz, which lacks the band"):
        detector.score(sound(50, seconds=1), RATE)


@pytest.mark.slow
def test_long_recordings_are_seldom_flagged_for_their_length_and_one_faulty_window_is_found():
    normal = []
    for kind in "tonal", "impulsive", "broadband":
        detector = asd.train(record_folder(kind, range(30), seconds=10, kind=kind))
        recordings = [sound(seed, seconds=300, kind=kind) for seed in (70, 71)]
        normal += [detector.score(recording, RATE) for recording in recordings]
        recordings[1][100 * RATE : 110 * RATE] = sound(72, "impacts", seconds=10, kind=kind)
        verdict = detector.score(recordings[1], RATE)
        assert verdict.anomalous
        assert 90 < verdict.start < 110
        assert verdict.end - verdict.start == pytest.approx(10)
    assert sum(verdict.anomalous for verdict in normal) <= 1  # two of six would be rare at a rate of 5%


def test_short_clips_keep_the_false_alarm_rate(detector):
    assert sum(detector.score(sound(seed)[: RATE * 6 // 10], RATE).anomalous for seed in range(100, 160)) <= 7
    with pytest.raises(asd.AsdError, match="too short to score"):
        detector.score(sound(0)[: RATE // 4], RATE)


def test_one_long_training_recording_is_cut_into_windows(caplog):
    write("long/a.wav", sound(0, seconds=120))
    detector = asd.train("long")
    assert "day-to-day variation is unmeasured" in caplog.text
    assert detector.profile().audio.window == 10
    assert detector.score(sound(1, "tone", seconds=10), RATE).anomalous


def test_copies_do_not_lower_the_threshold(healthy, detector):
    shutil.copytree(healthy, "pump")
    for seed in range(24):
        shutil.copy(f"pump/{seed:04d}.wav", f"pump/copy {seed}.wav")
    assert asd.train("pump").profile().threshold == detector.profile().threshold
    for seed in range(24):
        write(f"pump/quieter {seed}.flac", 0.9 * sound(seed))
    profile = asd.train("pump").profile()
    assert len(profile.records) == 24
    assert profile.threshold.usual == pytest.approx(detector.profile().threshold.usual, rel=0.2)


@pytest.mark.parametrize("triggered", [False, True])
def test_recordings_of_a_clockwork_machine_are_not_taken_for_copies(triggered):
    rng = np.random.default_rng(0)
    cycle = 0.1 * rng.normal(size=RATE // 2) * np.exp(-np.arange(RATE // 2) / 200)
    for number in range(8):
        strikes = np.roll(np.tile(cycle, 8), 0 if triggered else rng.integers(RATE))
        write(f"m/{number}.wav", strikes + rng.normal(0, 2e-3, 4 * RATE))
    assert len(asd.train("m").profile().records) == 8


def test_no_threshold_is_out_of_a_blatant_faults_reach(detector):
    blatant = detector.score(30 * sound(100), RATE).score
    assert detector.profile().decision.lines(30_000, torch.tensor(2.0))[0] < blatant
    assert asd.train(record_folder("m", range(8)), false_alarm_rate=1e-12).score(30 * sound(100), RATE).anomalous


def test_silence_is_never_normal(detector):
    with pytest.raises(asd.AsdError, match="digital silence"):
        detector.score(np.zeros(2 * RATE), RATE)
    verdict = detector.score(np.r_[sound(100, seconds=4), np.zeros(4 * RATE)], RATE)
    assert verdict.anomalous
    assert verdict.start == 3


def test_a_dropout_is_never_normal_unless_healthy_clips_have_them():
    def gated(seed):
        return np.r_[sound(seed, seconds=1), np.zeros(RATE)]

    deaf = {"scores.views.fuse": {name: int(name == "level") for name in Recipe.load().system().scores["views"].fuse}}
    write(record_folder("m", range(30)) / "one dropout.wav", gated(30))
    detector = asd.train("m", settings=deaf)
    assert [detector.score(samples, RATE).anomalous for samples in (sound(100), 1.4 * gated(100))] == [False, True]
    for seed in range(20):
        write(f"gated/{seed}.wav", gated(seed))
    assert not asd.train("gated").score(gated(100), RATE).anomalous


@pytest.mark.parametrize("seconds", [0.5, 0.7, 1, 1.4, 2, 2.1, 2.3, 2.9, 3.1, 4, 7, 30, 200])
def test_a_lasting_fault_is_found_at_every_length(detector, seconds):
    healthy = sound(100, seconds=max(seconds, 2))[: round(seconds * RATE)]
    faulty = healthy + 0.5 * healthy.std() * np.sin(np.arange(len(healthy)))
    assert [detector.score(samples, RATE).anomalous for samples in (healthy, faulty)] == [False, True]


def test_a_stray_file_of_a_low_rate_does_not_narrow_the_detector(healthy, detector, caplog):
    write(shutil.copytree(healthy, Path("pump")) / "phone.wav", sound(50, rate=8000), 8000)
    assert asd.train("pump").score(sound(100, "leak"), RATE) == detector.score(sound(100, "leak"), RATE)
    assert "phone.wav is left out" in caplog.text


def test_too_little_sound_is_refused():
    with pytest.raises(asd.AsdError, match="at least 5 recordings"):
        asd.train(record_folder("few", range(3)))


@pytest.mark.parametrize("count", [3, 8, 19, 100])
@pytest.mark.parametrize("shape", ["normal", "gumbel"])
def test_the_bound_is_passed_about_as_often_as_asked_or_less(count, shape):
    scores = getattr(np.random.default_rng(0), shape)(size=(4000, count + 1))
    passed = np.mean([row[0] > upper_bound(row[1:], 0.05) for row in scores])
    assert passed < (0.065 if count >= 8 or shape == "normal" else 0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("default", {"tolerance": None}), ("baseline-ae", {"trainer.max_epochs": 3, "data.holdout": 0.5})],
)
def test_the_false_alarm_rate_on_a_thousand_unseen_clips(recipe, settings):
    detector = asd.train(record_folder(Path("many"), range(600), seconds=1), recipe=recipe, settings=settings)
    alarms = sum(detector.score(sound(seed, seconds=1), RATE).anomalous for seed in range(1000, 2000))
    assert 10 < alarms <= binom.ppf(0.999, 1000, 0.05) + 15  # the threshold is a sample too


@pytest.mark.slow
def test_the_tolerance_keeps_the_rate_on_a_thousand_clips_of_a_slightly_other_speed():
    detector = asd.train(record_folder(Path("many"), range(600), seconds=1))
    speeds = np.random.default_rng(0).uniform(0.97, 1.03, 1000)
    clips = [soxr.resample(sound(1000 + n, seconds=1), speed * RATE, RATE) for n, speed in enumerate(speeds)]
    assert sum(detector.score(clip, RATE).anomalous for clip in clips) <= binom.ppf(0.999, 1000, 0.05)
    assert sum(detector.score(sound(seed, "impacts", seconds=1), RATE).anomalous for seed in range(2000, 2100)) >= 90


@pytest.mark.slow
def test_an_hour_of_normal_sound_passes_and_one_faulty_window_in_it_is_found():
    detector = asd.train(record_folder("m", range(30), seconds=10))
    hour = np.concatenate([sound(seed, seconds=600) for seed in range(100, 106)])  # making it at once takes 12 GB
    assert not detector.score(hour, RATE).anomalous
    hour[2000 * RATE : 2010 * RATE] = sound(72, "impacts", seconds=10)
    verdict = detector.score(hour, RATE)
    assert verdict.anomalous
    assert 1990 < verdict.start < 2010


def test_a_loud_burst_is_missing_from_the_subset_that_leaves_it_out():
    clips = torch.from_numpy(sound(0, seconds=4)).repeat(2, 1)
    clips[1, RATE // 2 : RATE] += 0.3 * torch.randn(RATE // 2)
    views = asd.nn.RobustViews()(clips)
    assert (views["peaks"][1, 0] - views["peaks"][0, 0]).abs().max() > 10
    for name in "level", "spectrum", "fluctuation", "peaks":
        assert (views[name][1, 1] - views[name][0, 1]).abs().max() < 1, name
