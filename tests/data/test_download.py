from pathlib import Path

import pytest
from zenodo import SOUND, zipped

from asd.data.download import Archive


def fetched():
    assert all(path.read_bytes() == SOUND for path in Path().rglob("*.wav"))
    return sorted(str(path.parent) for path in Path().rglob("*.wav"))


def test_it_fetches_what_is_asked_once_and_shows_the_licence(zenodo):
    assert "cc-by-nc-sa-4.0" in zenodo.download("dcase2023", "--machine", "toycar").err
    assert fetched() == ["data/ToyCar/train"]
    zenodo.download("dcase2023")
    assert fetched() == ["data/ToyCar/train", "data/fan/train", "data/grinder/test"]
    assert len(zenodo.starts) == 3
    assert "known: ToyCar, fan, grinder" in zenodo.download("dcase2023", "--machine", "pump", status=1).err


def test_mimii_keeps_its_noise_levels_apart(zenodo):
    zenodo.download("mimii", "--machine", "fan")
    assert fetched() == ["data/-6_dB/fan/id_00/normal", "data/0_dB/fan/id_00/normal"]


def test_a_connection_that_keeps_dropping_is_resumed_as_long_as_it_gets_further(zenodo):
    zenodo.spoil = lambda body: body[:30_000]
    zenodo.download("dcase2023", "--machine", "fan")
    assert zenodo.starts == list(range(0, 300_001, 30_000))
    assert fetched() == ["data/fan/train"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_gets_no_further_stops_and_resumes_later(zenodo, ranges):
    zenodo.ranges, zenodo.spoil = ranges, lambda body: body[:-100_000]
    assert "goes on where" in zenodo.download("dcase2023", "--machine", "fan", status=1).err
    assert zenodo.waits == [1, 2, 4, 8, 16, 32]
    zenodo.spoil = lambda body: body
    zenodo.download("dcase2023", "--machine", "fan")
    assert zenodo.starts[-1] == (len(zipped("fan/train/a.wav")) - 100_000) * ranges
    assert fetched() == ["data/fan/train"]


def test_a_busy_server_is_given_the_time_that_it_asks_for(zenodo):
    zenodo.refusals = [(429, "30"), (503, None), None, (429, "Thu, 01 Jan 1970 00:02:00 GMT")]
    zenodo.download("dcase2023", "--machine", "fan", "--part", "development")
    assert zenodo.waits == [30, 2, 120]
    assert fetched() == ["data/fan/train"]
    assert [agent.split("/")[0] for agent in zenodo.agents] == ["asd"]


def test_a_missing_record_is_not_asked_for_again(zenodo):
    zenodo.refusals = [(404, None)]
    assert "404" in zenodo.download("dcase2023", status=1).err
    assert not zenodo.waits


def test_a_wrong_checksum_unpacks_nothing(zenodo):
    zenodo.spoil = lambda body: body[::-1]
    assert "checksum" in zenodo.download("dcase2023", status=1).err
    assert not fetched()


def test_a_file_of_the_users_is_not_replaced(zenodo):
    (mine := Path("data/fan/train/a.wav")).parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "a.wav: it exists and differs" in zenodo.download("dcase2023", "--machine", "fan", status=1).err
    assert mine.read_text() == "mine"
    mine.write_bytes(SOUND)
    zenodo.download("dcase2023", "--machine", "fan")


def test_nothing_is_unpacked_outside_the_folder(zenodo):
    zenodo.records[7882613] = {"dev_fan.zip": zipped("../escaped.wav")}
    assert "outside" in zenodo.download("dcase2023", status=1).err
    assert not fetched()


@pytest.mark.parametrize(
    "name", ["dev_data_{}.zip", "eval_data_train_{}.zip", "eval_data_{}_train_r2.zip", "-6_dB_{}.zip"]
)
def test_every_years_archive_names_give_the_machine(name):
    assert Archive(0, name.format("3DPrinter"), 0, "", "").machine == "3DPrinter"
