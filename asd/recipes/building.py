"""From one `asd fit` checkpoint and normal clips to a detector."""

import tempfile
from functools import partial
from pathlib import Path

from asd.clips import Data, read_training_clips
from asd.detector import Detector, store
from asd.detector.profile import Profile
from asd.detector.threshold import check_rate
from asd.errors import AsdError
from asd.parts import check_registered, rebuild
from asd.recipes.assembly import rooted, snapshot_mean
from asd.recipes.objects import instantiate
from asd.recipes.settings import Settings
from asd.recordings import cut_windows
from asd.scorers import Scorer
from asd.training.checkpoints import read_checkpoint
from asd.training.examples import own_classes


def build(
    checkpoint: Path,
    data: Data,
    out: Path,
    scorer: Settings | None = None,
    machine: str | None = None,
    false_alarm_rate: float = 0.05,
) -> Detector:
    """The threshold comes from those of the clips that the network was not trained on."""
    check_rate(false_alarm_rate)
    store.check_target(out)
    with tempfile.TemporaryDirectory() as scratch:
        trained = read_checkpoint(checkpoint, Path(scratch))
        check_registered(trained.networks[0].description)
        make_scorer = partial(instantiate, Scorer, scorer, "--scorer") if scorer else partial(rebuild, trained.scorer)
        clips = read_training_clips(data, machine)
        clips = [clip for clip in clips if trained.scope.covers(clip.unit)] or clips
        channel = trained.audio["channel"]
        networks = {f"network {number}": network for number, network in enumerate(trained.networks)}
        profiles = []
        for unit, windows in cut_windows(clips, channel, trained.audio["window"]).items():
            tree = rooted(snapshot_mean("network", networks, make_scorer, own_classes(trained.classes, unit)))
            try:
                profiles.append(Profile.learn(tree, networks, windows, trained.unheard(windows), false_alarm_rate))
            except AsdError as error:
                raise AsdError(f"{unit}: {error}") from None
        Detector(profiles, {"name": checkpoint.name}).save(out)
    return Detector.load(out)
