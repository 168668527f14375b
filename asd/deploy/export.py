"""A detector as one ONNX file from waveform to verdict, checked against the detector itself."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from asd.audio import (
    FRAME_RATE,
    AudioSettings,
    FeatureSettings,
    Input,
    Wave,
    as_features,
    cut,
    open_array,
    open_file,
    open_input,
)
from asd.audio.cancellation import cancel
from asd.data import Clip, examine_all
from asd.deploy import graphs
from asd.deploy.checking import probe_signals, write_checked
from asd.detector.decision import SILENT_SCORE
from asd.detector.prediction import predict
from asd.detector.section import SectionDetector
from asd.detector.verdict import STATUSES
from asd.errors import AsdError, require_all
from asd.scorers import Scorer

TOLERANCE = 1e-3
"""How far an exported score may be from the detector's, in deviations of the normal scores."""

_LONGEST_PROBE = 5  # windows

_OUTPUTS = "float[batch] score, bool[batch] anomalous"
_DECIDE = """
    columns = Constant <value_ints = [3]> ()
    batch_list = Unsqueeze(batch, axis0)
    count_list = Unsqueeze(count, axis0)
    grid = Concat <axis = 0> (batch_list, count_list, columns)
    last_windows = Reshape(all_scores, grid)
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
        if isinstance(audio := self.section.audio, AudioSettings) and audio.noise_channel is not None:
            window = cancel(window[..., 0], window[..., 1])
        outputs = {name: network(window) for name, network in zip(self.section.networks, self.networks, strict=True)}
        scores = self.section.score_outputs(outputs, window).float()
        finite = (window.flatten(1).sum(1, keepdim=True) + scores[:, :1]) * 0 == 0
        return torch.where(finite, scores, torch.tensor([SILENT_SCORE, 0, 0]))  # NaN is never normal


class _Decide(nn.Module):
    def __init__(self, section: SectionDetector) -> None:
        super().__init__()
        self.decision, self.rate = section.decision, section.sample_rate

    def forward(self, windows: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        score, threshold, status = self.decision(windows, length / self.rate)
        return score, score > threshold, status


def export(section: SectionDetector, out: Path, clips: Sequence[Path] = (), status: bool = False) -> float:
    """Write the model, if it agrees with the detector on test signals and on the given clips.

    Args:
        section: The detector of one machine and section.
        out: The ONNX file.
        clips: Real recordings to check on.
        status: Give the model a third output, the index of the status.

    Returns:
        The largest difference between the scores, in deviations of the normal scores.
    """
    for part in section.tree.modules():
        if isinstance(part, Scorer) and (name := part.not_exportable()):
            raise AsdError(f"{section.unit}: ONNX cannot express {name}; use `asd score` or `asd serve` in its place")
    audio, rate, free = section.audio, section.sample_rate, torch.export.Dim.DYNAMIC
    require_all(examine_all([Clip(path) for path in clips], audio.channel))
    probes = _feature_probes(audio, clips) if isinstance(audio, FeatureSettings) else _audio_probes(section, clips)
    example = {"windows": torch.zeros(2, 5, 3), "length": torch.ones(())}
    last = graphs.trace(
        _Decide(section), example, ({0: free, 1: free}, None), ["score", "anomalous", "status"], "last_"
    )
    outputs, after = _OUTPUTS + ", int64[batch] status" * status, _DECIDE + "status = Identity(last_status)" * status
    if isinstance(audio, FeatureSettings):
        shape = audio.bins, audio.frames
        inner = graphs.trace(_WindowScore(section), {"features": torch.zeros(1, *shape)}, None, ["scores"], "inner_")
        model, metadata = graphs.over_arrays(inner, shape, outputs, after, last), asdict(audio)
    else:
        window, shortest = round(audio.window * rate), round(audio.min_seconds * rate)
        inner = graphs.trace_window(_WindowScore(section), ["scores"], shortest, window, len(audio.microphones()))
        model = graphs.over_windows(inner, window, outputs, after, last, audio.whole)
        metadata = {"sample_rate": rate, "channel": audio.channel}
        metadata |= {"window_seconds": audio.window, "min_seconds": audio.min_seconds}
        metadata |= {} if audio.noise_channel is None else {"noise_channel": audio.noise_channel}
    return _write(section, model, out, metadata | ({"statuses": ",".join(STATUSES)} if status else {}), probes)


def _audio_probes(section: SectionDetector, clips: Sequence[Path]) -> list[tuple[Input, Wave]]:
    audio, rate = section.audio_settings, section.sample_rate
    window, shortest, microphones = round(audio.window * rate), round(audio.min_seconds * rate), audio.microphones()
    imitation = open_array(section.spectrogram.imitate(section.reference_spectrograms.outputs), audio.recorded_rate)
    made = [("an imitation of a normal clip", np.concatenate([*imitation.blocks(rate=rate)]))]
    made += probe_signals(rate, window, shortest)
    probes = [
        (
            str(path),
            [next(cut(own.blocks(open_file(path), rate), [(0, _LONGEST_PROBE * window)])) for own in microphones],
        )
        for path in clips
    ]
    rng = np.random.default_rng(0)
    probes += [(name, [samples, rng.permutation(samples)][: len(microphones)]) for name, samples in made]

    def recording(name: str, columns: list[Wave]) -> Input:
        frames = np.zeros((len(columns[0]), max(own.channel for own in microphones) + 1), np.float32)
        frames[:, [own.channel for own in microphones]] = np.stack(columns, 1)
        return replace(open_array(frames, rate), name=name)

    return [(recording(name, columns), np.stack(columns, 1).squeeze()) for name, columns in probes]


def _feature_probes(shape: FeatureSettings, clips: Sequence[Path]) -> list[tuple[Input, Wave]]:
    rng, size = np.random.default_rng(0), (shape.bins, shape.frames)
    sources = [open_input(path) for path in clips]
    sources += [as_features(scale * rng.normal(size=size), f"noise of deviation {scale}") for scale in (0, 1, 100)]
    return [(source, next(shape.windows(source, FRAME_RATE))[1]) for source in sources]


def _write(
    section: SectionDetector,
    model: onnx.ModelProto,
    out: Path,
    metadata: Mapping[str, object],
    probes: Sequence[tuple[Input, Wave]],
) -> float:
    def difference(session: onnxruntime.InferenceSession, source: Input, samples: Wave) -> float:
        expected = predict(section, source).verdict
        (score,), (anomalous,), *statuses = session.run(None, {session.get_inputs()[0].name: samples[None]})
        off = abs(float(score) - expected.score) / section.scale.spread if expected.score < SILENT_SCORE else 0.0
        if (
            not off <= TOLERANCE
            or anomalous != expected.anomalous
            or any(STATUSES[s[0]] != expected.status for s in statuses)
        ):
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
