"""Samplers, augmentation and the choice of examples."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, record_folder

from asd import nn, training
from asd.clips import read_training_clips
from asd.recordings import cut_windows, hold_out
from asd.training.samplers import EpochBatches

SIZES = st.lists(st.integers(1, 40), min_size=2, max_size=5)


def draw(sampler, sizes, batch_size, ranks):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    batches = sampler.batches(targets, batch_size, ranks, np.random.default_rng(0))
    assert len(batches) % ranks == 0
    assert min(map(len, batches)) >= 2
    return targets, batches


@given(SIZES, st.integers(2, 16), st.integers(1, 3))
def test_shuffling_draws_every_clip(sizes, batch_size, ranks):
    targets, batches = draw(training.Sampler(), sizes, batch_size, ranks)
    assert set(np.concatenate(batches)) == set(range(len(targets)))
    assert sum(map(len, batches)) == max(len(targets), 2 * ranks)


@given(SIZES, st.integers(2, 16), st.sampled_from([None, 50]))
def test_meus_draws_every_class_equally_often(sizes, batch_size, per_class):
    targets, batches = draw(training.MEUS(per_class), sizes, batch_size, 1)
    drawn = np.concatenate(batches)
    assert np.bincount(targets[drawn]).tolist() == [per_class or max(sizes)] * len(sizes)
    assert set(drawn) == set(range(len(targets)))
    assert all(np.ptp(np.bincount(targets[batch], minlength=len(sizes))) <= 2 for batch in batches)


@given(st.lists(st.integers(12, 40), min_size=3, max_size=5), st.integers(1, 3))
def test_pk_batches_are_p_by_k_and_disjoint_across_ranks(sizes, ranks):
    targets, batches = draw(training.PK(3), sizes, 12, ranks)
    assert all(list(Counter(targets[batch]).values()) == [4] * 3 for batch in batches)
    assert all(len(set(np.concatenate(batches[i : i + ranks]))) == 12 * ranks for i in range(0, len(batches), ranks))


def test_draws_follow_from_the_seed_and_the_epoch():
    def epoch(seed, number):
        return EpochBatches(training.MEUS(), [0, 0, 0, 1], 1, 4, seed).of_epoch(number)

    assert epoch(0, 1) == epoch(0, 1) != epoch(0, 2) != epoch(1, 2)


def both_ways(samples, **fixed):
    """Power spectrograms (frames, bins) through audiomentations and through the fast path."""
    ranges = {"noise": (0, 0), "rate": (1, 1), "semitones": (0, 0), "shift": (0, 0)}
    ranges |= {name: (value, value) for name, value in fixed.items()}
    frontend, samples = nn.LogSTFT(), samples.astype(np.float32)
    changed = np.resize(training.RDT(1, **ranges).waveform(samples, RATE, 0), len(samples))
    fast = training.FastRDT(1, **ranges).power(frontend, torch.tensor(samples)[None], [0])
    return frontend.power(torch.tensor(changed)[None])[0], fast[0]


TIME = np.arange(4 * RATE) / RATE
BURST = 0.1 * np.sin(2 * np.pi * 2000 * TIME) * ((TIME > 1) & (TIME < 2))


@pytest.mark.parametrize("semitones", [-4, 2.5])
def test_both_rdt_paths_give_the_pitch(semitones):
    for power in both_ways(BURST, semitones=semitones):
        assert float(power.sum(0).argmax()) * RATE / 1024 == pytest.approx(2000 * 2 ** (semitones / 12), abs=20)


@pytest.mark.parametrize(
    ("change", "start", "seconds"), [({"rate": 0.8}, 1.25, 1.25), ({"rate": 1.25}, 0.8, 0.8), ({"shift": 0.25}, 2, 1)]
)
def test_both_rdt_paths_give_the_timing(change, start, seconds):
    for power in both_ways(BURST, **change):
        loud = np.flatnonzero(power.sum(1) > 0.25 * power.sum(1).max()) * 512 / RATE
        assert (loud[0], len(loud) * 512 / RATE) == pytest.approx((start, seconds), abs=0.1)


def test_fast_rdt_loses_no_strike_and_without_a_change_is_the_front_end():
    frontend, clicks = nn.LogSTFT(), torch.zeros(1, 4 * RATE)
    assert torch.equal(
        training.FastRDT(0).features(frontend, burst := torch.tensor(BURST)[None].float(), [0]), frontend(burst)
    )
    clicks[0, 512 * 7 :: 512 * 7] = 1
    still = {"noise": (0, 0), "semitones": (0, 0), "shift": (0, 0)}
    power = training.FastRDT(1, rate=(1.25, 1.25), **still).power(frontend, clicks, [0])[0].mean(1)
    assert min(power[round(frame / 1.25)] for frame in range(7, 120, 7)) > 0.2


def test_both_rdt_paths_give_the_noise_level():
    for power in both_ways(BURST, noise=0.01):
        assert float(power[:, 300:].mean()) == pytest.approx(0.01**2 * 1024 * 3 / 8, rel=0.05)


def test_rdt_applies_each_transform_half_of_the_time():
    changes = [training.RDT().draw(seed) for seed in range(2000)]
    assert np.mean([[c.noise != 0, c.rate != 1, c.semitones != 0, c.shift != 0] for c in changes], 0) == pytest.approx(
        [0.5] * 4, abs=0.04
    )


def prepared(root, task, **options):
    data = training.ClipDataModule(holdout=0, **options)
    data.prepare(task, cut_windows(read_training_clips(root), 0))
    return data


def test_negatives_are_other_sections_and_a_share_of_other_machines(tiny):
    def negatives(**options):
        task = training.OutlierExposure(frontend=nn.LogMel(), backbone=nn.TDNN, **options)
        examples = prepared(tiny, task, machine="tonal", section="00").examples
        pairs = list(zip(examples.windows, examples.labels, strict=True))
        return ([w.clip for w, label in pairs if (label == "outlier") == kind] for kind in (False, True))

    positives, everything = negatives(other_machines=0.25)
    assert Counter(clip.machine for clip in everything) == {"tonal": 12, "impulsive": 6}
    _, cleaned = negatives(other_machines=0.25, clean=True)
    assert cleaned == [clip for clip in everything if clip.attributes not in [p.attributes for p in positives]]


def test_unequal_lengths_are_batched_and_stream_without_a_cache():
    shutil.copytree(record_folder("long", range(3), seconds=2.5), record_folder("m", range(3, 9)), dirs_exist_ok=True)
    task = training.Reconstruction(frontend=nn.LogMel(), backbone=nn.DenseAutoencoder)
    cached, streamed = (prepared("m", task, cache_gb=size).training_set(RATE) for size in (1, 0))
    for index in range(9):
        assert cached[index, 77]["waveform"].shape == (2 * RATE,)
        torch.testing.assert_close(cached[index, 77]["waveform"], streamed[index, 77]["waveform"])
    assert (len(cached.cache), len(streamed.cache)) == (9, 0)


def test_held_out_blocks_of_one_recording_have_a_gap():
    (windows,) = cut_windows(read_training_clips(record_folder("m", [0], seconds=24)), 0, 2).values()
    assert [window.start for window in hold_out(windows, 0.1)] == list(range(0, 16, 2))
