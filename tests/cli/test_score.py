import json
from pathlib import Path

import pytest
from support import record_folder, rows

import asd


def test_subfolders_name_the_machines_and_one_error_for_many_files_is_printed_once(cli):
    for name, kind in ("pump", "tonal"), ("fan", "broadband"):
        record_folder(name, range(8), kind=kind, seconds=1)
        record_folder(f"today/{name}/shift 1", [100], kind=kind, seconds=1)
    asd.train(["pump", "fan"], "d")
    cli("score", "d", "today", "--out", "r.csv")
    assert [(row["machine"], row["status"]) for row in rows("r.csv")] == [("fan", "normal"), ("pump", "normal")]
    err = cli("score", "d", record_folder("today/other", range(5), seconds=1), status=1).err
    assert err.count("say which machine") == 1
    assert "0000.wav and 4 more files" in err


def test_a_spreadsheets_name_is_not_given_to_a_csv_file(cli, saved):
    assert "name it .csv" in cli("score", saved, record_folder("today", [100]), "--out", "r.XLSX", status=1).err
    assert not Path("r.XLSX").exists()


def test_json_holds_what_the_csv_file_does_and_an_anomaly_can_set_the_exit_status(cli, saved):
    cli("score", saved, record_folder("today", [100]), "--fail-on-anomaly")
    record_folder("today", [101], fault="impacts")
    cli("score", saved, "today", "--out", "r.csv")
    for _ in range(2):
        cli("score", saved, "today", "--out", "r.json", "--fail-on-anomaly", status=3)
    written = json.loads(Path("r.json").read_text())
    assert [row["status"] for row in written] == ["normal", "anomalous"]
    assert [list(row) for row in written] == [list(row) for row in rows("r.csv")]
    assert [row["score"] for row in written] == pytest.approx([float(row["score"]) for row in rows("r.csv")])


def test_files_that_are_passed_over_are_counted_once(cli):
    record_folder("pump", range(6), seconds=1)
    for name in "notes.docx", "take.dat", ".hidden":
        Path("pump", name).write_text("x")
    assert cli("train", "pump", "--out", "d").err.count("2 files are not audio") == 1
