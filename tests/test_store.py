import json
import shutil
import subprocess
from pathlib import Path

import pytest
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
        ('"asd_format": 1', '"asd_format": 2', "upgrade asd"),
        ('"units"', '"other"', "damaged"),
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

    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left" in cli("train", *sorted(healthy.iterdir())[:6], "--out", copy, status=1).err
    assert asd.Detector.load(copy).score(sound(100), RATE) == detector.score(sound(100), RATE)


@pytest.mark.slow
def test_two_runs_aimed_at_one_folder_do_not_mix(healthy):
    with exclusive(Path("d")):
        second = subprocess.run([*ASD, "train", healthy, "--out", "d"], capture_output=True, text=True)
    assert "another run is writing here" in second.stderr
