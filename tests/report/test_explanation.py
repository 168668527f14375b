"""asd explain and asd report."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import RATE, record_folder, sound, write

import asd
from asd.audio import open_array
from asd.report.explanation import explain
from asd.synthetic import Machine

TIME = np.arange(2 * RATE) / RATE


def band_noise(low, high):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=len(TIME)))
    frequencies = np.fft.rfftfreq(len(TIME), 1 / RATE)
    noise = np.fft.irfft(spectrum * ((frequencies > low) & (frequencies < high)))
    return noise / noise.std()


@pytest.mark.parametrize(
    ("added", "seconds", "hertz"),
    [
        (0.01 * np.sin(2 * np.pi * 3000 * TIME), (0, 2), (3000, 3000)),
        (0.01 * np.sin(2 * np.pi * 5000 * TIME), (0.5, 1.0), (5000, 5000)),
        (0.01 * band_noise(4000, 6000), (1.2, 1.7), (4000, 6000)),
        (0.1 * band_noise(2500, 7000), (0.8, 0.81), (2500, 7000)),
    ],
    ids=["tone", "short tone", "leak", "click"],
)
def test_the_marked_region_is_the_injected_one(detector, added, seconds, hertz):
    faulty = sound(100) + added * ((seconds[0] <= TIME) & (seconds[1] >= TIME))
    found = explain(detector.profile(), open_array(faulty, RATE))
    assert (found.regions[0].start, found.regions[0].end) == pytest.approx(seconds, abs=0.13)
    assert (found.regions[0].low, found.regions[0].high) == pytest.approx(hertz, rel=0.1)
    assert sum(found.shares.values()) == pytest.approx(1)


def test_a_missing_cycle_is_marked_and_credited_to_the_gaps():
    detector = asd.train(record_folder("m", range(20), kind="impulsive", seconds=4))
    healthy, faulty = (sound(100, fault, 4, kind="impulsive") for fault in (None, "missing"))
    found = explain(detector.profile(), open_array(faulty, RATE))
    assert found.regions[0].start < np.abs(healthy - faulty).argmax() / RATE < found.regions[0].end
    assert found.regions[0].end - found.regions[0].start < 2 * Machine("impulsive").period
    assert max(found.shares, key=found.shares.get) == "gaps"


def test_explain_needs_no_training_audio(cli, healthy):
    shutil.copytree(healthy, "pump")
    cli("train", "pump", "--out", "d")
    shutil.rmtree("pump")
    for _ in range(2):
        assert "ANOMALOUS" in cli("explain", "d", write("$x^$ 音.wav", sound(100, "leak")), "--out", "p.png").out
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_a_report_without_labels_has_a_trend_and_lists_bad_files(cli, saved):
    record_folder("new", range(100, 104)).joinpath("<i>.wav").touch()
    cli("report", saved, "new", "--top", 1, status=1)
    page = Path("report.html").read_text()
    assert 'alt="Trend"' in page
    assert "&lt;i&gt;.wav: the file is empty" in page
