import json
import os
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ASD, RATE, sound, write

from asd.data import Clip
from asd.deploy import feeds
from asd.deploy.alarms import AlarmRule, AlarmState
from asd.deploy.monitor import Monitor


def test_a_stream_gets_statuses_and_an_alarm_needs_several_windows(saved, detector):
    normal, faulty = [sound(seed) for seed in range(100, 105)], [sound(seed, "impacts") for seed in range(3)]
    windows = [faulty[0], *normal, *faulty, 0.3 * normal[0], np.zeros(2 * RATE)]
    stereo = np.stack([np.concatenate(windows), np.zeros(22 * RATE)], 1).astype("<f4")
    options = ["--rate", str(RATE), "--channels", "2", "--format", "f32le", "--once"]
    lines = subprocess.check_output([*ASD, "monitor", saved, "-", *options], input=stereo.tobytes() + b"\0")
    events = [json.loads(line) for line in lines.splitlines()]
    assert [e["status"] for e in events] == [
        "anomalous",
        *["normal"] * 5,
        *["anomalous"] * 3,
        "stopped",
        "dead microphone",
    ]
    assert [event["alarm"] for event in events] == [False] * 8 + [True] * 3
    assert [event["start"] for event in events] == list(range(0, 22, 2))
    assert events[1]["score"] == pytest.approx(detector.score(normal[0], RATE).score, abs=1e-4)


def test_a_stream_that_dries_up_is_reported(detector):
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as stream:
        events = Monitor(detector).stream(feeds.raw_blocks(stream, "s16le", 1, 2 * RATE, 0.05), RATE)
        assert next(events).items() >= {"status": "no data", "alarm": True}.items()
        os.close(writing)
        assert all(event["status"] == "no data" for event in events)


