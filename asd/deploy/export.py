"""A detector as one ONNX file from waveform to verdict, checked against the detector itself."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, RuntimeException
from torch import Tensor, nn

from asd.audio import (
    FRAME_RATE,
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
from asd.data import Clip, Unit, examine_all
from asd.deploy import graphs
from asd.deploy.checking import probe_signals, whole_model, write_checked
from asd.deploy.model_file import CANCEL, DECIDE, WINDOW, Settings
from asd.deploy.runtime import ExportedDetector
from asd.deploy.tracing import trace
from asd.detector.decision import SILENT_SCORE
from asd.detector.prediction import predict
from asd.detector.section import SectionDetector
from asd.detector.verdict import STATUSES, Verdict
from asd.errors import AsdError, require_all
from asd.exporting import as_reference
from asd.nn import RobustViews
from asd.scorers import Level, Neighbours, Pauses, Scorer

TOLERANCE = 1e-3
"""How far an exported score may be from the detector's, in deviations of the normal scores."""

_LONGEST_PROBE = 5  # windows

_OUTPUTS = "float[batch] score, bool[batch] anomalous"
_DECIDE = """
    columns = Constant <value_ints = [3]> ()
    batch_list = Unsqueeze(batch, axis0)
    count_list = Unsqueeze(count, axis0)
    grid = Concat <axis = 0> (batch_list, count_list, columns)
    last_windows = Reshape(all_guarded, grid)
    rate = Constant <value_int = {rate}> ()
    exact_rate = Cast <to = 11> (rate)
    exact_length = Cast <to = 11> (length)
    last_seconds = Div(exact_length, exact_rate)
    score = Cast <to = 1> (last_score)
    anomalous = Greater(last_score, last_threshold)
"""


class _DisagreesError(AsdError):
    """The saved model does not give the detector's results."""


class _Cancel(nn.Module):
    def forward(self, window: Tensor) -> Tensor:
        return cancel(window[..., 0], window[..., 1])


class _WindowScore(nn.Module):
    def __init__(self, section: SectionDetector) -> None:
        super().__init__()
        self.section, self.tree = section, section.tree
        self.networks = nn.ModuleList(network.on(torch.device("cpu")) for network in section.networks.values())

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the outputs of `WINDOW`, and the scores for the whole graph, which cannot raise an error at a NaN."""
        outputs = {name: network(window) for name, network in zip(self.section.networks, self.networks, strict=True)}
        subsets = self.tree(outputs)[..., 0]
        scores = self.section.window_scores(subsets, window)
        finite = (window.flatten(1).sum(1, keepdim=True) + scores[:, :1]) * 0 == 0
        return scores, subsets, torch.where(finite, scores, torch.tensor([SILENT_SCORE, 0, 0], dtype=torch.float64))


class _Decide(nn.Module):
    def __init__(self, section: SectionDetector) -> None:
        super().__init__()
        self.decision = section.decision

    def forward(self, windows: Tensor, seconds: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.decision(windows, seconds))


def export(
    section: SectionDetector,
    out: Path,
    clips: Sequence[Path] = (),
    status: bool = False,
    quick: bool = False,
    others: Sequence[Unit] = (),
) -> float:
    """Write the model, if it agrees with the detector on test signals and on the given clips.

    Args:
        section: The detector of one machine and section.
        out: The ONNX file.
        clips: Real recordings to check on.
        status: Give the model a third output, the index of the status.
        quick: Note in the file that the detector was a quick trial.
        others: The detector's other sections, whose files the model must not take for its own.

    Returns:
        The largest difference between the scores, in deviations of the normal scores.
    """
    for part in section.tree.modules():
        if isinstance(part, Scorer) and (name := part.not_exportable()):
            raise AsdError(f"{section.unit}: ONNX cannot express {name}; use `asd score` or `asd serve` in its place")
    audio = section.audio
    require_all(examine_all([Clip(path) for path in clips], audio.channel))
    probes = _feature_probes(audio, clips) if isinstance(audio, FeatureSettings) else _audio_probes(section, clips)
    metadata, check = _metadata(section, status, quick, others), partial(_largest_difference, section, probes, out)
    if _is_branchless(section):
        with suppress(_DisagreesError):  # the quicker exporter is trusted only as far as it is checked
            return write_checked(_model(section, status, branchless=True), out, metadata, check)
    return write_checked(_model(section, status), out, metadata, check)


def _model(section: SectionDetector, status: bool, branchless: bool = False) -> onnx.ModelProto:
    audio, rate, free = section.audio, section.sample_rate, torch.export.Dim.DYNAMIC
    example = {"windows": torch.zeros(2, 5, 3).double(), "seconds": torch.ones(()).double()}
    last = trace(_Decide(section), example, ({0: free, 1: free}, None), DECIDE.outputs, DECIDE.prefix, branchless)
    outputs = _OUTPUTS + ", int64[batch] status" * status
    after = _DECIDE.format(rate=rate) + "status = Identity(last_status)" * status
    scorer, scores = _WindowScore(section), [*WINDOW.outputs, "guarded"]
    if isinstance(audio, FeatureSettings):
        shape = audio.bins, audio.frames
        inner = trace(scorer, {"window": torch.zeros(1, *shape)}, None, scores, WINDOW.prefix)
        return graphs.over_arrays(inner, shape, outputs, after, last)
    window, shortest = round(audio.window * rate), round(audio.min_seconds * rate)
    inner = graphs.trace_window(scorer, scores, shortest, window, branchless=branchless)
    if audio.noise_channel is not None:
        first = graphs.trace_window(_Cancel(), CANCEL.outputs, shortest, window, 2, CANCEL.prefix)
        inner = graphs.chained(first, inner)
    return graphs.over_windows(inner, window, outputs, after, last, audio.whole)


def _is_branchless(section: SectionDetector) -> bool:
    """This is known of the default's parts. A backbone or a plugin may choose its steps by the length of a clip."""
    views = all(type(network.module) is RobustViews for network in section.networks.values())
    return views and all(type(leaf.scorer) in (Level, Neighbours, Pauses) for leaf in section.tree.leaves())


