"""From one `asd fit` checkpoint and normal clips to a detector."""

import logging
import tempfile
from pathlib import Path

from asd.clips import Data, read_training_clips
from asd.data import cut_windows
from asd.data.splits import held_out_of
from asd.detector import Detector, store
from asd.detector.device import Device, choose_device
from asd.detector.fitting import fit_section
from asd.detector.fusion import rooted, snapshot_mean
from asd.detector.threshold import check_rate
from asd.nn import Network
from asd.parts import check_portable, describe
from asd.recipes.objects import instantiate
from asd.scorers import Scorer
from asd.settings import Settings
from asd.training.callbacks.diagnostics import NOT_LEARNED
from asd.training.checkpoints import read_checkpoint
from asd.training.labels import own_classes
from asd.training.scorer_checks import check_scorer

log = logging.getLogger(__name__)


def build(
    checkpoint: Path,
    data: Data,
    out: Path,
    scorer: Settings | None = None,
    machine: str | None = None,
    false_alarm_rate: float = 0.05,
    device: Device = "auto",
) -> Detector:
    """Fit a scorer on a checkpoint's network, and set the threshold on the clips that it was not trained on.

    Args:
        checkpoint: What `asd fit` wrote.
        data: Folders or manifests with the normal clips.
        out: The detector's folder.
        scorer: A scorer's `class_path` and `init_args`, in place of the fit's.
        machine: Use this machine only.
        false_alarm_rate: The share of normal recordings that may be flagged.
        device: Where the network runs.

    Returns:
        The detector, as it loads from `out`.
    """
    check_rate(false_alarm_rate)
    store.check_target(out)
    device = choose_device(device)
    with tempfile.TemporaryDirectory() as scratch:
        trained = read_checkpoint(checkpoint, Path(scratch))
        described = describe(instantiate(Scorer, scorer, "--scorer")) if scorer else trained.scorer
        for part in trained.networks[0].description, described:
            check_portable(part)
        if trained.trained_on is None:
            log.warning("%s does not say which clips it was trained on, so none counts as held out.", checkpoint)
        if (note := checkpoint.resolve().parent.parent / NOT_LEARNED).is_file():
            log.warning("The fit of %s ended no better than chance: %s.", checkpoint, note.read_text(encoding="utf-8"))
        clips = read_training_clips(data, machine)
        clips = [clip for clip in clips if trained.scope.covers(clip.unit)] or clips
        networks = {f"network {number}": network for number, network in enumerate(trained.networks)}
        network, sections = trained.networks[0].module, []
        assert isinstance(network, Network)
        cut = cut_windows(clips, trained.channel, trained.window, network.sample_rate, trained.noise_channel)
        for unit, windows in cut.items():
            network.check_input(windows[0].audio, str(windows[0].clip.path))
            check_scorer(described, network.output_names, network.classes, unit)
            tree = rooted(snapshot_mean("network", networks, described, own_classes(network.classes, unit)))
            held_out = [] if trained.trained_on is None else held_out_of(windows, trained.trained_on)
            sections.append(
                fit_section(tree, networks, windows, held_out, device, false_alarm_rate, not_learned=note.is_file())
            )
        Detector(sections, {"name": checkpoint.name}).save(out)
    return Detector.load(out, device)
