"""`asd.train`: normal recordings in, a detector out."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from asd.clips import Clip, Data, read_training_clips
from asd.detector import Detector, store
from asd.detector.threshold import check_rate
from asd.files import StrPath, exclusive
from asd.recipes.assembly import assemble, check_parts
from asd.recipes.execution import Execution
from asd.recipes.plan import Plan
from asd.recipes.recipe import Recipe
from asd.recordings import cut_windows

log = logging.getLogger(__name__)


def train(
    data: Data,
    out: StrPath | None = None,
    *,
    recipe: StrPath | Recipe = "default",
    machine: str | None = None,
    false_alarm_rate: float = 0.05,
    channel: int = 0,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    work: StrPath | None = None,
    execution: Execution | None = None,
) -> Detector:
    """Learn the normal sound of every machine and section in `data`.

    Args:
        data: Folders or manifests. Anomalous clips and the test split are never used.
        out: Save the detector here.
        recipe: A shipped recipe's name, a YAML file, or what `Recipe.load` gave.
        machine: Train this machine only, or give this name to recordings that have none.
        false_alarm_rate: The share of normal recordings that may be flagged.
        channel: The audio channel, from 0.
        settings: Changes to a named recipe, such as `{"trainer.max_epochs": 20}`.
        seed: Seeds the fits.
        work: Where fits are kept and found again. By default beside `out`, or a temporary folder without it.
        execution: Where the fits run.
    """
    check_rate(false_alarm_rate)
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe, settings)
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(exclusive(Path(out)))
            store.check_target(Path(out))
        kept = work or (out and work_beside(out))
        folder = Path(kept) if kept else Path(stack.enter_context(tempfile.TemporaryDirectory())) / "fits"
        plan = make_plan(read_training_clips(data, machine), recipe, folder, seed, channel)
        detector = carry_out(plan, false_alarm_rate, execution)
        if out is not None:
            detector.save(out)
        if not kept:
            for profile in detector.profiles.values():
                for network in profile.networks.values():
                    network.detach()
    return detector


def work_beside(out: StrPath) -> Path:
    folder = Path(out).resolve()
    return folder.with_name(f"{folder.name}.fits")


def make_plan(clips: Sequence[Clip], recipe: Recipe, work: Path, seed: int = 0, channel: int = 0) -> Plan:
    """Check every file and setting, and list the fits."""
    plan = Plan(recipe, cut_windows(clips, channel, recipe.system().window), work, seed)
    check_parts(plan)
    return plan


def carry_out(plan: Plan, false_alarm_rate: float = 0.05, execution: Execution | None = None) -> Detector:
    with ExitStack() as stack:
        if plan.fits:
            stack.enter_context(exclusive(plan.work))
            if plan.recipe.quick:
                log.warning("This is a quick trial with shrunken networks; its scores say little about the recipe.")
        plan.run(execution or Execution())
        return assemble(plan, false_alarm_rate)
