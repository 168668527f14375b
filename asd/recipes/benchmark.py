"""Training and evaluating several recipes on the same clips."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asd.data import Clip
from asd.detector import Detector, Verdict
from asd.detector.assessment import held_out_results, outcomes
from asd.detector.inspection import score_by_member
from asd.errors import AsdError, require_all
from asd.files import exclusive
from asd.recipes.execution import Execution
from asd.recipes.plan import Plan
from asd.recipes.recipe import Recipe
from asd.recipes.results import Result, Run
from asd.recipes.training import carry_out, make_plan

log = logging.getLogger(__name__)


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

    def plan_of(recipe: Recipe, seed: int, fold: int) -> Plan:
        return replace(make_plan(splits[fold][0], recipe, work, seed, channel), test_clips=splits[fold][1])

    for recipe in recipes.values():  # a recipe that does not suit the data is refused before any is trained
        plan_of(recipe, 0, 0)
    for fold in range(len(splits)) if execution and execution.cluster else ():  # all seeds and recipes queue at once
        plans = [plan_of(recipe, seed, fold) for recipe in recipes.values() for seed in range(seeds)]
        with exclusive(work):
            fits = {fit.folder: fit for plan in plans for fit in plan.fits}
            replace(plans[0], fits=list(fits.values())).run(execution or Execution())
    results = []
    for name, recipe in recipes.items():
        start, runs = time.perf_counter(), []
        for seed in range(seeds):
            log.info("Benchmarking %s, seed %d", name, seed)
            detectors = (carry_out(plan_of(recipe, seed, fold), execution=execution) for fold in range(len(splits)))
            runs.append([_run(detector, tested) for detector, (_, tested) in zip(detectors, splits, strict=True)])
        results.append(Result(name, runs, (time.perf_counter() - start) / (seeds * len(splits))))
    return results


def _run(detector: Detector, tested: Sequence[Clip]) -> Run:
    by_member: dict[Path, dict[str, float]] = {}

    def score(clips: list[Clip]) -> list[Verdict | AsdError]:
        if copies := len(tested) - len(clips):
            log.warning("%d test clips are bad or are copies of training clips, and are not scored anew.", copies)
        results = score_by_member(detector, clips)
        by_member.update(
            (c.path, own[1]) for c, own in zip(clips, results, strict=True) if not isinstance(own, AsdError)
        )
        return [own if isinstance(own, AsdError) else own[0] for own in results]

    verdicts = require_all(held_out_results(detector, tested, score=score))
    whole = dict(zip((clip.path for clip, _ in verdicts), outcomes(detector, verdicts), strict=True))
    members = defaultdict(list)
    for path, scores in by_member.items():
        for name, value in scores.items() if len(scores) > 1 else ():
            members[name].append(whole[path]._replace(score=value, flagged=None))
    return Run(whole, dict(members))
