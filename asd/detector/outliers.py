"""Finding the few training windows that are not normal, so that they do not lower the detector's sensitivity."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asd.audio import AudioSettings
from asd.data import Window
from asd.data.takes import FULL_TAKE
from asd.detector.calibration_set import CalibrationSet
from asd.detector.commissioning import ENOUGH_TAKES
from asd.detector.cross_fitting import CrossFit
from asd.detector.fusion import Fusion, lasting_and_passing
from asd.detector.perturbations import Kind
from asd.scorers import Neighbours

_FEWEST_WINDOWS = 8  # among fewer, an odd one cannot be told from the machine's own variation
_STOPPED_DB = 8
_SUSPECT_DEVIATIONS = 2.5
_FENCE = 1.0  # times the distance from the median to the highest usual score, beyond that score
_FENCE_SCORES = 16  # among fewer, one window is too large a share to be called rare, so the fence moves far out
_GAP = 3.0  # the same for scores with a long tail, beyond the highest usual score itself
_MANY_WINDOWS = 500  # among fewer, the bands' medians and spreads need the subsets as further samples
_MOST_REFERENCES = 1000  # windows; screening against all of them would take quadratic time


class Screening(NamedTuple):
    """The windows and takes that are far from a section's other ones."""

    outliers: Tensor
    """The numbers of the windows to leave out, beside the stopped ones."""
    lone_takes: Tensor
    """The groups of the takes that are far from every other take."""