def _metadata(section: SectionDetector, status: bool, quick: bool, others: Sequence[Unit]) -> dict[str, object]:
    audio, decision = section.audio, section.decision
    metadata: dict[str, object] = {**section.unit._asdict(), "threshold": section.threshold_for()}
    metadata["false_alarm_rate"] = section.false_alarm_rate
    if isinstance(audio, FeatureSettings):
        metadata |= asdict(audio)
    else:
        metadata |= {"sample_rate": section.sample_rate, "channel": audio.channel}
        metadata |= {"window_seconds": audio.window, "min_seconds": audio.min_seconds}
        metadata |= {} if audio.noise_channel is None else {"noise_channel": audio.noise_channel}
    metadata |= {"statuses": ",".join(STATUSES)} if status else {}
    settings = Settings(
        *section.unit,
        sample_rate=section.sample_rate,
        audio=asdict(audio),
        passing=decision.passing is not None,
        quietest=decision.quietest,
        omitted=list(section.omitted),
        quick=quick,
        others=list(others),
    )
    return metadata | settings.as_metadata()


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
    sources += [as_features(scale * rng.normal(size=size), f"noise of deviation {scale}") for scale in (1e-6, 1, 100)]
    return [(source, next(shape.windows(source, FRAME_RATE))[1]) for source in sources]


def _largest_difference(section: SectionDetector, probes: Sequence[tuple[Input, Wave]], out: Path, path: Path) -> float:
    """Check both ways to run the file: the whole graph, and stage by stage as asd's commands do."""
    with as_reference():
        expected = [predict(section, source).verdict for source, _ in probes]

    def difference(name: str, wanted: Verdict, score: float, anomalous: bool, status: str) -> float:
        off = abs(score - wanted.score) / section.scale.spread if wanted.score < SILENT_SCORE else 0.0
        if not off <= TOLERANCE or (anomalous, status) != (wanted.anomalous, wanted.status):
            raise _DisagreesError(
                f"{out}: not written: on {name} it scores {score:.7g}, the detector {wanted.score:.7g}"
            )
        return off

    def as_one_graph() -> Iterator[float]:
        session = whole_model(path)
        for (source, samples), wanted in zip(probes, expected, strict=True):
            (score,), (anomalous,), *codes = session.run(None, {session.get_inputs()[0].name: samples[None]})
            status = STATUSES[codes[0][0]] if codes else wanted.status
            yield difference(source.name, wanted, float(score), bool(anomalous), status)

    def in_stages() -> Iterator[float]:
        exported = ExportedDetector.load(path).profile()
        for (source, _), wanted in zip(probes, expected, strict=True):
            found = predict(exported, source).verdict
            yield difference(source.name, wanted, found.score, found.anomalous, found.status)

    try:
        return max(*as_one_graph(), *in_stages())
    except (Fail, InvalidArgument, InvalidGraph, RuntimeException) as error:
        raise _DisagreesError(f"{out}: not written: ONNX Runtime cannot run it: {error}") from None
