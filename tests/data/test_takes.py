from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from support import RATE, record_folder, sound, write

import asd
from asd.clips import read_training_clips
from asd.data import cut_windows


def takes(data):
    (windows,) = cut_windows(read_training_clips(data)).values()
    names = {}
    for window in windows:
        names.setdefault(window.take, []).append(window.clip.path.stem)
    return sorted(names.values())


def test_separate_recordings_are_a_take_each(healthy):
    assert len(takes(healthy)) == 24


def test_clips_that_were_cut_from_a_real_take_are_one_take(shared):
    samples, rate = soundfile.read(next((shared / "cars/spark/normal").iterdir()))
    for number, clip in enumerate(samples[: 55 * rate].reshape(11, -1)):
        write(f"m/part{number}.wav", clip, rate)
    assert takes("m") == [[f"part{number}" for number in range(11)]]


def test_a_take_column_decides():
    record_folder("m", range(6))
    Path("m.csv").write_text("path,take\n" + "".join(f"m/{seed:04d}.wav,day {seed % 3}\n" for seed in range(6)))
    assert takes("m.csv") == [["0000", "0003"], ["0001", "0004"], ["0002", "0005"]]


def test_holding_out_whole_takes_keeps_the_false_alarm_rate():
    def take(seed, count):
        """Each take has a whine of its own, from something else that ran that day."""
        whine = 0.02 * np.sin(np.arange(2 * RATE) * np.random.default_rng(seed).uniform(0.8, 1.2))
        return [sound(100 * seed + number) + whine for number in range(count)]

    paths = {write(f"m/{seed}-{n}.wav", clip): seed for seed in range(8) for n, clip in enumerate(take(seed, 5))}
    Path("m.csv").write_text("path,take\n" + "".join(f"{path},{seed}\n" for path, seed in paths.items()))
    new = [clip for seed in range(10, 50) for clip in take(seed, 1)]
    by_take, by_clip = (sum(own.score(clip, RATE).anomalous for clip in new) for own in map(asd.train, ("m.csv", "m")))
    assert by_take <= 4 < 10 <= by_clip


def test_stray_clips_do_not_keep_two_long_takes_from_being_held_out_in_stretches():
    record_folder("m", range(26))
    names = ["monday"] * 12 + ["tuesday"] * 12 + ["stray 1", "stray 2"]
    Path("m.csv").write_text("path,take\n" + "".join(f"m/{seed:04d}.wav,{name}\n" for seed, name in enumerate(names)))
    (windows,) = cut_windows(read_training_clips("m.csv")).values()
    assert sorted(Counter(window.group for window in windows).values()) == [1, 1, 6, 6, 6, 6]
