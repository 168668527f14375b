"""Choosing a recipe's fusion weights on labelled development data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asd import settings
from asd.data import Clip
from asd.detector.inspection import score_by_member
from asd.errors import AsdError, require_all
from asd.evaluation import Outcome, evaluate
from asd.progress import track
from asd.recipes.execution import Execution
from asd.recipes.recipe import Recipe, override
from asd.recipes.training import carry_out, make_plan

_FOLDS = 5
ALL = "all"
"""Stands for the machine's name when all machines share their weights."""
EQUAL, TUNED, CROSS_VALIDATED = "equal weights", "tuned weights", "cross-validated weights"


@dataclass
class Tuning:
    """The tuned recipe, its weights by machine and member, and their figures as fractions."""

    recipe: settings.Settings
    weights: dict[str, dict[str, float]]
    figures: dict[str, dict[str, float]]
    """The `official` score, `auc` and `pauc` of each member alone, and under `EQUAL`, `TUNED` and `CROSS_VALIDATED`.

    `TUNED` is measured on the clips that chose the weights, which is optimistic. Under `CROSS_VALIDATED` each clip gets
    weights that were chosen without it, and shared ones without its machine.
    """


def tune(
    recipe: Recipe,
    splits: Sequence[tuple[list[Clip], list[Clip]]],
    work: Path,
    steps: int = 10,
    seed: int = 0,
    channel: int | None = None,
    execution: Execution | None = None,
    shared: bool = False,
) -> Tuning:
    """Train every member of a recipe's last fusion, and search each machine's weights for the best official score.

    Args:
        recipe: A recipe whose output is a weighted mean of at least two scores.
        splits: The training and the labelled test clips of each fold.
        work: Where fits are kept and reused.
        steps: The weights are multiples of 1 / `steps` that add up to 1. One step chooses a single member.
        seed: The fits' seed.
        channel: The audio channel. By default it is 0, unless another is far louder; that is an error.
        execution: Where and how the fits run.
        shared: Search one set of weights for all machines, which also serves machines that are not in the data.

    Returns:
        The tuned recipe, its weights and its scores.
    """
    system = recipe.system()
    output = system.scores[system.output]
    if len(output.fuse) < 2 or output.method != "mean":
        raise AsdError(f"the recipe {recipe.name} does not end in a weighted mean, so it has no weights to search")
    key, names = f"scores.{system.output}.fuse", list(output.fuse)
    everything = replace(recipe, changes={**recipe.changes, key: dict.fromkeys(names, 1.0)})
    clips, rows = [], []
    for training, tested in splits:
        plan = replace(make_plan(training, everything, work, seed, channel), test_clips=tested)
        for unit, tree in plan.trees.items():
            if len(tree.parts) < len(names):
                raise AsdError(
                    f"{unit}: a member of the recipe {recipe.name} is left out, so its weight cannot be searched"
                )
        detector = carry_out(plan, execution=execution)
        clips += tested
        rows += [[scores[name] for name in names] for _, scores in require_all(score_by_member(detector, tested))]
    table, grid = np.array(rows), np.array(list(convex_grid(len(names), steps))) / steps
    tuned, crossed, weights = np.zeros(len(clips)), np.zeros(len(clips)), {}
    machines, numbers = np.unique([clip.machine for clip in clips], return_inverse=True)
    fold = numbers if shared and len(machines) > 1 else _folds(clips)
    for machine in track([ALL] if shared else machines.tolist(), "Searching"):
        own = np.array([shared or clip.machine == machine for clip in clips])
        best = best_weights(clips, table, own, grid)
        tuned[own], weights[machine] = table[own] @ best, dict(zip(names, best.tolist(), strict=True))
        for number in np.unique(fold[own]):
            rest, left_out = own & (fold != number), own & (fold == number)
            crossed[left_out] = table[left_out] @ best_weights(clips, table, rest, grid)
    fusions = {EQUAL: table.mean(1), TUNED: tuned, CROSS_VALIDATED: crossed}
    figures = {name: _totals(clips, scores) for name, scores in [*zip(names, table.T, strict=True), *fusions.items()]}
    return Tuning(_with_weights(recipe, key, weights, shared), weights, figures)


def convex_grid(members: int, steps: int) -> Iterator[tuple[int, ...]]:
    """List every way to divide some steps among the members.

    Args:
        members: The number of members.
        steps: The number of steps.

    Yields:
        A non-negative integer for each member. They add up to `steps`.
    """
    if members == 1:
        yield (steps,)
        return
    for first in range(steps + 1):
        yield from ((first, *rest) for rest in convex_grid(members - 1, steps - first))


def best_weights(clips: Sequence[Clip], table: np.ndarray, rows: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Find the weights with the highest official score. A tie goes to the most even weights.

    Args:
        clips: The labelled clips.
        table: Their scores, of shape (clips, members).
        rows: For each clip, whether it counts.
        grid: The candidate weights, of shape (candidates, members).

    Returns:
        One row of `grid`.
    """
    chosen = [clip for clip, keep in zip(clips, rows, strict=True) if keep]
    return max(grid, key=lambda weights: (round(_official(chosen, table[rows] @ weights), 9), -weights @ weights))


def _official(clips: Sequence[Clip], scores: np.ndarray) -> float:
    return _totals(clips, scores)["official"]


def _totals(clips: Sequence[Clip], scores: np.ndarray) -> dict[str, float]:
    pairs = zip(clips, scores.tolist(), strict=True)
    figures = evaluate([Outcome(*c.unit, c.domain, c.label == "anomaly", s, None, c.year) for c, s in pairs])
    return {key: figures[key] for key in ("official", "auc", "pauc")}


def _folds(clips: Sequence[Clip]) -> np.ndarray:
    """Assign folds in turn within each section, label and domain. A clip that was tested twice stays in one fold."""
    ordered = sorted(set(clips), key=lambda clip: (clip.unit, clip.label, clip.domain or "", clip.path))
    fold = {clip: position % _FOLDS for position, clip in enumerate(ordered)}
    return np.array([fold[clip] for clip in clips])


def _with_weights(recipe: Recipe, key: str, weights: dict[str, dict[str, float]], shared: bool) -> settings.Settings:
    """Make a self-contained recipe, with the trial's and the user's changes built in."""
    built_in = {**(recipe.content.get("quick", {}) if recipe.quick else {}), **recipe.changes}
    if shared:
        built_in, weights = {name: v for name, v in built_in.items() if name != key} | {key: weights[ALL]}, {}
    content = override(recipe.content, built_in, strict=False)
    machines = {str(name).lower(): own for name, own in content.get("machines", {}).items()}
    for machine in {*machines, *map(str.lower, weights)}:
        kept = {name: value for name, value in machines.get(machine, {}).items() if name not in built_in}
        machines[machine] = kept | built_in
    for machine, own in weights.items():
        machines[machine.lower()] = {n: v for n, v in machines[machine.lower()].items() if n != key} | {key: own}
    content |= {"machines": machines, "summary": f"{recipe.name}, with weights tuned on labelled clips"}
    return {"trial": True} | content if recipe.is_trial else content
