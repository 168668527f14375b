"""`asd.train`, which makes a detector from normal recordings."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from asd.clips import Data, read_clips, read_training_clips
from asd.data import Clip, cut_windows
from asd.detector import Detector, store
from asd.detector.device import Device
from asd.detector.threshold import check_rate
from asd.detector.updating import teach_again
from asd.errors import AsdError
from asd.files import StrPath, exclusive
from asd.recipes.assembly import assemble
from asd.recipes.execution import Execution
from asd.recipes.plan import Plan
from asd.recipes.recipe import Recipe
from asd.recipes.resolution import resolve

log = logging.getLogger(__name__)


def train(
    data: Data,
    out: StrPath | None = None,
    *,
    recipe: StrPath | Recipe = "default",
    machine: str | None = None,
    false_alarm_rate: float = 0.05,
    channel: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    work: StrPath | None = None,
    execution: Execution | None = None,
    device: Device = "auto",
    report: bool = True,
) -> Detector:
    """Learn the normal sound of every machine and section in `data`.

    Args:
        data: Folders or manifests. Anomalous clips and the test split are never used.
        out: Save the detector here.
        recipe: A shipped recipe's name, a YAML file, or what `Recipe.load` gave.
        machine: Train this machine only, or give this name to recordings that have none.
        false_alarm_rate: The share of normal recordings that may be flagged.
        channel: The audio channel, from 0. By default it is 0, unless another is far louder.
        settings: Changes to a named recipe, such as `{"trainer.max_epochs": 20}`.
        seed: Seeds the fits.
        work: Where fits are kept and found again. By default beside `out`, or a temporary folder without it.
        execution: Where the fits run.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`, in place of that of `execution`.
        report: Log a warning for each section that is not ready, or from which something was left out.

    Returns:
        The detector. Each of its `sections` has a `commissioning` report.
    """
    check_rate(false_alarm_rate)
    if settings and isinstance(recipe, Recipe):
        raise AsdError("`settings` cannot change a recipe that is already loaded; give them to `Recipe.load`")
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe, settings)
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(exclusive(Path(out)))
            store.check_target(Path(out))
        kept = work or (out and work_beside(out))
        folder = Path(kept) if kept else Path(stack.enter_context(tempfile.TemporaryDirectory())) / "fits"
        plan = make_plan(read_training_clips(data, machine), recipe, folder, seed, channel)
        if out is not None:
            plan.check_portable()
        labelled = [clip for clip in read_clips(data, machine) if clip.label]
        plan.test_clips = [clip for clip in labelled if clip.testable]
        plan.known_faults = [clip for clip in labelled if clip.is_known_fault]
        execution = execution or Execution()
        detector = carry_out(
            plan, false_alarm_rate, execution if device == "auto" else replace(execution, device=device)
        )
        if out is not None:
            teach_again(detector, Path(out))
            detector.save(out)
        if not kept:
            for section in detector.sections.values():
                for network in section.networks.values():
                    network.detach()
    for unit, section in detector.sections.items() if report else ():
        if section.commissioning and (section.commissioning.state != "ready" or section.commissioning.left_out):
            log.warning("%s: %s. %s", unit, section.commissioning.state, " ".join(section.commissioning.findings()))
    return detector


def work_beside(out: StrPath) -> Path:
    """Choose the default folder for the fits.

    Args:
        out: The detector's folder, or another output.

    Returns:
        Its absolute path with `.fits` appended.
    """
    folder = Path(out).resolve()
    return folder.with_name(f"{folder.name}.fits")


def make_plan(clips: Sequence[Clip], recipe: Recipe, work: Path, seed: int = 0, channel: int | None = None) -> Plan:
    """Check every file and setting, and list the fits. Nothing is trained or written.

    Args:
        clips: The training clips.
        recipe: The recipe with the user's changes.
        work: Where fits are kept and reused.
        seed: The fits' seed.
        channel: The audio channel. By default it is 0, unless another is far louder; that is an error.

    Returns:
        The plan.
    """
    system = recipe.system()
    windows = cut_windows(clips, channel, system.window, system.sample_rate, system.noise_channel)
    return resolve(recipe, windows, work, seed)


def carry_out(plan: Plan, false_alarm_rate: float = 0.05, execution: Execution | None = None) -> Detector:
    """Run a plan's missing fits, and then fit each section's scorers and threshold.

    Args:
        plan: What `make_plan` gave.
        false_alarm_rate: The share of normal recordings that may be flagged.
        execution: Where and how the fits run.

    Returns:
        The detector. It is not saved, and it reads its trained networks from the fits' folders.
    """
    execution = execution or Execution()
    with ExitStack() as stack:
        if plan.fits:
            stack.enter_context(exclusive(plan.work))
            if plan.record["quick"]:
                log.warning("This is a quick trial with short or small fits; its scores say little about the recipe.")
        plan.run(execution)
        return assemble(plan, false_alarm_rate, execution.local_device)
