"""Scores and official metrics during validation, testing and prediction, from a detector like the one users keep."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer

from asd.data import Clip, Unit, Window
from asd.data.splits import held_out_of
from asd.detector import Detector, Verdict
from asd.detector.assessment import Scored, held_out_results, outcomes
from asd.detector.collection import Crop, extract_crops
from asd.detector.fitting import fit_section
from asd.detector.fusion import NetworkOutputs, rooted, snapshot_mean
from asd.detector.networks import StoredNetwork
from asd.errors import require_all
from asd.evaluation import Outcome, evaluate
from asd.files import write_csv
from asd.parts import describe
from asd.training.callbacks.pictures import log_test_pictures
from asd.training.callbacks.ranks import from_all_ranks, share_buffers
from asd.training.checkpoints import KEY
from asd.training.data import ClipDataModule
from asd.training.labels import own_classes
from asd.training.scorer_checks import check_scorer

log = logging.getLogger(__name__)


class Scoring(Callback):
    """Makes a detector of the task's weights and the DataModule's normal clips, and measures the test clips' scores.

    Metrics go to the loggers and scores to `STAGE_scores.csv`. They choose nothing unless a callback monitors them.
    """

    def __init__(self) -> None:
        self.clips: dict[str, Clip] = {}
        self.windows: dict[tuple[str, float], tuple[float, float, np.ndarray]] = {}
        """By path and start, each scored window's score, end and embedding."""
        self.history: list[dict[str, float]] = []
        """The last epochs' validation scores, by path."""
        self.latest: tuple[list[Outcome], np.ndarray] | None = None

    def state_dict(self) -> dict[str, Any]:
        """Keep the history in the checkpoint. See `Callback.state_dict`."""
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the history from the checkpoint. See `Callback.load_state_dict`."""
        self.history = state_dict["history"]

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Store what was trained on, so that other clips can set a threshold. See `Callback.on_save_checkpoint`."""
        data = _data(trainer)
        audio = {"channel": data.channel or 0, "noise_channel": data.noise_channel, "window": data.window}
        checkpoint.setdefault(KEY, {}).update(scope=asdict(data.scope), audio=audio, heard=data.training_spans())

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Hold out what the checkpoint was not trained on, whatever `holdout` is. See `Callback.on_load_checkpoint`."""
        _data(trainer).trained_on = None if trainer.state.fn == "fit" else checkpoint[KEY].get("heard")
        if "audio" in checkpoint[KEY] and _data(trainer).noise_channel == "auto":
            _data(trainer).use_noise_channel(checkpoint[KEY]["audio"].get("noise_channel"))

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Refuse a scorer that does not suit the network before any training. See `Callback.on_fit_start`."""
        _data(trainer).trained_on = None
        _check(pl_module, _data(trainer).sections)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Fit the detector, after any averaged weights are in place. See `Callback.on_validation_epoch_start`."""
        data = _data(trainer)
        recordings = [] if trainer.sanity_checking else data.recordings_to_score(not trainer.predicting)
        self.clips, self.windows = {str(recording.clip.path): recording.clip for recording in recordings}, {}
        pl_module.detector = _detector(trainer, pl_module, self.clips) if self.clips else None

    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        """Store each window's score, once even if two ranks had it. See `Callback.on_validation_batch_end`."""
        if outputs and "score" in outputs:
            rows = zip(outputs["score"].tolist(), outputs["end"], outputs["embedding"].numpy(), strict=True)
            self.windows.update(zip(zip(outputs["path"], outputs["start"], strict=True), rows, strict=True))

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Log the metrics, also of the last epochs' mean scores in a fit. See `Callback.on_validation_epoch_end`."""
        by_path = self._finish(trainer, pl_module, "val")
        if by_path and trainer.state.fn == "fit" and pl_module.last_epochs > 1:
            scores = {path: outcome.score for path, outcome in by_path.items()}
            self.history = [*(old for old in self.history if old.keys() == scores.keys()), scores]
            del self.history[: -pl_module.last_epochs]
            means = [o._replace(score=fmean(epoch[path] for epoch in self.history)) for path, o in by_path.items()]
            _log(pl_module, "val_last_epochs", means)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Log the metrics and the pictures. See `Callback.on_test_epoch_end`."""
        self._finish(trainer, pl_module, "test")
        self.on_train_end(trainer, pl_module)

    def on_predict_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Write the scores. See `Callback.on_predict_epoch_end`."""
        self._finish(trainer, pl_module, "predict")

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Log the pictures of the latest validation. See `Callback.on_train_end`."""
        if self.latest and trainer.is_global_zero:
            log_test_pictures(trainer, *self.latest)

    def _finish(self, trainer: Trainer, task: Any, stage: str) -> dict[str, Outcome]:
        detector, task.detector = task.detector, None
        if detector is None:
            return {}
        windows = defaultdict(list)
        for (path, start), row in sorted(
            {k: v for part in from_all_ranks(self.windows) for k, v in part.items()}.items()
        ):
            windows[path].append((row[0], start, *row[1:]))
        worst = {path: max(own, key=lambda row: row[0]) for path, own in windows.items()}

        def verdicts(clips: list[Clip]) -> list[Verdict]:
            rows = [(detector.sections[clip.unit], str(clip.path)) for clip in clips]
            return [
                section.verdict([[row[0], row[0], 0] for row in windows[path]], *worst[path][1:3])
                for section, path in rows
            ]

        clips = [self.clips[path] for path in windows]
        scored: list[Scored] = list(zip(clips, verdicts(clips), strict=True))
        if stage != "predict":
            scored = require_all(held_out_results(detector, clips, score=verdicts))
        if (folder := trainer.log_dir) and trainer.is_global_zero and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            rows = [(str(clip.path), *clip.unit, verdict.score) for clip, verdict in scored]
            write_csv(Path(folder) / f"{stage}_scores.csv", [("path", "machine", "section", "score"), *rows])
        if stage == "predict":
            return {}

        present = {(clip.unit, clip.label) for clip, _ in scored}
        scored = [pair for pair in scored if {(pair[0].unit, "normal"), (pair[0].unit, "anomaly")} <= present]
        if not scored:
            log.warning("The %s batches that were run hold no section with both classes, so there is no AUC.", stage)
            return {}
        by_path = dict(zip((str(clip.path) for clip, _ in scored), outcomes(detector, scored), strict=True))
        self.latest = list(by_path.values()), np.stack([worst[path][3] for path in by_path])
        _log(task, stage, self.latest[0])
        return by_path


def _data(trainer: Trainer) -> ClipDataModule:
    return trainer.datamodule  # type: ignore[attr-defined]


def _check(task: Any, sections: Mapping[Unit, Sequence[Window]]) -> None:
    for unit, windows in sections.items():
        task.network.check_input(windows[0].audio, str(windows[0].clip.path))
        check_scorer(task.scorer, task.network.output_names, task.network.classes, unit)


def _detector(trainer: Trainer, task: Any, clips: Mapping[str, Clip]) -> Detector:
    """Make a detector of the present weights, or outside a fit of the snapshots if there are any."""
    data, network, device = _data(trainer), task.network, task.device
    share_buffers(network)
    networks = {"network": StoredNetwork.of(network, device)}
    if task.snapshots and trainer.state.fn != "fit":
        networks = {file.stem: StoredNetwork(describe(network), file) for file in task.snapshots}

    def shared_out(own: Mapping[str, StoredNetwork], crops: Sequence[Crop]) -> list[tuple[list[int], NetworkOutputs]]:
        indices = range(trainer.global_rank, len(crops), trainer.world_size)
        batches = extract_crops(own, [crops[index] for index in indices], device)
        ours = [([indices[row] for row in rows], outputs) for rows, outputs in batches]
        return [batch for part in from_all_ranks(ours) for batch in part]

    sections, spans = [], data.training_spans()
    scored = {unit: data.sections[unit] for unit in sorted({clip.unit for clip in clips.values()})}
    _check(task, scored)
    for unit, windows in scored.items():
        tree = rooted(snapshot_mean("network", networks, task.scorer, own_classes(network.classes, unit)))
        held_out = held_out_of(windows, spans)
        sections.append(fit_section(tree, networks, windows, held_out, device, extraction=shared_out, to_keep=False))
    return Detector(sections, {})


def _log(task: Any, stage: str, measured: list[Outcome]) -> None:
    figures = evaluate([outcome._replace(flagged=None) for outcome in measured])
    logged = {f"{stage}/{key}": figures[key] for key in ("official", "auc", "pauc")}
    for machine, totals in figures["machines"].items():
        logged |= {f"{stage}/{machine}/{key}": value for key, value in totals.items()}
    for row in figures["sections"]:
        name = "/".join(filter(None, [stage, row["machine"], f"section_{row['section']}", row.get("domain")]))
        logged |= {f"{name}/{key}": row[key] for key in ("auc", "pauc")}
    task.log_dict({name: torch.tensor(value, device=task.device) for name, value in logged.items()}, sync_dist=True)