def test_a_file_that_is_being_written_waits_and_is_judged_once(monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(feeds, "time", type("Time", (), {"monotonic": lambda: next(clock), "sleep": lambda _: None}))
    content = write("whole.wav", sound(0)).read_bytes()
    Path("in").mkdir()
    Path("in/a.wav").write_bytes(content[:20000])
    files = feeds.new_files(Path("in"), settle=2)
    assert not any(next(files) for _ in range(10))
    Path("in/a.wav").write_bytes(content)
    assert [clip.path.name for _ in range(10) if (clip := next(files))] == ["a.wav"]


def test_a_folder_gives_a_line_per_window_and_per_bad_file(cli, saved):
    write("in/long.wav", sound(100, seconds=7))
    Path("in/text.wav").write_text("no audio")
    events = [json.loads(line) for line in cli("monitor", saved, "in", "--once", "--settle", 0).out.splitlines()]
    assert [(event.get("start"), event.get("end")) for event in events] == [
        (0, 2),
        (2, 4),
        (4, 6),
        (5, 7),
        (None, None),
    ]
    assert events[-1]["status"] == "error"
    assert events[0]["time"] < events[1]["time"]


@pytest.mark.parametrize(("seconds", "times"), [(8, [3.97]), (8, [2.9]), (8.02, [4.9, 6.9]), (8.6, [4.9, 7.2])])
def test_each_bang_counts_once_wherever_it_falls(detector, seconds, times):
    samples, rng = sound(100, seconds=seconds), np.random.default_rng(0)
    for time in times:
        samples[round(time * RATE) :][:960] += 5 * samples.std() * rng.normal(size=960)
    blocks = np.split(samples[:, None], range(2 * RATE, len(samples), 2 * RATE))
    for source in "file", "stream":
        monitor = Monitor(detector)
        clips = [Clip(write("a.wav", samples, subtype="FLOAT"), "pump")]
        events = list(monitor.files(clips, 100) if source == "file" else monitor.stream(blocks, RATE))
        assert {event["status"] for event in events} == {"normal", "interference"}
        assert sum(monitor.states[detector.units[0]].recent) == len(times)
        assert not any(event["alarm"] for event in events)


def test_a_stream_that_ends_is_an_alarm_and_a_failure(saved):
    command = [*ASD, "monitor", saved, "-", "--rate", str(RATE), "--format", "f32le"]
    ended = subprocess.run(command, input=sound(100).tobytes(), capture_output=True)
    events = [json.loads(line) for line in ended.stdout.splitlines()]
    assert [(event["status"], event["changes"]) for event in events] == [("normal", []), ("no data", ["data lost"])]
    assert ended.returncode == 1


def test_missing_data_is_raised_and_cleared_once(detector):
    events = Monitor(detector).stream([None, None, sound(100), sound(101)], RATE)
    assert [event["changes"] for event in events] == [["data lost"], [], ["data back"], []]


@pytest.mark.parametrize(
    ("statuses", "on_stop", "expected"),
    [
        ("aanannanaannnnnn", False, {3: "alarm raised", 14: "alarm cleared"}),
        ("nssssssn", False, {1: "machine stopped", 7: "machine running"}),
        ("nsss", True, {1: "machine stopped", 3: "alarm raised"}),
        ("aaassssss", False, {2: "alarm raised", 3: "machine stopped"}),
    ],
)
def test_an_alarm_is_raised_and_cleared_once_and_a_stop_is_none(statuses, on_stop, expected):
    rule, state, names = AlarmRule(on_stop=on_stop), AlarmState(), {"a": "anomalous", "n": "normal", "s": "stopped"}
    assert {n: change for n, key in enumerate(statuses) for change in rule.count(state, names[key])} == expected


def judged(monitor, path):
    return list(monitor.files([Clip(Path(path), "pump")], 100))


def test_a_renamed_file_is_not_judged_again_and_a_growing_one_only_where_it_is_new(detector):
    monitor, samples = Monitor(detector), np.concatenate([sound(100), sound(101, "impacts"), sound(102, seconds=6)])
    events = []
    for seconds in 4, 4.3, 4.6, 5, 5.5, 10:
        events += judged(monitor, write("a.wav", samples[: round(seconds * RATE)]))
    assert [event["end"] for event in events] == [2, 4, 4.3, 4.6, 5, 5.5, 6, 8, 10]
    assert len(monitor.states[detector.units[0]].recent) == 5
    assert not any(event["alarm"] for event in events)
    assert not judged(monitor, Path("a.wav").rename("b.wav"))
    assert len(judged(monitor, write("b.wav", sound(103)))) == 1


def test_a_dead_microphones_equal_files_each_count(detector):
    monitor, events = Monitor(detector), []
    for second in range(3):
        os.utime(write("a.wav", np.zeros(2 * RATE)), (second, second))
        events += judged(monitor, "a.wav")
    assert [event["alarm"] for event in events] == [False, False, True]


def test_a_monitor_goes_on_from_the_history_of_one_that_stopped_within_a_file(cli, saved, detector):
    write("in/a.wav", sound(100, "impacts", seconds=10))
    Path("in/text.wav").write_text("no audio")
    first = Monitor(detector, history=Path("h.sqlite")).files([Clip(Path("in/a.wav"), "pump")], 100)
    assert [next(first)["alarm"] for _ in range(2)] == [False, False]

    def run():
        lines = cli("monitor", saved, "in", "--once", "--settle", 0, "--history", "h.sqlite").out.splitlines()
        return [(event.get("start"), event["changes"]) for event in map(json.loads, lines)]

    assert run() == [(4, ["alarm raised"]), (6, []), (8, []), (None, [])]
    assert run() == []
    stored = sqlite3.connect("h.sqlite").execute("SELECT start, status FROM windows").fetchall()
    assert stored == [*((start, "anomalous") for start in range(0, 10, 2)), (None, "error")]


def test_another_file_is_not_taken_for_a_history(cli, saved, healthy):
    Path("notes.txt").write_text("my notes" * 100)
    sqlite3.connect("other.sqlite").executescript("CREATE TABLE mine (x)")
    for name in "notes.txt", "other.sqlite":
        before = Path(name).read_bytes()
        assert name in cli("monitor", saved, healthy, "--once", "--history", name, status=1).err
        assert Path(name).read_bytes() == before


def test_the_monitor_takes_a_channel_and_refuses_a_narrow_stream_at_once(cli, saved):
    write("in/two.wav", np.stack([sound(100, "impacts"), sound(100)], 1))
    for channel, status in (0, "anomalous"), (1, "normal"):
        out = cli("monitor", saved, "in", "--once", "--settle", 0, "--channel", channel).out
        assert json.loads(out)["status"] == status
    assert "record at 16000 Hz" in cli("monitor", saved, "-", "--rate", 8000, status=1).err
