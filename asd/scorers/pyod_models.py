"""PyOD's outlier detectors as scorers."""

import importlib
import inspect
from typing import Any

import torch
from torch import Tensor

from asd.errors import AsdError, unknown
from asd.scorers.base import References, Scorer

NAMES = ("ABOD", "CBLOF", "GMM", "HBOS", "IForest", "INNE", "KDE", "KNN", "LOF", "MCD", "OCSVM", "PCA")
"""The detectors that are repeatable, and whose score for a clip does not depend on the other clips of its batch."""


class PyOD(Scorer):
    """One of PyOD's detectors on a network's output.

    A detector stores the normal clips' vectors and the seed, and the model is fitted again when it is first used.

    Args:
        name: `ABOD`, `CBLOF`, `GMM`, `HBOS`, `IForest`, `INNE`, `KDE`, `KNN`, `LOF`, `MCD`, `OCSVM` or `PCA`.
        settings: The arguments of PyOD's class, such as `{n_neighbors: 4}`.
        output: The network's output to score. It is flattened.
        seed: The model's `random_state`, if it has one.
    """

    references: Tensor

    def __init__(
        self, name: str = "KNN", settings: dict[str, Any] | None = None, output: str = "embedding", seed: int = 0
    ) -> None:
        super().__init__()
        if name not in NAMES:
            raise unknown("PyOD detector", name, NAMES)
        self.name, self.reads = name, (output,)
        self.kind = getattr(importlib.import_module(f"pyod.models.{name.lower()}"), name)
        accepted = inspect.signature(self.kind).parameters
        if extra := [key for key in settings or {} if key not in accepted]:
            raise unknown(f"setting of PyOD's {name}", extra[0], accepted)
        self.settings = {**({"random_state": seed} if "random_state" in accepted else {}), **(settings or {})}
        self.model: Any = None
        self.learned("references")
        self.register_load_state_dict_post_hook(_forget_model)

    def not_exportable(self) -> str:
        """Name the model. See `Scorer.not_exportable`."""
        return f"PyOD's {self.name}" + " (asd.scorers.KNN gives its scores and exports)" * (self.name == "KNN")

    def fit(self, normal: References) -> None:
        """Store the references. See `Scorer.fit`."""
        self.references, self.model = normal.outputs[self.reads[0]].flatten(1).clone(), None

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Give the model's `decision_function`. See `Scorer.forward`."""
        vectors = outputs[self.reads[0]].flatten(1)
        finite = vectors.isfinite().all(1)
        try:
            if self.model is None:
                self.model = self.kind(**self.settings).fit(self.references.cpu().double().numpy())
            scores = self.model.decision_function(vectors.nan_to_num(0, 0, 0).cpu().double().numpy())
        except (ValueError, TypeError) as error:
            raise AsdError(f"PyOD's {self.name}, on {len(self.references)} normal clips: {error}") from None
        return torch.as_tensor(scores).to(vectors).where(finite, torch.nan)


def _forget_model(scorer: PyOD, _keys: object) -> None:
    scorer.model = None
