import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ASD, RATE, sound, write

from asd.data import Clip
from asd.deploy import feeds
from asd.deploy.monitor import Monitor


def test_a_stream_gets_statuses_and_an_alarm_needs_several_windows(saved, detector):
    normal, faulty = [sound(seed) for seed in range(100, 105)], [sound(seed, "impacts") for seed in range(3)]
    windows = [faulty[0], *normal, *faulty, 0.3 * normal[0], np.zeros(2 * RATE)]
    stereo = np.stack([np.concatenate(windows), np.zeros(22 * RATE)], 1).astype("<f4")
    options = ["--rate", str(RATE), "--channels", "2", "--format", "f32le"]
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
        assert sum(*monitor.recent.values()) == len(times)
        assert not any(event["alarm"] for event in events)
