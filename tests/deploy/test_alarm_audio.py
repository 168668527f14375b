import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import RATE, sound, write

from asd.data import Clip, Unit
from asd.deploy import alarm_audio
from asd.deploy.alarm_audio import AlarmAudio
from asd.deploy.monitor import Monitor

PUMP = Unit("pump", "00")


def noise(seconds):
    return np.random.default_rng(0).uniform(-1, 1, seconds * RATE).astype(np.float32)


@pytest.mark.parametrize("source", ["stream", "growing file"])
def test_the_file_holds_what_was_scored_before_and_after_the_alarm(detector, monkeypatch, source):
    monkeypatch.setattr(alarm_audio, "BEFORE", 7)
    monkeypatch.setattr(alarm_audio, "AFTER", 3)
    samples = np.concatenate([sound(100, seconds=4), sound(101, "impacts", seconds=12)])
    monitor = Monitor(detector, audio=AlarmAudio(Path("alarms")))
    clips = (Clip(write("a.wav", samples[: end * RATE], subtype="FLOAT"), "pump") for end in (4, 5, 16))
    events = monitor.stream(np.split(samples, 8), RATE) if source == "stream" else monitor.files(clips, 100)
    (alarm,) = [event for event in events if "audio" in event]
    assert alarm["changes"] == ["alarm raised"]
    assert list(Path("alarms").absolute().iterdir()) == [Path(alarm["audio"])]
    end = round(alarm["end"])
    np.testing.assert_allclose(
        soundfile.read(alarm["audio"])[0], samples[(end - 7) * RATE : (end + 3) * RATE], atol=1e-6
    )


def test_the_limit_deletes_the_oldest_alarms_and_no_other_file():
    audio = AlarmAudio(Path("alarms"), max_bytes=110_000)
    others = [write(f"alarms/{name}", noise(9)) for name in ("alarm-1.flac", "mine.wav")]
    (link := Path(f"alarms/alarm-20200101T000000Z-pump-00-{0:032x}.flac")).symlink_to("mine.wav")
    Path(f"alarms/.alarm-20200101T000000Z-pump-00-{0:032x}.flac.0123abcd.partial").write_bytes(bytes(30_000))
    audio.add(PUMP, noise(1), RATE)
    paths = [audio.save(PUMP, f"{number:032x}") for number in range(1, 5)]
    assert {path.name for path in Path("alarms").iterdir()} == {path.name for path in (*others, link, *paths[2:])}
    audio.add(PUMP, noise(8), RATE)
    shortened = audio.save(PUMP, f"{5:032x}")
    assert shortened.stat().st_size <= 110_000
    assert soundfile.info(shortened).duration > 1


def test_a_machines_name_is_no_path_and_loud_floats_are_not_clipped():
    audio, unit = AlarmAudio(Path("alarms")), Unit("../Kühl/pumpe" + "ü" * 300, "a\n\udcff")
    audio.add(unit, 50 * noise(1), RATE)
    path = audio.save(unit, "0" * 32)
    assert path.parent == Path("alarms").absolute()
    assert "-___Kühl_pumpe" in path.name
    np.testing.assert_allclose(soundfile.read(path)[0], noise(1), atol=1e-3)


def test_an_alarm_is_raised_although_its_audio_cannot_be_written(detector, caplog):
    monitor = Monitor(detector, audio=AlarmAudio(Path("alarms")))
    shutil.rmtree("alarms")
    Path("alarms").write_text("no folder")
    *_, alarm = monitor.stream([sound(seed, "impacts") for seed in range(3)], RATE)
    assert (alarm["changes"], alarm.get("audio")) == (["alarm raised"], None)
    assert "Alarms go on without their audio" in caplog.text
