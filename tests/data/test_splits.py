from collections import Counter
from pathlib import Path

from support import record_folder

from asd.audio import AudioSettings
from asd.clips import read_training_clips
from asd.data import Clip, Recording, Window, cut_windows, hold_out
from asd.data.names import parse_name


def windows_of(clips):
    recordings = [Recording(clip, 16000, 1, 10, str(number), (), 0, None, None) for number, clip in enumerate(clips)]
    return [Window(own, AudioSettings(0, 16000, 10), 0, 10, 2 * number) for number, own in enumerate(recordings)]


def test_held_out_blocks_of_one_recording_have_a_gap():
    (windows,) = cut_windows(read_training_clips(record_folder("m", [0], seconds=24)), 0, 2).values()
    assert [window.start for window in hold_out(windows, 0.1)] == list(range(0, 16, 2))


def test_the_target_domain_and_rare_classes_stay_with_the_network(shared):
    names = [name for name in (shared / "names/dcase2023.txt").read_text().split() if name.startswith("ToyCar/train")]
    kept = [window.clip for window in hold_out(windows_of([parse_name(Path(name)) for name in names]), 0.1)]
    assert Counter(clip.domain for clip in kept) == {"source": 890, "target": 10}
    cars = Counter(clip.attributes["car"] for clip in kept)
    assert [cars[name] for name in ("A1", "E2", "A2", "E1")] == [3, 3, 2, 2]  # all that Table 2 of the ACIC paper has


def test_among_few_clips_the_commonest_class_gives_the_held_out_ones():
    loads = ["a"] * 8 + ["b"] * 3 + ["c"]
    kept = hold_out(windows_of([Clip(Path(), attributes={"load": load}) for load in loads]), 0.1)
    assert Counter(window.clip.attributes["load"] for window in kept) == {"a": 5, "b": 3, "c": 1}
