"""inspect, train, score and evaluate, as a user types them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import RATE, record_folder, rows, sound, write

import asd
from asd.clips import read_clips
from asd.data import Clip
from asd.data.manifest import write_manifest


def write_bad_files(folder):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "empty.wav").touch()
    Path(folder, "text.wav").write_text("not audio at all, just some words")
    write(f"{folder}/nan.wav", np.r_[sound(0), np.nan], subtype="FLOAT")
    write(f"{folder}/silent.wav", np.zeros(2 * RATE))
    write(f"{folder}/short.wav", sound(0)[:100])
    return {"empty": "empty", "text": "ffmpeg", "nan": "NaN", "silent": "silence", "short": "too short"}


def test_help_does_not_import_torch_and_scoring_not_lightning(saved, healthy):
    code = (
        "import sys, contextlib, asd.cli\n"
        "with contextlib.suppress(SystemExit): asd.cli.main(['--help'])\n"
        "assert 'torch' not in sys.modules\n"
        "assert asd.cli.main(['score', *sys.argv[1:]]) == 0\n"
        "assert 'lightning' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, saved, healthy / "0000.wav"], check=True)


def test_a_score_does_not_depend_on_the_other_clips(cli, saved, detector):
    record_folder("new", range(100, 104))
    write("new/=cmd.wav", sound(100, "leak"))
    cli("score", saved, "new", "--out", "all.csv")
    cli("score", saved, "new/0102.wav", "--out", "one.csv")
    assert list(rows("all.csv")[0])[:6] == ["path", "machine", "section", "score", "threshold", "anomalous"]
    (alone,), together = rows("one.csv"), rows("all.csv")[2]
    assert float(together["score"]) == pytest.approx(float(alone["score"]), abs=1e-4)
    assert together | {"score": ""} == alone | {"score": ""}
    assert float(rows("one.csv")[0]["score"]) == detector.score("new/0102.wav").score
    assert rows("all.csv")[-1]["anomalous"] == "1"
    assert "ANOMALOUS" in cli("score", saved, "new/=cmd.wav").out


def test_a_formula_stays_text(cli, saved):
    cli("score", saved, write("=1+1.wav", sound(0)), "--out", "out.csv")
    assert rows("out.csv")[0]["path"] == "'=1+1.wav"
    write_manifest(Path("m.csv"), [Clip(Path("a.wav"), "@m", attributes={"=a": "=1+1", "snr": "-6"})])
    assert not any(cell.startswith(("=", "@", "-")) for cell in Path("m.csv").read_text().replace("\n", ",").split(","))
    assert [(c.machine, c.attributes) for c in read_clips("m.csv")] == [("@m", {"=a": "=1+1", "snr": "-6"})]


def test_bad_files_get_error_rows_and_the_rest_are_scored(cli, saved):
    causes = write_bad_files("new")
    write("new/good.wav", sound(100))
    cli("score", saved, "new", "gone.wav", "--out", "out.csv", status=1)
    found = {Path(row["path"]).stem: row for row in rows("out.csv")}
    assert found.pop("good")["anomalous"] == "0"
    for name, cause in (causes | {"gone": "no such file"}).items():
        assert cause in found[name]["error"]
        assert found[name]["anomalous"] == found[name]["score"] == ""


def test_training_and_inspect_list_every_bad_file(cli, healthy):
    shutil.copytree(healthy, "pump")
    causes = write_bad_files("pump")
    write("pump/brief.wav", sound(99)[:6000])
    assert "brief.wav: too short" in cli("train", "pump", "--out", "d", status=1).err
    for text in cli("train", "pump", "--out", "d", status=1).err, cli("inspect", "pump", status=1).out:
        for name, cause in causes.items():
            assert any(f"{name}.wav" in line and cause in line for line in text.splitlines())
    assert not Path("d").exists()


def test_inspect_counts_real_data(cli, shared):
    lines = [" ".join(line.split()) for line in cli("inspect", shared / "dcase2023").out.splitlines()]
    assert "valve 00 train target normal 6" in lines
    assert "valve 00 16000 (200) 1 (200) 10.0 to 10.0" in lines


def test_a_folder_of_normal_and_abnormal_evaluates_on_held_out_scores(cli, healthy, detector, saved):
    shutil.copytree(healthy, "pump/normal")
    faulty = record_folder("pump/abnormal", range(100, 108), fault="shift")
    assert "24 clips were in the training data" in cli("evaluate", saved, "pump", "--json", "r.json").err
    held_out = [known.scores[0] for known in detector.profile().records]
    scores = held_out + [detector.score(path).score for path in faulty.iterdir()]
    result = json.loads(Path("r.json").read_text())
    assert result["auc"] == pytest.approx(roc_auc_score([0] * 24 + [1] * 8, scores))
    new = [detector.score(sound(seed), RATE).score for seed in range(200, 224)]
    assert 0.25 < roc_auc_score([0] * 24 + [1] * 24, held_out + new) < 0.75
    assert "both classes" in cli("evaluate", saved, "pump/normal", status=1).err


def test_one_detector_holds_every_machine_and_section(cli, tiny):
    cli("train", tiny, "--out", "d")
    cli("score", "d", tiny / "tonal/test", "--out", "out.csv")
    assert {(row["machine"], row["section"]) for row in rows("out.csv")} == {("tonal", "00"), ("tonal", "01")}
    clip = write("loose.wav", sound(0, seconds=1))
    assert "--machine (known: impulsive, tonal)" in cli("score", "d", clip, status=1).err
    assert "--section (known: 00, 01)" in cli("score", "d", clip, "--machine", "tonal", status=1).err
    assert "unknown machine 'fan'" in cli("score", "d", clip, "--machine", "fan", status=1).err
    assert "01" in cli("score", "d", clip, "--machine", "tonal", "--section", "1").out


def test_machine_picks_among_the_machines_of_plain_folders(cli, saved):
    for name in "pump", "fan":
        write(f"site/{name}/test/a.wav", sound(100))
    result = cli("score", saved, "site", write("loose.wav", sound(101)), "--machine", "pump", "--out", "out.csv")
    assert [row["path"] for row in rows("out.csv")] == ["site/pump/test/a.wav", "loose.wav"]
    assert "1 clips of other machines" in result.err


def test_test_clips_do_not_reach_the_detector(tiny):
    asd.train(tiny / "tonal", "with")
    shutil.copytree(tiny / "tonal/train", "tonal/train")
    asd.train("tonal", "without")
    assert Path("with/detector.json").read_text() == Path("without/detector.json").read_text()


def test_a_submission_reads_back_to_the_same_figures(cli, tiny):
    cli("train", tiny, "--out", "d")
    cli("evaluate", "d", tiny, "--json", "direct.json")
    cli("submit", "d", tiny, "--out", "submission")
    cli("evaluate", "--scores", "submission", "--json", "files.json")
    assert Path("direct.json").read_text() == Path("files.json").read_text()
    names = [
        line.split(",")[0] for line in Path("submission/decision_result_tonal_section_01_test.csv").read_text().split()
    ]
    assert names == sorted(path.name for path in (tiny / "tonal/test").glob("section_01*"))


def test_embed_writes_what_scoring_uses(cli, saved, detector):
    cli("embed", saved, record_folder("new", [100, 101]), "--out", "e.npz")
    archive = np.load("e.npz")
    expected = [detector.score(path).score for path in archive["pump/00/path"]]
    assert archive["pump/00/score"].tolist() == pytest.approx(expected, abs=1e-4)
    assert archive["pump/00/outputs/views/spectrum"].shape == (2, 576)
    assert archive["pump/00/scores/gaps"].shape == (2,)


@pytest.mark.slow
def test_the_demo(cli):
    out = cli("demo").out
    assert "Synthetic" in out
    assert float(out.split()[-1]) > 70


def test_the_short_help_of_fit_names_options_that_it_takes(cli, capsys):
    def printed(*options):
        with pytest.raises(SystemExit, match="0"):
            cli("fit", *options)
        return capsys.readouterr().out

    short = printed("--help")
    full = printed("--config", "tdnn", "--help-all") + printed("--data.help", "asd.training.ClipDataModule")
    full += printed("--model.help", "asd.training.Classification")
    options = set(re.findall(r"--[\w.]+(?![\w.-])", short))
    assert "--data.root" in options
    assert len(short) < len(full) / 5
    assert [option for option in options if option not in full.replace("init_args.", "")] == []
