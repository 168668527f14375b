"""Checking on normal clips alone whether a fit has learned anything."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import Tensor

from asd.detector.device import exact_inference
from asd.files import write_text
from asd.training.callbacks.pictures import log_pictures, takes_pictures
from asd.training.data import ClipDataModule
from asd.training.datasets import Examples, example_batches

log = logging.getLogger(__name__)

NOT_LEARNED = "not_learned.txt"
"""The file in a run's folder that says that the fit ended no better than chance."""
_MOST_CLIPS, _FEWEST_HELD_OUT = 400, 20
_LEAST_EXPLAINED = 0.02  # of the features' variance


class Diagnostics(Callback):
    """At the end of a fit, compares the network with chance, and draws its inputs, confusions and embeddings.

    It uses the held-out clips if there are at least 20 of them, and otherwise the training clips.
    """

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Warn if the network has not learned, and log the pictures. See `Callback.on_train_end`."""
        folder = trainer.log_dir
        if not trainer.is_global_zero or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        data: ClipDataModule = trainer.datamodule  # type: ignore[attr-defined]
        held_out = data.held_out()
        enough = (
            len(held_out.windows) >= _FEWEST_HELD_OUT
            and len(set(held_out.labels)) >= len(pl_module.network.classes) / 2
        )
        examples, kind = (held_out, "held-out") if enough else (data.examples, "training")
        found = _run(pl_module, data, _sample([examples]))
        if note := _no_better_than_chance(found):
            present = trainer.callbacks  # type: ignore[attr-defined]
            if any(isinstance(other, WeightAveraging | StochasticWeightAveraging) for other in present):
                note += "; the averaged weights may lag behind the trained ones on a short fit"
            log.warning("The fit ended no better than chance: on its %s clips, %s.", kind, note)
            if folder:
                write_text(Path(folder) / NOT_LEARNED, f"on its {kind} clips, {note}")
        elif folder:  # a run without a logger shares its folder with earlier ones
            (Path(folder) / NOT_LEARNED).unlink(missing_ok=True)
        if takes_pictures(trainer):
            _draw(trainer, pl_module, found, kind, _run(pl_module, data, _sample([data.examples, held_out])))


def _sample(parts: Sequence[Examples]) -> Examples:
    """Take an even share of each class and domain, so that rare ones are included."""
    by_kind = defaultdict(list)
    for part in parts:
        for window, label in zip(part.windows, part.labels, strict=True):
            by_kind[label, window.clip.domain].append((window, label))
    each = math.ceil(_MOST_CLIPS / len(by_kind))
    pairs = [pair for own in by_kind.values() for pair in own[:: math.ceil(len(own) / each)]]
    return Examples([window for window, _ in pairs], [label for _, label in pairs])


def _run(task: Any, data: ClipDataModule, examples: Examples) -> dict[str, Any]:
    columns: dict[str, list[Tensor]] = defaultdict(list)
    modes = {module: module.training for module in task.modules()}
    task.eval()
    with exact_inference(task.device):
        for planned in example_batches(data.reader(examples), 8):
            batch = planned.read()
            waveform = batch["waveform"].to(task.device)
            features = task.network.frontend(waveform)
            outputs = task.network.from_features(features, waveform)
            row = {"index": batch["index"], "target": batch["target"], "embedding": outputs["embedding"]}
            if (logits := task.class_logits(outputs)) is not None:
                row["predicted"] = logits.argmax(1)
            if "error" in outputs:
                row |= {
                    "error": outputs["error"],
                    "mean": features[:, 0].mean(2),
                    "square": features[:, 0].square().mean(2),
                }
            for name, value in row.items():
                columns[name].append(value.cpu())
    for module, mode in modes.items():
        module.training = mode
    found = {name: torch.cat(values) for name, values in columns.items()}
    return found | {"features": features[:, 0].cpu(), "windows": [examples.windows[i] for i in found["index"]]}


def _no_better_than_chance(found: dict[str, Any]) -> str | None:
    if "predicted" in found and len(classes := found["target"].unique()) > 1:
        right, chance = (found["predicted"] == found["target"]).float(), 1 / len(classes)
        accuracy = float(torch.stack([right[found["target"] == number].mean() for number in classes]).mean())
        if not accuracy > chance + 1.645 * math.sqrt(chance * (1 - chance) / len(right)):
            figure = f"the mean accuracy over {len(classes)} classes is {accuracy:.0%}"
            return f"{figure}, which on {len(right)} clips cannot be told from the {chance:.0%} of guessing"
    elif "error" in found:
        variance = float((found["square"].double().mean(0) - found["mean"].double().mean(0).square()).mean())
        if not (error := float(found["error"].mean())) < (1 - _LEAST_EXPLAINED) * variance:
            return f"the reconstruction error is {error:.3g}, and predicting each bin's mean gives {variance:.3g}"
    return None


def _draw(trainer: Trainer, task: Any, found: dict[str, Any], kind: str, mapped: dict[str, Any]) -> None:
    from asd.evaluation import plots

    classes, points = task.network.classes, mapped["embedding"].numpy()
    labels = [classes[number] if classes else "normal" for number in mapped["target"].tolist()]
    figures = {
        "normal/inputs": plots.example_inputs(mapped["features"][:4].numpy()),
        "normal/embeddings_by_class": plots.embedding_map(points, labels),
        "normal/embeddings_by_domain": plots.embedding_map(
            points, [w.clip.domain or "source" for w in mapped["windows"]]
        ),
    }
    if "predicted" in found:
        figures["normal/confusion"] = plots.confusion(
            found["target"].numpy(), found["predicted"].numpy(), classes, kind
        )
    log_pictures(trainer, figures)
