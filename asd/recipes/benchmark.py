"""Training and evaluating several recipes on the same clips."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from asd.data import Clip
from asd.detector.assessment import held_out_verdicts, outcomes
from asd.evaluation import Outcome, evaluate
from asd.recipes.execution import Execution
from asd.recipes.recipe import Recipe
from asd.recipes.training import carry_out, make_plan

log = logging.getLogger(__name__)

Run = dict[Path, Outcome]
"""One trained detector's outcomes, by clip."""

_RESAMPLES = 200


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
        each = [evaluate(list(run.values())) for folds in self.runs for run in folds]
        machines = {name: _mean([figures["machines"][name] for figures in each]) for name in each[0]["machines"]}
        return _mean(each) | {"machines": machines}

    def interval(self) -> tuple[float, float]:
        """Bootstrap the official score, by resampling seeds, and clips within their section, domain and label.

        Returns:
            The lower and upper end of the 95% interval, as fractions.
        """
        rng, totals = np.random.default_rng(0), []
        strata = []
        for run in self.runs[0]:
            grouped = defaultdict(list)
            for path, outcome in run.items():
                grouped[outcome[:4]].append(path)
            strata.append([tuple(paths) for paths in grouped.values()])
        for _ in range(_RESAMPLES):
            distinct = dict.fromkeys(paths for fold in strata for paths in fold)  # folds share their anomalies
            drawn = {paths: [paths[i] for i in rng.integers(len(paths), size=len(paths))] for paths in distinct}
            officials = [
                evaluate([run[path] for paths in fold for path in drawn[paths]])["official"]
                for seed in rng.integers(len(self.runs), size=len(self.runs))
                for run, fold in zip(self.runs[seed], strata, strict=True)
            ]
            totals.append(fmean(officials))
        low, high = np.quantile(totals, [0.025, 0.975])
        return float(low), float(high)


def benchmark(
    recipes: Mapping[str, Recipe],
    splits: Sequence[tuple[list[Clip], list[Clip]]],
    work: Path,
    seeds: int = 1,
    channel: int | None = None,
    execution: Execution | None = None,
) -> list[Result]:
    """Train and evaluate each recipe with each seed on each fold.

    Args:
        recipes: The recipes, by the names that their results get.
        splits: The training and the test clips of each fold.
        work: Where fits are kept and reused.
        seeds: The number of seeds, which count from 0.
        channel: The audio channel. By default it is 0, unless another is far louder; that is an error.
        execution: Where and how the fits run.

    Returns:
        One result for each recipe, in their order.
    """
    for recipe in recipes.values():  # a recipe that does not suit the data is refused before any is trained
        make_plan(splits[0][0], recipe, work, 0, channel)
    results = []
    for name, recipe in recipes.items():
        start, runs = time.perf_counter(), []
        for seed in range(seeds):
            log.info("Benchmarking %s, seed %d", name, seed)
            folds = []
            for training, tested in splits:
                plan = replace(make_plan(training, recipe, work, seed, channel), test_clips=tested)
                detector = carry_out(plan, execution=execution)
                verdicts = held_out_verdicts(detector, tested)
                folds.append(dict(zip((clip.path for clip, _ in verdicts), outcomes(detector, verdicts), strict=True)))
            runs.append(folds)
        results.append(Result(name, runs, (time.perf_counter() - start) / (seeds * len(splits))))
    return results


def _mean(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: fmean(row[key] for row in rows) for key, value in rows[0].items() if isinstance(value, float)}
