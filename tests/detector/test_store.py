import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ASD, RATE, sound

import asd
from asd.files import exclusive


@pytest.fixture
def copy(saved):
    return Path(shutil.copytree(saved, "moved"))


def edit(folder, old, new):
    text = (folder / "detector.json").read_text()
    assert old in text
    (folder / "detector.json").write_text(text.replace(old, new))


@settings(max_examples=8)
@given(st.text(min_size=1, max_size=8), st.floats(0.001, 0.9))
def test_any_name_and_rate_survive_saving(healthy, name, rate):
    detector = asd.train(sorted(healthy.iterdir())[:5], "d", machine=name, false_alarm_rate=rate)
    assert asd.Detector.load("d").score(sound(100), RATE) == detector.score(sound(100), RATE)


def test_a_saved_and_moved_detector_scores_exactly_as_before(healthy, copy):
    fresh, loaded = asd.train(healthy), asd.Detector.load(copy)
    loaded.save("again")
    loaded.save(copy)
    expected = fresh.score(sound(100), RATE)
    assert [asd.Detector.load(folder).score(sound(100), RATE) for folder in (copy, "again")] == [expected] * 2
    assert {path.suffix for path in copy.rglob("*.*")} == {".json", ".safetensors"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"asd_format": 2', '"asd_format": 3', "upgrade asd"),
        ('"units"', '"other"', "damaged"),
        ('"tail_scale": ', '"tail_scale": 9', "has changed since it was saved"),
        ("asd.scorers.Level", "os.system", "needs the plugin 'os'"),
        ("asd.scorers.Level", "asd.cli.main", "has no part"),
        ('"state": "', '"state": "../../', "not one of its files"),
    ],
)
def test_a_foreign_or_damaged_index_is_refused(copy, old, new, message):
    edit(copy, old, new)
    with pytest.raises(asd.AsdError, match=message):
        asd.Detector.load(copy)


def test_a_stored_part_cannot_fetch_anything(copy):
    index = json.loads((copy / "detector.json").read_text())
    index["units"][0]["networks"]["views"] |= {"class_path": "asd.nn.Encoder", "init_args": {"name": "elsewhere"}}
    del index["checksum"]
    (copy / "detector.json").write_text(json.dumps(index))
    with pytest.raises(asd.AsdError, match="may not set 'name'"):
        asd.Detector.load(copy).score(sound(0), RATE)


def test_a_flipped_bit_is_noticed_and_training_again_mends_it(copy, healthy):
    state = copy / "tensors" / json.loads((copy / "detector.json").read_text())["units"][0]["state"]
    content = bytearray(state.read_bytes())
    content[-9] ^= 1
    state.write_bytes(content)
    with pytest.raises(asd.AsdError, match="has changed since it was saved"):
        asd.Detector.load(copy)
    asd.train(healthy, copy)
    assert asd.Detector.load(copy).units == [("pump", "00")]


def test_a_full_disk_leaves_the_earlier_detector(cli, copy, healthy, detector, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device", "detector.json")

    before = sorted(copy.rglob("*"))
    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left" in cli("train", *sorted(healthy.iterdir())[:6], "--out", copy, status=1).err
    assert sorted(copy.rglob("*")) == before
    assert asd.Detector.load(copy).score(sound(100), RATE) == detector.score(sound(100), RATE)


@pytest.mark.slow
def test_two_runs_aimed_at_one_folder_do_not_mix(healthy):
    with exclusive(Path("d")):
        second = subprocess.run([*ASD, "train", healthy, "--out", "d"], capture_output=True, text=True)
    assert "another run is writing here" in second.stderr


def test_a_folder_in_a_parent_that_cannot_be_written_is_locked_from_inside(healthy, monkeypatch):
    Path("volume").mkdir()
    monkeypatch.setattr("os.access", lambda path, mode: Path(path) != Path.cwd())
    with exclusive(Path("volume")):
        assert [path.name for path in Path().iterdir()] == ["volume"]
        asd.train(sorted(healthy.iterdir())[:5], "volume")
    assert sorted(path.name for path in Path("volume").iterdir()) == ["detector.json", "sources.json", "tensors"]
