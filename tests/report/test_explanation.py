"""asd explain: its marks and sentences, against faults whose band, rate and gain are known."""

import base64
import io
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from support import RATE, ROOT, record_folder, sound, write

import asd
from asd.audio import open_array, open_file
from asd.deploy.server import create_app
from asd.detector.prediction import predict
from asd.detector.spectrograms import CoarseSpectrogram
from asd.report.envelopes import Spectrograms, odd_rhythm
from asd.report.explanation import explain
from asd.report.pictures import draw
from asd.synthetic import Fault, Machine
from asd.synthetic.faults import overlay
from asd.synthetic.signals import Synth

FORMAT_1 = ROOT / "tests/format1"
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


def added_to(samples, fault, seed):
    """Gives a synthetic fault's own samples, beside the rate or frequency that `overlay` draws for it."""
    draws = np.random.default_rng(seed).random(2)
    truth = {"impacts": 4 + 26 * draws[1], "sidebands": 8 + 22 * draws[1], "imbalance": 20 + 30 * draws[1]}
    synth = Synth(np.random.default_rng(seed), RATE, len(samples))
    faulty = overlay(samples / samples.std(), Fault(fault), synth) * samples.std()
    return faulty, truth[fault], (0.3 + 0.6 * draws[0]) * 0.4 * RATE


def filtered(samples, low, high, decibels):
    frequencies = np.fft.rfftfreq(len(samples), 1 / RATE)
    gains = np.where((frequencies >= low) & (frequencies <= high), 10 ** (decibels / 20), 1)
    return np.fft.irfft(np.fft.rfft(samples) * gains)


def falls(section, healthy, faulty):
    """Gives the share of the score's rise that goes when the fault is taken out of the samples inside the marks,
    and the same for everywhere else. The detector scores those samples as it would any recording."""
    found = explain(section, open_array(faulty, RATE))
    inside, times = np.zeros(len(faulty)), np.arange(len(faulty)) / RATE
    for region in found.regions:
        band = faulty - healthy - filtered(faulty - healthy, region.low, region.high, -200)
        inside += band * ((region.start <= times) & (times <= region.end))
    scores = [predict(section, open_array(own, RATE)).verdict.score for own in (faulty - inside, healthy + inside)]
    return [(found.verdict.score - score) / (found.verdict.score - section.scale.centre) for score in scores]