def few(count: int) -> int:
    """Say how many windows can be outliers. More that are alike are one of the machine's modes.

    Args:
        count: The section's windows.

    Returns:
        An eighth of them up to nine, or a sixteenth of them if that is more, and at least two from ten windows on.
            Among fewer than eight windows there are none.
    """
    return 0 if count < _FEWEST_WINDOWS else min(max(count // 8, 1 + (count >= 10)), max(9, count // 16))


def trusted_windows(windows: Sequence[Window]) -> Tensor:
    """Find the windows that the data labels as a rare condition.

    Args:
        windows: A section's windows.

    Returns:
        The numbers of those of the target domain, or of a combination of attributes that few windows have.
    """
    conditions = [frozenset(window.clip.attributes.items()) for window in windows]
    counts, most = Counter(conditions), 2 * few(len(windows))
    rare = [
        w.clip.domain == "target" or (bool(c) and counts[c] <= most) for w, c in zip(windows, conditions, strict=True)
    ]
    return torch.tensor([window.number for window, own in zip(windows, rare, strict=True) if own], dtype=torch.long)


def stopped_windows(windows: Sequence[Window]) -> Tensor:
    """Find the windows in which the machine was off. This needs no network, so it serves every recipe.

    Args:
        windows: A section's windows.

    Returns:
        The numbers of those that lie 8 dB below all but the quietest fifth, unless they are labelled a rare condition.
    """
    if not isinstance(windows[0].audio, AudioSettings):
        return torch.zeros(0, dtype=torch.long)
    levels, numbers = torch.tensor([w.level for w in windows]), torch.tensor([w.number for w in windows])
    quiet = levels < levels.sort().values[len(windows) // 5] - _STOPPED_DB
    return numbers[quiet & ~torch.isin(numbers, trusted_windows(windows))]


def screen(tree: Fusion, collected: CalibrationSet) -> Screening:
    """Find the outliers. The tree is left fitted to a part of the data.

    First the windows that lie far from all but a few others are set aside. Each then stays out only if a detector of
    the remaining windows flags it by a wide margin.

    Args:
        tree: The scorers and fusions.
        collected: The references and queries.

    Returns:
        The outliers and the lone takes.
    """
    by_take = collected.with_queries(collected.unchanged | (collected.kinds == Kind.HARMLESS))
    exempt, unchanged, numbers = torch.cat([collected.trusted, collected.taught]), by_take.unchanged, by_take.windows
    trained = _trained_outliers(tree, _by_window(by_take), exempt)
    by_take, share = _thinned(by_take, exempt)
    by_window = _by_window(by_take)
    whole = _without_subsets(tree, by_window)
    excluded = torch.cat([collected.stopped, trained])
    counted = unchanged & by_take.sampled(excluded)

    suspects = numbers[:0]
    if most := few(int(counted.sum())):
        judged = whole if counted.sum() >= _MANY_WINDOWS else by_window
        scores = CrossFit(judged, excluded, skip=max(round(share * most) - 1, 1)).scores(tree)[:, 0]
        middle = scores[counted].median()
        far = scores > middle + _SUSPECT_DEVIATIONS * 1.4826 * (scores[counted] - middle).abs().median()
        rows = torch.nonzero(counted & far & ~torch.isin(numbers, exempt))[:, 0]
        suspects = numbers[rows[scores[rows].argsort(descending=True)[: most + most // 2]]]
    groups, sizes = by_take.groups[counted].unique(return_counts=True)
    long_takes = groups[(sizes >= FULL_TAKE) & ~torch.isin(groups, torch.cat([groups - 1, groups + 1]))]
    if not len(suspects) and not len(long_takes):
        return Screening(trained, long_takes)

    # Healthy windows with a bump raise the fence of the passing scores, so the lasting scores have their own.
    set_aside = torch.cat([excluded, suspects])
    harmless = (by_take.kinds == Kind.HARMLESS) & by_take.sampled(set_aside)
    unsuspected = counted & ~torch.isin(numbers, suspects)
    _, passing = lasting_and_passing(CrossFit(whole, set_aside).scores(tree))
    lasting, _ = lasting_and_passing(CrossFit(by_window, set_aside).scores(tree))
    usual, fence = _within_fence(tree, lasting, counted, unsuspected, harmless)
    usual = usual & _within_fence(tree, passing, counted, unsuspected, harmless)[0]
    outliers = numbers[counted & ~usual].unique()
    if len(long_takes):
        held_out = CrossFit(by_take, torch.cat([excluded, outliers]), keep_statistics=True)
        scores, _ = lasting_and_passing(held_out.scores(tree))
        takes = [scores[usual & (by_take.groups == group)] for group in long_takes]
        lone = torch.tensor([len(own) >= FULL_TAKE and bool(own.median() > fence) for own in takes])
        # If most of many takes differ from all others, the next one will too: that is the machine's normal variation.
        long_takes = long_takes[lone & (len(groups) < ENOUGH_TAKES or 2 * int(lone.sum()) < len(groups))]
    return Screening(torch.cat([trained, outliers]), long_takes)


def in_blocks(collected: CalibrationSet, takes: Tensor) -> CalibrationSet:
    """Hold some takes out window by window, with a gap on either side, instead of whole.

    A take that is the only one of its speed or load would otherwise count as normal variation, and raise the threshold.

    Args:
        collected: The references and queries.
        takes: The groups of those takes.

    Returns:
        The set with new groups.
    """
    first = max(int(normal.groups.max()) for normal in collected.references.values() if len(normal.groups)) + 2

    def regrouped(groups: Tensor, windows: Tensor) -> Tensor:
        return torch.where(torch.isin(groups, takes), first + groups + windows // 2, groups)

    references = {n: replace(r, groups=regrouped(r.groups, r.windows)) for n, r in collected.references.items()}
    return replace(collected, references=references, groups=regrouped(collected.groups, collected.windows))


def _by_window(collected: CalibrationSet) -> CalibrationSet:
    """Make each window a group of its own."""
    references = {name: replace(normal, groups=normal.windows) for name, normal in collected.references.items()}
    return replace(collected, references=references, groups=collected.windows)


def _thinned(collected: CalibrationSet, exempt: Tensor) -> tuple[CalibrationSet, float]:
    """Keep a random share of a large section's references, and the exempt ones. Give the set and that share."""
    windows = torch.cat([normal.windows for normal in collected.references.values()]).unique()
    if len(windows) <= _MOST_REFERENCES:
        return collected, 1.0
    drawn = windows[torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))[:_MOST_REFERENCES]]
    kept = torch.cat([drawn, exempt])
    references = {name: normal[torch.isin(normal.windows, kept)] for name, normal in collected.references.items()}
    return replace(collected, references=references), _MOST_REFERENCES / len(windows)


def _within_fence(
    tree: Fusion, scores: Tensor, counted: Tensor, usual: Tensor, harmless: Tensor
) -> tuple[Tensor, float]:
    """Add to the usual queries the counted ones below their fence, until none is left. Give them and the fence."""
    # A trained network's errors on healthy clips form a long tail, which only a gap tells from outliers.
    fence_of = partial(_fence, harmless=scores[harmless]) if tree.standardise and tree.method == "soft_max" else _gap
    while not torch.equal(within := usual | (counted & (scores <= (fence := fence_of(scores[usual])))), usual):
        usual = within
    return usual, fence


def _fence(usual: Tensor, harmless: Tensor) -> float:
    high = max(float(np.quantile(own.numpy(), 0.95, method="higher")) for own in (usual, harmless) if len(own))
    return high + _FENCE * max(_FENCE_SCORES / len(usual), 1) ** 3 * (high - float(usual.median()))


def _gap(usual: Tensor) -> float:
    return float(usual.max() + _GAP * (usual.max() - usual.median()))


def _without_subsets(tree: Fusion, collected: CalibrationSet) -> CalibrationSet:
    """Keep only the queries' outputs for the whole window."""
    queries = dict(collected.queries)
    for network in {leaf.network for leaf in tree.leaves() if leaf.subsets}:
        queries[network] = {name: value[:, :1] for name, value in queries[network].items()}
    return replace(collected, queries=queries)


@torch.no_grad()
def _trained_outliers(tree: Fusion, collected: CalibrationSet, exempt: Tensor) -> Tensor:
    """Windows that a network was trained on are not queries, so each scorer checks its own references."""
    found = [exempt[:0]]
    for leaf in tree.leaves():
        normal, scorer = collected.references[leaf.network], leaf.scorer
        normal = normal[~torch.isin(normal.windows, collected.stopped)]
        checked = ~torch.isin(normal.windows, torch.cat([collected.windows, exempt]))
        count = len(normal.windows.unique())
        # Augmented copies are meant to differ, and are not checked.
        if not (scorer.needs_clips and checked.any() and few(count) and count == len(normal.windows)):
            continue
        outputs = {name: normal.outputs[name] for name in scorer.reads}
        scorer.fit(replace(normal, outputs=outputs, own_classes=leaf.own_classes))
        if isinstance(scorer, Neighbours):
            scores = scorer.leaving_out(outputs, (normal.groups, normal.groups), few(count) - 1)
        else:
            scores = scorer(outputs)
        scores = (scores.exp() if scorer.logarithmic else scores).reshape(count, -1).mean(1)
        usual = scores.sort().values[: -few(count)]
        while len(within := scores[scores <= _gap(usual)]) > len(usual):
            usual = within
        found.append(normal.windows[checked & (scores > usual.max())])
    return torch.cat(found).unique()
