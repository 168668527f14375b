from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asd import training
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


def test_a_small_epoch_is_drawn_again_until_it_has_enough_batches():
    epoch = EpochBatches(training.Sampler(), [0] * 6, 1, 4, 0, min_batches=8).of_epoch(0)
    assert len(epoch) == 8
    assert Counter(index for batch in epoch for index, _ in batch) == dict.fromkeys(range(6), 4)
    assert len(EpochBatches(training.Sampler(), [0] * 60, 1, 4, 0, min_batches=8).of_epoch(0)) == 15