CHANGES = {
    "tone": lambda x: x + 0.02 * np.sin(2 * np.pi * 3000 * TIME[: len(x)]),
    "leak": lambda x: x + 0.01 * band_noise(4000, 6000)[: len(x)],
    "notch": lambda x: filtered(x, 2000, 3000, -15),
    "impacts": lambda x: x + 0.1 * (band_noise(5000, 7000) * np.exp(-(TIME % (1 / 12)) / 0.003))[: len(x)],
    "two": lambda x: filtered(x, 1000, 1500, -15) + 0.02 * np.sin(2 * np.pi * 5000 * TIME[: len(x)]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_masking_the_marks_removes_most_of_the_score_and_masking_the_rest_does_not(detector, change):
    inside, outside = falls(detector.profile(), sound(100), CHANGES[change](sound(100)))
    assert inside > 0.5
    assert outside < 0.2


@pytest.mark.parametrize("change", ["tone", "leak", "notch"])
def test_the_marks_of_a_format_1_detector_come_from_its_score(change):
    healthy = soundfile.read(FORMAT_1 / "normal.flac")[0]
    section = asd.Detector.load(FORMAT_1 / "detector").profile()
    faulty = CHANGES[change](healthy)
    region, *_ = explain(section, open_array(faulty, RATE)).regions
    expected = {"tone": (3000, 3000), "leak": (4000, 6000), "notch": (2000, 3000)}[change]
    assert (region.low, region.high) == pytest.approx(expected, rel=0.12)
    assert region.is_less == (change == "notch")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["baseline-ae", "baseline-ae-mahalanobis"])
@pytest.mark.parametrize("epochs", [30, 100])
def test_the_marks_of_a_trained_network_come_from_its_score(cli, recipe, epochs):
    options = ["--recipe", recipe, "--set", f"trainer.max_epochs={epochs}"]
    cli("train", record_folder("m", range(40)), "--out", "d", *options)
    section, healthy = asd.Detector.load("d").profile(), sound(100)
    for (low, high), decibels in ((4000, 6000), 25), ((2000, 3000), -25):
        faulty = filtered(healthy, low, high, decibels)
        region, *_ = explain(section, open_array(faulty, RATE)).regions
        assert 0.85 * low < region.low < region.high < 1.15 * high
        assert (region.kind, region.decibels) == ("spectrum", pytest.approx(decibels, abs=5))
        inside, outside = falls(section, healthy, faulty)
        assert inside > 0.5 > outside


@pytest.mark.slow
def test_a_real_misfire_is_told_at_the_rate_of_one_cylinder(shared):
    """The healthy engine fires 22 times a second, and one of its four cylinders has lost its ignition coil."""
    section = asd.train(shared / "cars/spark/normal").profile()
    for path in sorted((shared / "cars/spark/anomaly").iterdir()):
        region, *_ = explain(section, open_file(path)).regions
        assert region.hertz == pytest.approx([22 / 4], rel=0.08)


@pytest.mark.parametrize(("decibels", "words"), [(12, "louder"), (-12, "quieter")])
def test_a_clip_that_is_flagged_for_its_level_gets_no_box(detector, decibels, words):
    found = explain(detector.profile(), open_array(sound(100) * 10 ** (decibels / 20), RATE))
    (region,) = found.regions
    assert (region.kind, region.decibels) == ("level", pytest.approx(decibels, abs=2.5))
    assert f"the whole sound is {abs(region.decibels):.0f} db {words}" in found.sentence.lower()
    assert not draw(found, "a.wav").axes[0].patches


@pytest.mark.parametrize(("decibels", "words"), [(10, "10 dB louder"), (-10, "10 dB quieter")])
def test_the_level_is_told_against_the_healthy_recording_that_is_shown(detector, decibels, words):
    found = explain(detector.profile(), open_array(sound(3) * 10 ** (decibels / 20), RATE))
    assert found.healthy.record.name == "0003.wav"
    assert found.regions[0].decibels == pytest.approx(decibels, abs=0.05)
    assert f"{words} than the nearest healthy recording" in found.sentence


@pytest.mark.parametrize("rate", [16000, 96000])
def test_no_label_of_the_picture_is_cut_off(detector, rate):
    found = explain(detector.profile(), open_array(sound(100), RATE))
    figure = draw(replace(found, frequencies=found.frequencies * rate / RATE), "a.wav")
    assert figure.get_tightbbox().x0 > 0
    ticks = min(own.get_window_extent().x0 for own in figure.axes[0].get_yticklabels())
    assert figure.axes[0].yaxis.label.get_window_extent().x1 < ticks


def test_a_long_headline_stays_within_the_picture(detector, monkeypatch):
    found = explain(detector.profile(), open_array(sound(100), RATE))
    monkeypatch.setattr(type(found), "sentence", "A tone has moved from about 568 Hz to 537 Hz; " * 4)
    figure = draw(found, "a.wav")
    headline, status = (text.get_window_extent() for text in figure.texts[:2])
    assert headline.x1 <= figure.bbox.x1
    assert headline.y0 > status.y1


def engine(seed, rate, depths=(0.3, 0.3)):
    """Noise that pulses from 2 to 4 and from 4 to 7 kHz, each by its own depth."""
    rng = np.random.default_rng(seed)
    noise, swing = 0.02 * rng.normal(size=len(TIME)), np.sin(2 * np.pi * (rate * TIME + rng.random()))
    bands = (noise - filtered(noise, *band, -200) for band in ((2000, 4000), (4000, 7000)))
    return noise + swing * sum(depth * band for depth, band in zip(depths, bands, strict=True))


@pytest.fixture(scope="module")
def pulsing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    for seed in range(12):
        write(folder / f"{seed}.wav", engine(seed, 20))
    return asd.train(folder).profile()


@pytest.mark.parametrize("rate", [16, 17.5, 25])
@pytest.mark.parametrize("depths", [(0.3, 0.3), (0.5, 0.3)])
def test_a_rhythm_that_has_changed_its_speed_is_not_called_new(pulsing, rate, depths):
    found = explain(pulsing, open_array(filtered(engine(100, rate, depths), 2000, 7000, 5), RATE))
    assert found.regions
    assert "new" not in found.sentence.lower()
    assert depths[0] > 0.3 or "stronger" not in found.sentence.lower()


@pytest.mark.parametrize(("rate", "words"), [(18, "A stronger pulsing"), (45, "A new pulsing")])
def test_a_deep_pulsing_is_new_only_far_from_the_healthy_rate(pulsing, rate, words):
    sentence = explain(pulsing, open_array(engine(100, rate, (0.8, 0.8)), RATE)).sentence
    assert re.match(rf"{words} .*?, about {rate} times a second", sentence)


@pytest.mark.parametrize(
    ("was", "depth", "rate", "is_new"),
    [(34, 0.8, 27, None), (12, 0.8, 10, None), (12, 0.2, 10, False), (12, 0, 10, True)],
)
def test_spectrograms_alone_also_tell_a_slower_rhythm_from_a_new_one(was, depth, rate, is_new):
    maker, samples = CoarseSpectrogram(RATE, 2), engine(100, rate, (0.8, 0.8)).astype(np.float32)
    healthy = engine(0, was, (depth, depth)).astype(np.float32)
    bins = (maker.frequencies > 2000) & (maker.frequencies < 7000)
    comparison = Spectrograms(
        *(maker.levels(own).numpy()[bins] for own in (samples, healthy)), maker.window.numpy(), RATE
    )
    rhythm = odd_rhythm(samples, RATE, (2000, 7000), comparison)
    assert (rhythm and rhythm.is_new) is is_new


@pytest.mark.parametrize(("decibels", "words"), [(15, "louder"), (-15, "quieter")])
def test_a_band_is_told_with_its_gain(detector, decibels, words):
    found = explain(detector.profile(), open_array(filtered(sound(100), 4000, 6000, decibels), RATE))
    low, high, size = map(
        float, re.match(rf"The sound at (.+?) to (.+?) kHz is (\d+) dB {words}", found.sentence).groups()
    )
    assert (low, high) == pytest.approx((4, 6), rel=0.1)
    assert size == pytest.approx(15, abs=3)


def test_a_tone_that_is_louder_than_the_machine_is_not_told_as_a_change_of_everything_else(detector):
    found = explain(detector.profile(), open_array(sound(100) + 0.3 * np.sin(2 * np.pi * 3210 * TIME), RATE))
    assert [region.kind for region in found.regions] == ["new tone"]
    assert found.sentence.startswith("A new tone at 3.21 kHz")


@pytest.mark.parametrize("seed", range(3))
def test_impacts_are_told_with_their_band_and_rate(detector, seed):
    faulty, rate, centre = added_to(sound(100), "impacts", seed)
    sentence = explain(detector.profile(), open_array(faulty, RATE)).sentence
    low, high, told = map(
        float, re.match(r"New impacts at (.+?) to (.+?) kHz, about (.+?) a second", sentence).groups()
    )
    assert low < centre / 1000 < high < 2.5 * low
    assert told == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize(("fault", "kind"), [("sidebands", "pulsing"), ("imbalance", "new tone")])
def test_a_pulsing_and_a_hum_are_told_with_their_frequency(detector, fault, kind):
    faulty, hertz, _ = added_to(sound(100), fault, 0)
    regions = explain(detector.profile(), open_array(faulty, RATE)).regions
    assert next(region.hertz for region in regions if region.kind == kind) == pytest.approx([hertz], rel=0.04)


@pytest.mark.slow
def test_every_flagged_clip_of_a_real_valve_is_explained(shared):
    """Two of them have a mark that lies below every band of the modulation view."""
    section = asd.train(shared / "dcase2023/valve").profile()
    found = [explain(section, open_file(path)) for path in shared.glob("dcase2023/valve/test/*_anomaly_*")]
    flagged = [own for own in found if own.verdict.status == "anomalous"]
    assert len(flagged) > 40
    assert all(own.regions and own.explained > 0.1 for own in flagged)


@pytest.mark.slow
def test_a_moved_tone_is_told_with_both_frequencies():
    section, machine = asd.train(record_folder("m", range(20), seconds=4)).profile(), Machine("tonal")
    region, *_ = explain(section, open_array(sound(100, "shift", 4), RATE)).regions
    was = machine.fundamental * (1 + machine.harmonics.argmax())
    assert (region.kind, region.hertz) == (
        "moved tone",
        pytest.approx([was, was * (1 + Fault("shift").size)], rel=0.02),
    )


def test_a_healthy_clip_and_a_dropout_have_no_marks(detector):
    for samples, words in (sound(100), "Nothing differs"), (sound(100) * (TIME < 1), "Check the microphone"):
        found = explain(detector.profile(), open_array(samples, RATE))
        assert not found.regions
        assert words in found.sentence


def test_recurring_short_sounds_are_marked_where_one_is(detector):
    click = 0.1 * band_noise(2500, 7000) * (np.abs(TIME - 0.8) < 0.005)
    found = explain(detector.profile(), open_array(np.tile(sound(100) + click, 6), RATE))
    assert (found.verdict.status, found.recurs) == ("anomalous", True)
    assert found.regions[0].start % 2 == pytest.approx(0.8, abs=0.1)
    assert "keep recurring" in found.sentence


@pytest.mark.parametrize("frames", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_features_are_explained_by_their_rows(cli, frames):
    rng = np.random.default_rng(0)
    Path("m").mkdir()
    for number in range(30):
        np.save(f"m/{number}.npy", rng.normal(size=(24, frames)))
    cli("train", "m", "--out", "d")
    for change, words in (8, "Higher"), (-8, "Lower"):
        np.save("odd.npy", rng.normal(size=(24, frames)) + change * np.isin(np.arange(24), [10, 11, 12])[:, None])
        assert cli("explain", "d", "odd.npy").out.startswith(f"{words} values in rows 10 to 12, by ")
    cli("report", "d", "odd.npy")
    assert "Lower values in rows 10 to 12" in Path("report.html").read_text()


def played(page):
    found = re.findall(r'src="data:audio/wav;base64,(.*?)"', Path(page).read_text())
    return [soundfile.read(io.BytesIO(base64.b64decode(own)))[0] for own in found]


def test_the_healthy_recording_plays_only_while_its_file_is_there_and_unchanged(cli):
    cli("train", record_folder("pump", range(8)), "--out", "d")
    command = "explain", "d", write("loud.wav", 4 * sound(3)), "--out", "p.html"
    assert "pump/0003.wav, 0.0 to 2.0 s" in cli(*command).out.replace(os.sep, "/")
    own, healthy = played("p.html")
    assert healthy == pytest.approx(sound(3) * np.abs(own).max() / np.abs(4 * sound(3)).max(), abs=1e-3)

    shutil.move("pump", "moved")
    assert "0003.wav is gone" in cli(*command).out
    assert len(played("p.html")) == 1
    write("pump/0003.wav", sound(50))
    cli(*command)
    assert len(played("p.html")) == 1
    assert "0003.wav has changed, and a detector keeps no audio" in Path("p.html").read_text()
    Path("d/sources.json").write_text("[")
    cli(*command, "--healthy", "moved")
    assert played("p.html")[1] == pytest.approx(healthy)


@pytest.mark.slow
def test_a_training_clip_that_was_left_out_is_never_shown_as_healthy():
    write("m/faulty.wav", CHANGES["impacts"](sound(99)))
    section = asd.train(record_folder("m", range(20))).profile()
    assert [own.name for own in section.commissioning.left_out] == ["faulty.wav"]
    assert explain(section, open_array(CHANGES["impacts"](sound(99)), RATE)).healthy.record.name != "faulty.wav"


def test_the_server_gives_the_sentence_with_the_picture(detector):
    upload = {"file": write("a.wav", CHANGES["tone"](sound(100))).read_bytes()}
    answer = TestClient(create_app(detector), "http://127.0.0.1").post("/score?picture=true", files=upload)
    assert answer.json()["sentence"].startswith("A new tone at 3 kHz")
