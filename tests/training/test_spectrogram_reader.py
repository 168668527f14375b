"""Training on crops of cached spectrograms."""

import librosa
import numpy as np
import pytest
import soundfile
import torch
from support import RATE, record_folder

from asd import nn, training


class Louder(nn.LogMel):
    def forward(self, waveform):
        return super().forward(2 * waveform)


def connected(frontend=None, mixup=None, **options):
    record_folder("m", range(6))
    task = training.Reconstruction(frontend or nn.LogMel(), nn.DenseAutoencoder, mixup=mixup)
    data = training.ClipDataModule("m", **{"holdout": 0, "crop": 5632, "crop_spectrograms": True} | options)
    task.connect(data)
    return task, data


@pytest.mark.parametrize("crop", [5632, 3 * RATE])
def test_a_crop_is_a_run_of_librosas_frames_that_wraps_round_a_shorter_clip(crop):
    reader = connected(crop=crop)[1].training_batches().reader
    samples, _ = soundfile.read(reader.windows[2].clip.path)
    power = librosa.feature.melspectrogram(y=samples, sr=RATE, n_fft=1024, hop_length=512, pad_mode="reflect")
    expected, count = 10 * np.log10(power.T), crop // 512 + 1
    starts = range(max(len(expected) - count + 1, 1))
    crops = reader.read([(2, seed) for seed in starts])["spectrogram"]
    for start, found in zip(starts, crops, strict=True):
        np.testing.assert_allclose(found, expected.take(range(start, start + count), 0, mode="wrap"), atol=0.05)


@pytest.mark.parametrize("options", [{"cache_gb": 0}, {"num_workers": 1}])
def test_streaming_and_workers_give_the_cached_batches(options):
    cached, other = (next(iter(connected(**own)[1].train_dataloader())) for own in ({}, options))
    torch.testing.assert_close(other["spectrogram"], cached["spectrogram"])


def test_the_cache_is_as_large_as_the_reader_says():
    reader = connected()[1].training_batches().reader
    reader.preload(torch.device("cpu"), 1)
    assert [frames.nbytes for frames in reader.cache.values()] == reader.sizes


def test_whole_clips_give_the_loss_of_their_waveforms():
    options = {"crop": 2 * RATE, "augmentation": training.SpecAugment()}
    task, data = connected(nn.LogMel(standardise=True), training.Mixup(), **options)
    plain = connected(crop_spectrograms=False, **options)[1].training_batches()[0]
    batch = data.training_batches()[0]
    assert ("waveform" in batch, "waveform" in plain) == (False, True)
    torch.testing.assert_close(task.seeded_losses(batch).total, task.seeded_losses(plain).total)


@pytest.mark.parametrize(
    "options",
    [
        {"augmentation": training.RDT()},
        {"augmentation": training.FastRDT()},
        {"mixup": training.Mixup(level="waveform")},
        {"frontend": nn.LogMel(normalise=True)},
        {"frontend": nn.STgram(nn.LogMel())},
        {"frontend": Louder()},
    ],
)
def test_whatever_needs_the_waveform_gets_it(options):
    assert connected(**options)[1].training_batches()[0]["waveform"].shape == (6, 5632)
