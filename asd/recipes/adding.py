"""Adding a machine or section to a saved detector."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asd import shipped
from asd.data import Clip
from asd.detector import Detector, store
from asd.detector.device import Device
from asd.errors import AsdError
from asd.files import exclusive
from asd.recipes.execution import Execution
from asd.recipes.recipe import Recipe
from asd.recipes.training import carry_out, make_plan


def add_sections(
    folder: Path,
    clips: Sequence[Clip],
    known_faults: Sequence[Clip] = (),
    recipe: str | None = None,
    false_alarm_rate: float | None = None,
    channel: int | None = None,
    device: Device = "auto",
    changes: Mapping[str, Any] | None = None,
) -> Detector:
    """Train on the clips of new machines or sections, and save them beside those that the detector has.

    Args:
        folder: The detector.
        clips: Normal recordings of the new sections.
        known_faults: Labelled anomalies of theirs, whose recall is reported.
        recipe: A shipped recipe or a file. By default it is the shipped one that the detector was trained with.
        false_alarm_rate: By default it is that of the detector's first section.
        channel: The audio channel.
        device: Where the networks run.
        changes: To the recipe, by dotted name. A noise channel that all the detector's sections have is kept.

    Returns:
        A detector of only the new sections, for their report.
    """
    with exclusive(folder), tempfile.TemporaryDirectory() as scratch:
        detector = Detector.load(folder, device)
        if present := sorted({clip.unit for clip in clips} & detector.sections.keys()):
            raise AsdError(f"{folder}: it already has {present[0]}; without --add the clips are taught to that")
        # The stored settings are not used: they name classes to import, and a detector may be untrusted.
        if recipe is None and (recipe := detector.recipe.get("name")) not in shipped.names("recipes"):
            raise AsdError(f"{folder}: it was not trained with a shipped recipe; give one with --recipe")
        noises = {getattr(own.audio, "noise_channel", None) for own in detector.sections.values()}
        if len(noises) == 1 and None not in noises:
            changes = {"noise_channel": noises.pop(), **(changes or {})}
        plan = make_plan(clips, Recipe.load(str(recipe), changes), Path(scratch) / "fits", channel=channel)
        plan.known_faults = known_faults
        rate = false_alarm_rate or next(iter(detector.sections.values())).false_alarm_rate
        added = carry_out(plan, rate, Execution(device=device))
        paths = {window.digests: window.clip.path for windows in plan.windows.values() for window in windows}
        for record in (record for section in added.sections.values() for record in section.records):
            record.taught_from = str(paths[tuple(record.digests)].absolute())
        sections = [*detector.sections.values(), *added.sections.values()]
        store.save(folder, sections, detector.recipe, f"added {', '.join(map(str, added.sections))}")
    return added
