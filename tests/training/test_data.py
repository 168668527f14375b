"""The DataModule, alone and under a module that is not asd's."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from lightning import LightningModule, Trainer
from support import QUIET, RATE, record_folder, sound, write

from asd import AsdError, nn, training
from asd.audio import slide


def test_negatives_are_other_sections_and_a_share_of_other_machines(tiny):
    def clips(**options):
        labelling = training.OneAgainstRest(**options)
        examples = training.ClipDataModule(tiny, "tonal", "00", holdout=0, labelling=labelling).examples
        pairs = list(zip(examples.windows, examples.labels, strict=True))
        return ([w.clip for w, label in pairs if (label == "outlier") == kind] for kind in (False, True))

    positives, everything = clips(other_machines=0.25)
    assert Counter(clip.machine for clip in everything) == {"tonal": 12, "impulsive": 6}
    _, cleaned = clips(other_machines=0.25, clean=True)
    assert 0 < len(cleaned) < len(everything)
    assert cleaned == [clip for clip in everything if clip.attributes not in [p.attributes for p in positives]]


def test_unequal_lengths_are_batched_and_stream_without_a_cache():
    shutil.copytree(record_folder("long", range(3), seconds=2.5), record_folder("m", range(3, 9)), dirs_exist_ok=True)
    cached, streamed = (training.ClipDataModule("m", holdout=0, cache_gb=size).training_batches() for size in (1, 0))
    assert cached[0]["waveform"].shape == (9, 2 * RATE)
    torch.testing.assert_close(cached[0]["waveform"], streamed[0]["waveform"])
    assert (len(cached.reader.cache), len(streamed.reader.cache)) == (9, 0)


@pytest.mark.parametrize("seconds", [2, 2.1, 2.9, 3.1, 4, 5, 8.5, 9, 23])
def test_test_batches_hold_each_window_of_a_recording_once(seconds):
    record_folder("m/train", range(6))
    path = write("m/test/a.wav", sound(9, seconds=seconds))
    batches = list(training.ClipDataModule("m", batch_size=4).predict_dataloader())
    found = {start: row for batch in batches for start, row in zip(batch["start"], batch["waveform"], strict=True)}
    expected = list(slide([soundfile.read(path, dtype="float32")[0]], 2 * RATE, 1.1))
    assert sum(len(batch["start"]) for batch in batches) == len(expected)
    for start, samples in expected:
        np.testing.assert_array_equal(found[start / RATE], samples)


class Own(LightningModule):
    def __init__(self, classes):
        super().__init__()
        self.frontend, self.head, self.tested = nn.LogMel(8000, normalise=True), torch.nn.Linear(128, classes), []

    def forward(self, batch):
        return self.head(self.frontend(batch["waveform"]).mean(3)[:, 0])

    def training_step(self, batch, _):
        assert batch["waveform"].shape[1] == 8000
        return torch.nn.functional.cross_entropy(self(batch), batch["target"])

    def validation_step(self, batch, _):
        self.log("accuracy", (self(batch).argmax(1) == batch["target"]).float().mean(), batch_size=len(batch["target"]))

    def test_step(self, batch):
        self.tested += zip(batch["path"], batch["anomaly"].tolist(), strict=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.03)


def test_a_module_of_the_users_trains_validates_and_tests(tiny):
    data = training.ClipDataModule(tiny, batch_size=8, sample_rate=8000)
    assert data.summary().classes == ["impulsive/00", "impulsive/01", "tonal/00", "tonal/01"]
    torch.manual_seed(0)
    model, trainer = Own(4), Trainer(max_epochs=15, **QUIET)
    trainer.fit(model, data)
    assert trainer.callback_metrics["accuracy"] > 0.7
    trainer.test(model, data, verbose=False)
    assert sorted(model.tested) == sorted((str(path), int("anomaly" in path.name)) for path in tiny.glob("*/test/*"))


def test_fast_rdt_is_refused_for_a_module_that_would_ignore_it(tiny):
    with pytest.raises(AsdError, match=r"use asd\.training\.RDT"):
        training.ClipDataModule(tiny, augmentation=training.FastRDT()).train_dataloader()


def test_a_time_or_a_serial_number_is_no_class(healthy, caplog):
    lines = [f"{path},2026-03-{n + 1:02d},no{n},{'ab'[n % 2]}" for n, path in enumerate(sorted(healthy.iterdir()))]
    Path("m.csv").write_text("\n".join(["path,time,serial,load", *lines]))
    caplog.set_level("INFO", "asd")
    summary = training.ClipDataModule("m.csv", labelling=training.Conditions()).summary()
    assert summary.classes == ["machine/00/load=a", "machine/00/load=b"]
    assert summary.attributes == {"load": ["a", "b"]}
    assert "'serial' differs between most clips" in caplog.text
