"""What `asd train` tells an engineer about the result."""

import shutil

import numpy as np
import pytest
import soundfile
from support import RATE, record_folder, sound, write

import asd
from asd.detector.commissioning import Commissioning
from asd.detector.perturbations import PROBES, probe_sound, with_fault


def test_enough_steady_takes_are_ready_and_few_are_told_what_to_record(cli, healthy):
    assert "pump/00: READY" in cli("train", healthy, "--out", "d").out
    said = " ".join(cli("train", write("m/a.wav", sound(0, seconds=100)).parent, "--out", "e").out.split())
    assert "m/00: RECORD MORE" in said
    assert "There is 1 independent take" in said
    assert "Record 4 more" in said


@pytest.mark.parametrize("kind", PROBES)
def test_the_self_test_holds_for_new_clips(detector, kind):
    level = detector.profile().commissioning.faintest[kind.name.lower()]

    def share_found(decibels):
        sounds = [probe_sound(kind, 2 * RATE, RATE, RATE, number % 3) for number in range(12)]
        faulty = [with_fault(sound(100 + number), own, decibels) for number, own in enumerate(sounds)]
        return np.mean([detector.score(samples, RATE).anomalous for samples in faulty])

    assert share_found(level) >= 0.5 > share_found(level - 12)


def test_a_detector_of_unrelated_sounds_is_not_called_ready():
    rng = np.random.default_rng(0)
    for seed in range(30):
        samples = sound(seed, kind=("tonal", "impulsive", "broadband")[seed % 3])
        for kind in rng.choice(PROBES, 2):
            samples = with_fault(samples, probe_sound(kind, 2 * RATE, RATE, RATE, rng.integers(3)), rng.uniform(-6, 6))
        write(f"m/{seed}.wav", samples)
    assert asd.train("m").profile().commissioning.state == "unusable"


def test_a_detector_that_misses_every_known_fault_is_unusable(cli, healthy):
    shutil.copytree(healthy, "pump/normal")
    record_folder("pump/anomaly", range(100, 104))
    said = cli("train", "pump", "--out", "d").out
    assert "UNUSABLE" in said
    assert "none of the 4 known faults" in said


@pytest.mark.parametrize("car", ["spark", "swift"])
def test_a_dead_cylinder_is_found_in_whole_takes(shared, car):
    detector = asd.train(shared / "cars" / car)
    flagged = [detector.score(path).anomalous for path in sorted((shared / "cars" / car / "anomaly").iterdir())]
    assert all(flagged)
    report = detector.profile().commissioning
    assert (report.state, report.known_faults) == ("record more", flagged)


@pytest.mark.parametrize(("car", "faulty"), [("spark", 1), ("spark", 2), ("swift", 3)])
def test_real_faulty_clips_among_the_training_clips_are_named_and_do_not_blind(shared, car, faulty):
    faults = sorted((shared / "cars" / car / "anomaly").iterdir())
    for path in (shared / "cars" / car / "normal").iterdir():
        samples, rate = soundfile.read(path)
        for number in range(6):
            write(f"car/{path.stem}-{number}.wav", samples[10 * number * rate :][: 10 * rate], rate)
    for number, path in enumerate(faults[:faulty]):
        write(f"car/x{number}.wav", soundfile.read(path)[0][20 * rate : 30 * rate], rate)
    detector = asd.train("car")
    named = {stretch.name for stretch in detector.profile().commissioning.left_out}
    assert named >= {f"x{number}.wav" for number in range(faulty)}
    assert sum(detector.score(path).anomalous for path in faults) >= 3


@pytest.mark.parametrize(
    ("sizes", "takes"), [([1] * 20, 20), ([5, 5, 5, 5, 1], 4), ([30, 1, 1, 1], 1), ([360, 6, 6, 6, 6], 5)]
)
def test_single_clips_beside_longer_takes_count_in_part(sizes, takes):
    report = Commissioning.of(np.repeat(range(len(sizes)), sizes).tolist(), 20, 0.05, False)
    assert (report.takes, report.single_clips) == (takes, max(sizes) == 1)
