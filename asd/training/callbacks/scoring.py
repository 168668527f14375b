"""Scores and official metrics from what the validation, test and prediction steps heard."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, distributed
from torchmetrics.functional.classification import binary_auroc

from asd.clips import Clip
from asd.detector.evidence import normal_of, stack
from asd.evaluation import Outcome, evaluate
from asd.files import write_csv
from asd.nn import Outputs
from asd.recordings import Window
from asd.training.callbacks.plots import log_plots
from asd.training.datasets import Scored
from asd.training.examples import own_classes

Heard = dict[int, list[list[Outputs]]]
"""By item: for each snapshot, for each window."""


class Scoring(Callback):
    """Gathers each clip's outputs from all ranks exactly once, fits the task's scorer per section, and logs.

    Metrics go to the loggers and scores to `STAGE_scores.csv`. They choose nothing unless a callback monitors them.
    """

    def __init__(self) -> None:
        self.heard: Heard = {}
        self.history: list[dict[int, float]] = []
        """The last epochs' validation scores."""
        self.latest: tuple[list[Outcome], Tensor] | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *args: Any, **kwargs: Any
    ) -> None:
        if outputs["index"] >= 0:
            self.heard[outputs["index"]] = outputs["heard"]

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = self._finish(trainer, pl_module, "val")
        if scores and trainer.state.fn == "fit" and pl_module.last_epochs > 1:
            same_clips = [earlier for earlier in self.history if earlier.keys() == scores.keys()]
            self.history = [*same_clips, scores][-pl_module.last_epochs :]
            mean = {index: sum(epoch[index] for epoch in self.history) / len(self.history) for index in scores}
            _log(pl_module, "val_last_epochs", _outcomes(pl_module.data.items, mean))

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._finish(trainer, pl_module, "test")
        self.on_train_end(trainer, pl_module)

    def on_predict_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._finish(trainer, pl_module, "predict")

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.latest and trainer.is_global_zero:
            log_plots(trainer, *self.latest)

    def _finish(self, trainer: Trainer, task: Any, stage: str) -> dict[int, float]:
        heard, self.heard, items = _from_all_ranks(self.heard), {}, task.data.items
        if trainer.sanity_checking or len(heard) < len(items):  # part of the clips would give a misleading figure
            return {}
        scores, folder = _score(task, items, heard), trainer.log_dir
        if trainer.is_global_zero and folder:
            clips: list[Clip] = [items[index].clip for index in scores]
            rows = [(str(clip.path), *clip.unit, score) for clip, score in zip(clips, scores.values(), strict=True)]
            write_csv(Path(folder) / f"{stage}_scores.csv", [("path", "machine", "section", "score"), *rows])
        if stage != "predict":
            embeddings = torch.cat([heard[index][-1][0]["embedding"] for index in scores])
            self.latest = _outcomes(items, scores), embeddings
            _log(task, stage, self.latest[0])
        return scores


def rank_area(outcomes: Sequence[Outcome], max_fpr: float | None) -> float:
    """torchmetrics squashes scores outside 0 to 1 with a sigmoid, which saturates, so it is given ranks."""
    _, ranks = torch.tensor([outcome.score for outcome in outcomes], dtype=torch.float64).unique(return_inverse=True)
    return float(
        binary_auroc(ranks.double() / len(outcomes), torch.tensor([int(o.anomaly) for o in outcomes]), max_fpr)
    )


def _from_all_ranks(heard: Heard) -> Heard:
    if not distributed.is_initialized():
        return heard
    parts: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(parts, heard)
    return {index: outputs for part in parts for index, outputs in part.items()}


def _score(task: Any, items: Sequence[Window | Scored], heard: Heard) -> dict[int, float]:
    by_unit = defaultdict(list)
    for index, item in enumerate(items):
        by_unit[item.clip.unit].append((index, item))
    totals: dict[int, Tensor] = defaultdict(lambda: torch.zeros(()))
    snapshots = len(heard[0])
    for unit, members in by_unit.items():
        for snapshot in range(snapshots):
            references = [(item, heard[index][snapshot][0]) for index, item in members if isinstance(item, Window)]
            task.scorer.fit(normal_of(references, own_classes(task.network.classes, unit)))
            for index, item in members:
                if isinstance(item, Scored):
                    windows = heard[index][snapshot]
                    totals[index] = totals[index] + task.scorer(stack(windows)).reshape(len(windows), -1).mean(1)
    return {index: float(totals[index].max()) / snapshots for index in sorted(totals)}


def _outcomes(items: Sequence[Window | Scored], scores: dict[int, float]) -> list[Outcome]:
    clips = [(items[index].clip, score) for index, score in scores.items()]
    return [Outcome(*clip.unit, clip.domain, clip.label == "anomaly", score, None, clip.year) for clip, score in clips]


def _log(task: Any, stage: str, outcomes: list[Outcome]) -> None:
    figures = evaluate(outcomes, area=rank_area)
    logged = {f"{stage}/{key}": figures[key] for key in ("official", "auc", "pauc")}
    for machine, totals in figures["machines"].items():
        logged |= {f"{stage}/{machine}/{key}": value for key, value in totals.items()}
    task.log_dict(logged, sync_dist=True)
