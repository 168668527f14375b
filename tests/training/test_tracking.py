"""Real offline runs, read back."""

import json
import subprocess
from pathlib import Path

import pytest
from support import ASD, SMALL_TDNN, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

from asd import AsdError
from asd.training.tracking import check_trackers

pytestmark = pytest.mark.slow

SCALARS = {"train/loss", "train/cross_entropy", "train/batch_hard_triplet", "train/attribute_heads", "train/lr"}
SCALARS |= {f"val/tonal/{figure}" for figure in ("auc_source", "auc_target", "pauc")}
SCALARS |= {"step/loss", "step/lr", "step/gradient_norm", "train/accuracy", "val/loss", "val/accuracy"}
SCALARS |= {"val/tonal/section_00/auc"}
PLOTS = {"roc/tonal", "scores/tonal", "embeddings/tonal", "normal/inputs", "normal/confusion"}
PLOTS |= {"normal/embeddings_by_class", "normal/embeddings_by_domain"}


def wandb_records(path):
    """A run file is a LevelDB log: after a 7-byte header, pieces that never cross a block of 32 KiB."""
    content, position, pieces = path.read_bytes(), 7, b""
    while position < len(content):
        if (left := -position % 32768) < 7:
            position += left
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        pieces += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def test_both_trackers_get_the_config_the_metrics_and_the_plots(tiny):
    fit = ["fit", *SMALL_TDNN, "--data.root", tiny, "--trainer.max_epochs", 2, "--track", "tensorboard", "wandb"]
    subprocess.run([*ASD, *map(str, fit)], check=True, stdin=subprocess.DEVNULL)
    run = Path("runs/lightning_logs/version_0")
    losses = [float(row["train/loss"]) for row in rows(run / "metrics.csv") if row["train/loss"]]

    board = EventAccumulator(str(run)).Reload()
    assert set(board.Tags()["scalars"]) >= SCALARS
    assert set(board.Tags()["images"]) >= PLOTS
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(losses)
    assert b"asd.nn.TDNN" in board.PluginTagToContent("hparams")["_hparams_/session_start_info"]

    (path,) = run.glob("wandb/offline-run-*/*.wandb")
    records = list(wandb_records(path))
    history = [(item.key or item.nested_key[0], item.value_json) for record in records for item in record.history.item]
    assert {key for key, _ in history} >= SCALARS | PLOTS
    assert [json.loads(value) for key, value in history if key == "train/loss"] == pytest.approx(losses)
    assert any("asd.nn.TDNN" in item.value_json for record in records for item in record.config.update)


def test_a_recipes_fits_are_separate_runs_of_one_group(tiny):
    train = ["train", tiny, "--out", "d", "--recipe", "baseline-ae", "--quick", "--track", "wandb"]
    subprocess.run([*ASD, *map(str, train)], check=True, stdin=subprocess.DEVNULL)
    runs = [next(r.run for r in wandb_records(path) if r.HasField("run")) for path in Path().rglob("*.wandb")]
    assert [run.run_group for run in runs] == ["baseline-ae-d.fits"] * 2
    assert len({run.run_id for run in runs}) == 2


@pytest.mark.parametrize("name", [".netrc", "_netrc"])
def test_a_login_is_found_also_under_its_name_on_windows(monkeypatch, name):
    for variable in "WANDB_API_KEY", "NETRC":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with pytest.raises(AsdError, match="needs a key"):
        check_trackers(["wandb-online"])
    Path(name).write_text("machine api.wandb.ai\n  login user\n  password none\n")
    check_trackers(["wandb-online"])
