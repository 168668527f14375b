"""States, trends and episodes, on seeded scores whose course is known."""

import re
from datetime import datetime

import numpy as np
import pytest

from asd.report.timeline import (
    ANOMALOUS,
    DEAD,
    ERROR,
    INTERFERENCE,
    NO_DATA,
    NORMAL,
    STOPPED,
    Timeline,
    episodes_of,
    state_of,
)
from asd.report.trends import trend_of

DAY = 86400
START = datetime(2026, 2, 11).timestamp()  # 3 March is day 20


def timeline(days, excess):
    return Timeline(START + days * DAY, excess, np.where(excess > 0, ANOMALOUS, NORMAL))


def of_statuses(statuses, alarms=None):
    statuses = np.array(statuses)
    return Timeline(START + np.arange(len(statuses)) * DAY, (statuses == ANOMALOUS) - 0.5, statuses, alarms)


NOISES = {
    "white": lambda rng, days: rng.normal(size=len(days)),
    "heavy tails": lambda rng, days: 0.75 * rng.standard_t(3, len(days)),
    "correlated": lambda rng, days: np.convolve(rng.normal(size=len(days) + 3), np.full(4, 0.5), "valid"),
    "daily cycle": lambda rng, days: 0.7 * rng.normal(size=len(days)) + np.sin(2 * np.pi * (days + rng.random())),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("count", "length"), [(10, 9), (15, 14), (60, 30), (2000, 4), (2000, 30)])
def test_a_steady_machine_is_not_called_rising(noise, count, length):
    days = np.linspace(0, length, count)
    found = [trend_of(timeline(days, NOISES[noise](np.random.default_rng(seed), days) - 2)) for seed in range(25)]
    assert not any(trend.is_worse for trend in found)
    assert count < 100 or {trend.words for trend in found} == {"steady"}


@pytest.mark.parametrize(
    ("course", "word"),
    [
        (lambda days: 0.3 * (days - 20).clip(min=0), "rising"),
        (lambda days: 3.0 * (days >= 20), "higher"),
        (lambda days: 3.0 * (days < 20), "lower"),
    ],
)
def test_a_change_is_dated(course, word):
    days = np.arange(0, 30, 0.01)
    for seed in range(5):
        words = trend_of(timeline(days, course(days) + np.random.default_rng(seed).normal(size=len(days)) - 2)).words
        assert re.fullmatch(rf"{word} since [234] March", words)


def test_a_rise_after_a_repair_is_found_and_one_bad_day_is_no_trend():
    days = np.arange(-40, 30, 0.02)
    noise = np.random.default_rng(0).normal(size=len(days)) - 2
    again = trend_of(timeline(days, noise + 5 * (days < -10) + 0.3 * (days - 20).clip(min=0)))
    assert re.fullmatch("rising since [234] March", again.words)
    for day in 10, 29:
        assert not trend_of(timeline(days, noise + 9 * (days // 1 == day))).is_worse


def test_stops_and_interference_make_no_trend():
    days = np.arange(0, 30, 0.05)
    statuses = np.where(days < 20, NORMAL, np.resize([NORMAL, STOPPED, INTERFERENCE], len(days)))
    excess = np.where(statuses == NORMAL, np.random.default_rng(0).normal(-2, 0.5, len(days)), 9)
    assert trend_of(Timeline(START + days * DAY, excess, statuses)).words == "steady"
    assert trend_of(of_statuses([STOPPED] * 9)).words == "too few scores to tell"


@pytest.mark.parametrize(
    ("latest", "words"),
    [
        ([ANOMALOUS, ANOMALOUS, NORMAL, ANOMALOUS, ANOMALOUS], "Sounds wrong since 3 March"),
        ([ANOMALOUS], "Normal until the latest, which is flagged"),
        ([INTERFERENCE] * 4, "Normal"),
        ([STOPPED] * 2, "Stopped since 3 March"),
        ([ANOMALOUS] * 5 + [NORMAL] * 3, "Normal"),
    ],
)
def test_the_state_is_that_of_the_latest_recordings(latest, words):
    assert state_of(of_statuses([NORMAL, ANOMALOUS, *[NORMAL] * 18, *latest])).words == words


def test_a_lasting_fault_ranks_above_any_amount_of_interference():
    statuses = [*[INTERFERENCE] * 9, NORMAL, ANOMALOUS, NORMAL, STOPPED, NORMAL, ANOMALOUS, ANOMALOUS, ANOMALOUS]
    found = [(own.kind, own.windows) for own in episodes_of(of_statuses(statuses))]
    assert found == [("Lasting fault", 3), ("Brief anomaly", 1), ("Stop", 1), ("Passing interference", 9)]


def test_an_alarm_hides_no_stop_gap_or_dropout_within_it():
    statuses = [*[ANOMALOUS] * 3, STOPPED, NO_DATA, ANOMALOUS, DEAD, ERROR, NORMAL, STOPPED, STOPPED, NO_DATA, NORMAL]
    found = [(own.kind, own.rows.start) for own in episodes_of(of_statuses(statuses, np.ones(len(statuses), bool)))]
    assert found == [
        ("Lasting fault", 0), ("Dead microphone", 6), ("No data", 4), ("No data", 11), ("Errors", 7),
        ("Stop", 9), ("Stop", 3),
    ]  # fmt: skip
