"""A detector as one ONNX file from waveform to verdict, checked against the detector itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from asd.audio import Wave, cut, open_array, open_file
from asd.clips import Clip
from asd.deploy import graphs
from asd.deploy.checking import probe_signals, write_checked
from asd.detector.profile import SILENT_SCORE, Profile
from asd.errors import AsdError
from asd.recordings import survey
from asd.recordings.silence import MOMENTS, SILENCE

TOLERANCE = 1e-3
"""How far an exported score may be from the detector's, in deviations of the normal scores."""

_LONGEST_PROBE = 5  # windows

_VERDICT = """
    batch_list = Unsqueeze(batch, axis0)
    count_list = Unsqueeze(count, axis0)
    grid = Concat <axis = 0> (batch_list, count_list)
    last_scores = Reshape(all_score, grid)
    last_length = Cast <to = 1> (length)
    score = Identity(last_score)
    anomalous = Identity(last_anomalous)
"""


class _WindowScore(nn.Module):
    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.names, self.tree, self.scale = list(profile.networks), profile.tree, profile.scale
        self.moment, self.dropout = profile.sample_rate // MOMENTS, profile.hearing.dropout
        self.networks = nn.ModuleList(network.module for network in profile.networks.values())

    def forward(self, window: Tensor) -> Tensor:
        heard = {name: network(window) for name, network in zip(self.names, self.networks, strict=True)}
        score = self.scale.compress(self.tree(heard)[:, 0])
        moments = window.unfold(1, self.moment, self.moment)
        swings = moments.amax(2) - moments.amin(2)
        audible = ((swings < SILENCE).float().mean(1) < self.dropout) & (window.sum(1) * 0 == 0) & (score == score)
        return torch.where(audible, score, SILENT_SCORE)  # silence and NaN samples are never normal


class _Verdict(nn.Module):
    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.thresholds, self.rate = profile.thresholds, profile.sample_rate

    def forward(self, scores: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        return scores.amax(1), scores.amax(1) > self.thresholds(scores, length / self.rate)


def export(profile: Profile, out: Path, clips: Sequence[Path] = ()) -> float:
    """Write the model if it agrees with the detector. Returns the largest difference, in deviations."""
    rate = profile.sample_rate
    window, shortest = round(profile.hearing.window * rate), round(profile.hearing.min_seconds * rate)
    survey([Clip(path) for path in clips], profile.hearing.channel)
    real = [(str(path), _opening(profile, path, _LONGEST_PROBE * window)) for path in clips]
    try:
        inner = graphs.trace_window(_WindowScore(profile).cpu(), ["score"], shortest, window)
    finally:
        for network in profile.networks.values():
            network.restore()
    inputs, free = {"scores": torch.zeros(2, 3), "length": torch.ones(())}, torch.export.Dim.DYNAMIC
    last = graphs.trace(_Verdict(profile), inputs, ({0: free, 1: free}, None), ["score", "anomalous"], "last_")
    model = graphs.over_windows(inner, window, "float[batch] score, bool[batch] anomalous", _VERDICT, last)
    metadata = {
        **profile.unit._asdict(),
        "sample_rate": rate,
        "channel": profile.hearing.channel,
        "window_seconds": profile.hearing.window,
        "min_seconds": profile.hearing.min_seconds,
        "threshold": profile.threshold_for(),
        "false_alarm_rate": profile.false_alarm_rate,
    }

    def difference(session: onnxruntime.InferenceSession, name: str, samples: Wave) -> float:
        expected = profile.judge(replace(open_array(samples, rate), name=name))
        (score,), (anomalous,) = session.run(None, {"waveform": samples[None]})
        off = abs(float(score) - expected.score) / profile.scale.spread if expected.score < SILENT_SCORE else 0.0
        if not off <= TOLERANCE or anomalous != expected.anomalous:
            raise AsdError(f"{out}: not written: on {name} it scores {score:.7g}, the detector {expected.score:.7g}")
        return off

    imitation = open_array(profile.painter.imitate(profile.portraits.outputs), profile.hearing.recorded_rate)
    probes = [
        *real,
        ("an imitation of a normal clip", np.concatenate([*imitation.blocks(rate=rate)])),
        *probe_signals(rate, window, shortest),
    ]
    return write_checked(model, out, metadata, lambda session: max(difference(session, *probe) for probe in probes))


def _opening(profile: Profile, path: Path, length: int) -> Wave:
    return next(cut(profile.hearing.blocks(open_file(path), profile.sample_rate), [(0, length)]))
