"""A detector as one ONNX file from waveform to verdict, checked against the detector itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from asd.audio import FRAME_RATE, FeatureSettings, Input, Wave, as_features, cut, open_array, open_file, open_input
from asd.data import Clip, examine_all
from asd.deploy import graphs
from asd.deploy.checking import probe_signals, write_checked
from asd.detector.prediction import predict
from asd.detector.section import SILENT_SCORE, SectionDetector
from asd.errors import AsdError, require_all

TOLERANCE = 1e-3
"""How far an exported score may be from the detector's, in deviations of the normal scores."""

_LONGEST_PROBE = 5  # windows

_FEATURES_VERDICT = """
    score = Squeeze(all_score, axis1)
    anomalous = Greater(score, limit)
"""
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
    def __init__(self, section: SectionDetector) -> None:
        super().__init__()
        self.section, self.tree = section, section.tree
        self.networks = nn.ModuleList(network.on(torch.device("cpu")) for network in section.networks.values())

    def forward(self, window: Tensor) -> Tensor:
        outputs = {name: network(window) for name, network in zip(self.section.networks, self.networks, strict=True)}
        score = self.section.score_outputs(outputs, window).float()
        return torch.where(
            (window.flatten(1).sum(1) * 0 == 0) & (score == score), score, SILENT_SCORE
        )  # NaN is never normal


class _Verdict(nn.Module):
    def __init__(self, section: SectionDetector) -> None:
        super().__init__()
        self.thresholds, self.rate = section.thresholds, section.sample_rate

    def forward(self, scores: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        return scores.amax(1), scores.amax(1) > self.thresholds(scores, length / self.rate)


def export(section: SectionDetector, out: Path, clips: Sequence[Path] = ()) -> float:
    """Write the model if it agrees with the detector. Returns the largest difference, in deviations."""
    if isinstance(section.audio, FeatureSettings):
        return _export_features(section, section.audio, out, clips)
    rate = section.sample_rate
    window, shortest = round(section.audio.window * rate), round(section.audio.min_seconds * rate)
    require_all(examine_all([Clip(path) for path in clips], section.audio.channel))
    real = [(str(path), _opening(section, path, _LONGEST_PROBE * window)) for path in clips]
    inner = graphs.trace_window(_WindowScore(section), ["score"], shortest, window)
    inputs, free = {"scores": torch.zeros(2, 3), "length": torch.ones(())}, torch.export.Dim.DYNAMIC
    last = graphs.trace(_Verdict(section), inputs, ({0: free, 1: free}, None), ["score", "anomalous"], "last_")
    model = graphs.over_windows(inner, window, "float[batch] score, bool[batch] anomalous", _VERDICT, last)
    metadata = {
        "sample_rate": rate,
        "channel": section.audio.channel,
        "window_seconds": section.audio.window,
        "min_seconds": section.audio.min_seconds,
    }
    imitation = open_array(
        section.spectrogram.imitate(section.reference_spectrograms.outputs), section.audio.recorded_rate
    )
    probes = [
        *real,
        ("an imitation of a normal clip", np.concatenate([*imitation.blocks(rate=rate)])),
        *probe_signals(rate, window, shortest),
    ]
    inputs_by_name = [(replace(open_array(samples, rate), name=name), samples) for name, samples in probes]
    return _write(section, model, out, metadata, inputs_by_name)


def _export_features(section: SectionDetector, shape: FeatureSettings, out: Path, clips: Sequence[Path]) -> float:
    opened = [open_input(path) for path in clips]
    real = [(source, next(shape.windows(source, FRAME_RATE))[1]) for source in opened]
    rng, size = np.random.default_rng(0), (shape.bins, shape.frames)
    made = [as_features(scale * rng.normal(size=size), f"noise of deviation {scale}") for scale in (0, 1, 100)]
    example = {"features": torch.zeros(1, *size)}
    inner = graphs.trace(_WindowScore(section), example, None, ["score"], "inner_")
    verdict = f"limit = Constant <value_float = {section.threshold_for():.17e}> ()\n{_FEATURES_VERDICT}"
    model = graphs.over_arrays(inner, size, "float[batch] score, bool[batch] anomalous", verdict)
    return _write(
        section, model, out, {"bins": shape.bins, "frames": shape.frames}, real + [(f, f.values) for f in made]
    )


def _write(
    section: SectionDetector,
    model: onnx.ModelProto,
    out: Path,
    metadata: Mapping[str, float],
    probes: Sequence[tuple[Input, Wave]],
) -> float:
    def difference(session: onnxruntime.InferenceSession, source: Input, samples: Wave) -> float:
        expected = predict(section, source).verdict
        (score,), (anomalous,) = session.run(None, {session.get_inputs()[0].name: samples[None]})
        off = abs(float(score) - expected.score) / section.scale.spread if expected.score < SILENT_SCORE else 0.0
        if not off <= TOLERANCE or anomalous != expected.anomalous:
            raise AsdError(
                f"{out}: not written: on {source.name} it scores {score:.7g}, the detector {expected.score:.7g}"
            )
        return off

    common = {
        **section.unit._asdict(),
        "threshold": section.threshold_for(),
        "false_alarm_rate": section.false_alarm_rate,
    }
    return write_checked(
        model, out, {**common, **metadata}, lambda session: max(difference(session, *p) for p in probes)
    )


def _opening(section: SectionDetector, path: Path, length: int) -> Wave:
    return next(cut(section.audio_settings.blocks(open_file(path), section.sample_rate), [(0, length)]))
