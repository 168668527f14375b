"""A benchmark's outcomes for one recipe, and the figures and intervals that are made of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from asd.evaluation import Outcome, evaluate

_RESAMPLES = 200


@dataclass
class Run:
    """One trained detector's outcomes."""

    outcomes: dict[Path, Outcome]
    members: dict[str, list[Outcome]]
    """The outcomes by the score of each member of the last fusion alone."""


@dataclass
class Result:
    """One recipe's runs: for each seed, for each fold."""

    name: str
    runs: list[list[Run]]
    seconds: float
    """The mean time of a run's training and scoring. Fits that were already finished are not counted."""

    def figures(self) -> dict[str, Any]:
        """Average the metrics over all seeds and folds.

        Returns:
            The mean of each total, and under `machines` the means for each machine, as fractions.
        """
        each = [evaluate(list(run.outcomes.values())) for folds in self.runs for run in folds]
        machines = {name: _mean([figures["machines"][name] for figures in each]) for name in each[0]["machines"]}
        return _mean(each) | {"machines": machines}

    def rows(self) -> Iterator[dict[str, Any]]:
        """List the unrounded metrics.

        Yields:
            For each seed, fold and member, a row per section and one of totals. The whole system has no `member`.
        """
        for seed, folds in enumerate(self.runs):
            for fold, run in enumerate(folds):
                for member, outcomes in {"": list(run.outcomes.values()), **run.members}.items():
                    figures = evaluate(outcomes)
                    place = {"recipe": self.name, "seed": seed, "fold": fold, "member": member}
                    yield from (place | row for row in [*figures["sections"], _mean([figures])])

    def interval(self) -> tuple[float, float]:
        """Bootstrap the official score, by resampling seeds, and clips within their section, domain and label.

        Returns:
            The lower and upper end of the 95% interval, as fractions.
        """
        return _interval(self._resampled)

    def difference(self, other: "Result") -> tuple[float, float, float]:
        """Compare with another recipe. Both get the same resampled seeds and clips, so the clips' luck cancels.

        Args:
            other: A result on the same folds, with as many seeds.

        Returns:
            This official score less the other's, and the ends of its 95% interval, as fractions.
        """
        gap = self.figures()["official"] - other.figures()["official"]
        return gap, *_interval(self._resampled - other._resampled)

    @cached_property
    def _resampled(self) -> np.ndarray:
        rng, totals, strata = np.random.default_rng(0), [], []
        for run in self.runs[0]:
            grouped = defaultdict(list)
            for path, outcome in sorted(run.outcomes.items()):
                grouped[outcome[:4]].append(path)
            strata.append([tuple(paths) for paths in grouped.values()])
        for _ in range(_RESAMPLES):
            distinct = dict.fromkeys(paths for fold in strata for paths in fold)  # folds share their anomalies
            drawn = {paths: [paths[i] for i in rng.integers(len(paths), size=len(paths))] for paths in distinct}
            officials = [
                evaluate([run.outcomes[path] for paths in fold for path in drawn[paths]])["official"]
                for seed in rng.integers(len(self.runs), size=len(self.runs))
                for run, fold in zip(self.runs[seed], strata, strict=True)
            ]
            totals.append(fmean(officials))
        return np.array(totals)


def _interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def _mean(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: fmean(row[key] for row in rows) for key, value in rows[0].items() if isinstance(value, float)}
