"""A window's score when some of its frequency cells are masked, which means that they are made healthy.

A fixed view has a frequency for each value, so its values are moved to those of the neighbours that its score came
from. Any other network is run again, on an input in which the cells have the levels of the nearest healthy window.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asd.detector.fusion import Leaf, NetworkOutputs
from asd.detector.inference import extract
from asd.detector.section import SectionDetector
from asd.nn import ArrayViews
from asd.report.layouts import Layout, layouts_of
from asd.scorers import Level, Neighbours, Pauses

_NEW_STRIKES = 6.0  # dB
_NO_PAUSE = 1e3  # dB; strikes of this height everywhere leave no pause


@dataclass(frozen=True)
class Mask:
    """What is made healthy."""

    cells: np.ndarray
    """Whether each frequency cell is. For features, the cells are the array's rows."""
    level: bool = False
    """Whether the gain of the whole window is."""
    pause: bool = False
    """Whether a missing cycle is."""

    @property
    def key(self) -> tuple[bytes, bool, bool]:
        """Equal for equal masks."""
        return self.cells.tobytes(), self.level, self.pause

    def with_cells(self, cells: slice | np.ndarray, masked: bool = True) -> "Mask":
        """Mask or unmask some cells.

        Args:
            cells: Their places.
            masked: What they become.

        Returns:
            A new mask.
        """
        changed = self.cells.copy()
        changed[cells] = masked
        return replace(self, cells=changed)


@dataclass(frozen=True)
class View:
    """One fixed view of the window, beside the healthy values that its scorer compared it with."""

    network: str
    name: str
    layout: Layout
    values: Tensor
    healthy: Tensor

    def by_cell(self, values: Tensor) -> np.ndarray:
        """Spread values over the cells.

        Args:
            values: One for each of the view's.

        Returns:
            For each cell, the weighted mean of those that respond to it.
        """
        return (values @ self.layout.to_cells).numpy()


Repair = Callable[[Mask], Tensor]
"""Gives the networks' input with a mask applied, as a batch of one."""


class MaskedWindow:
    """Scores one window under any mask.

    Args:
        section: The detector.
        outputs: The networks' outputs for the window.
        subset: The subset that gave the score; see `Extractor.omitted`.
        edges: The edges of the cells.
    """

    repair: Repair | None = None
    """Without it, the networks that have no fixed views keep their outputs."""

    def __init__(self, section: SectionDetector, outputs: NetworkOutputs, subset: int, edges: np.ndarray) -> None:
        self.section, self.subset, self.edges = section, subset, edges
        self.outputs = self._of_subset(outputs)
        self.none = Mask(np.zeros(len(edges) - 1, bool))
        leaves = list(section.tree.leaves())
        self.opaque = {leaf.network: section.networks[leaf.network] for leaf in leaves if not self._is_readable(leaf)}
        self.leaves = [leaf for leaf in leaves if leaf.network not in self.opaque]
        with torch.no_grad():
            self.views = self._views()
        self._repaired: dict[object, NetworkOutputs] = {}
        self._scores: dict[object, float] = {}

        self.level_change = next((self._level_change(own) for own in self.leaves if isinstance(own.scorer, Level)), 0.0)
        self.spectrum = next((view for view in self.views if view.name == "spectrum"), None)
        self.offset = 0.0
        if self.spectrum:
            self.offset = gain_offset(
                self.spectrum.by_cell(self.spectrum.values - self.spectrum.healthy), self.level_change
            )
        self.gain = self.level_change - self.offset
        """By how many dB the whole sound is louder than healthy."""
        differences = [view.by_cell(self.change_of(view)) ** 2 for view in self.views if view.layout.is_level]
        self.differences = sum(differences, np.ones(len(edges) - 1))
        """For each cell, one more than the sum of those views' squared changes in dB."""
        self._steps = [self._owners(view) * self.change_of(view)[:, None] for view in self.views]

    def change_of(self, view: View) -> Tensor:
        """Compare a view with its healthy values.

        Args:
            view: One of `views`.

        Returns:
            The difference of each value, without the part that a change elsewhere causes by changing the level.
        """
        change = view.values - view.healthy
        if view.layout.is_centred and (whole := self.with_level(view)) is not view:
            return change - change.mean() + self.change_of(whole).mean()
        return change + self.offset * view.layout.is_level

    def with_level(self, view: View) -> View:
        """Find a view that tells louder from quieter in what another one measures.

        Args:
            view: One of `views`.

        Returns:
            The first of those that measure the same and keep the level, or else the view itself.
        """
        alike = (own for own in (view, *self.views) if own.layout.aspect == view.layout.aspect)
        return next((own for own in alike if own.layout.is_level), view)

    def score(self, mask: Mask, inputs: Mask | None = None) -> float:
        """Score the window.

        Args:
            mask: What is masked.
            inputs: What is masked for the networks that are run again, if that differs.

        Returns:
            The tree's score, before any compression.
        """
        if (key := (mask.key, (inputs or mask).key)) not in self._scores:
            with torch.no_grad():
                cells = [torch.tensor(mask.cells).float()] * len(self.views)
                self._scores[key] = float(self._score(mask, inputs or mask, cells))
        return self._scores[key]

    def slopes(self, mask: Mask, inputs: Mask | None = None) -> tuple[float, np.ndarray]:
        """Score the window, and find how fast masking more of each view would lower the score.

        Args:
            mask: What is masked.
            inputs: What is masked for the networks that are run again, if that differs.

        Returns:
            The score, and its fall for each of `views` and each cell.
        """
        cells = torch.tensor(mask.cells).float().repeat(len(self.views), 1).requires_grad_()
        with torch.enable_grad():
            score = self._score(mask, inputs or mask, list(cells))
            slopes = -torch.autograd.grad(score, cells)[0] if score.requires_grad else torch.zeros_like(cells)
        return float(score.detach()), slopes.numpy()

    def _owners(self, view: View) -> Tensor:
        """Share each of a view's values among the cells whose masking makes it healthy, as (values, cells).

        A wide band's value belongs to those of its cells in which the finer views differ. New strikes displace the
        frames that a view of strikes usually takes, so what that changes in other bands belongs to the new strikes.
        """
        weights = functional.normalize(view.layout.cover * torch.tensor(self.differences, dtype=torch.float32), 1)
        change = self.change_of(view)
        if view.layout.aspect == "strikes" and change.max() > max(_NEW_STRIKES, -float(change.min())):
            is_new = change > change.max() / 3
            weights[~is_new] = weights[is_new].mean(0)
        return weights

    def _score(self, mask: Mask, inputs: Mask, cells: list[Tensor]) -> Tensor:
        outputs = {name: dict(own) for name, own in {**self.outputs, **self._run_again(inputs)}.items()}
        masked = [view.values - step @ own for view, step, own in zip(self.views, self._steps, cells, strict=True)]
        gain = 0.0
        for view, values in zip(self.views, masked, strict=True):
            if view is self.spectrum:  # the level that the window would then have
                gain = self._level_of(view, values.detach()) - self._level_of(view, view.values)
        for view, values in zip(self.views, masked, strict=True):
            if values.requires_grad:
                values.register_hook(torch.nan_to_num)  # a distance of 0 has no slope
            shape = outputs[view.network][view.name].shape
            shift = values.mean() if view.layout.is_centred else gain * view.layout.is_level
            outputs[view.network][view.name] = (values - shift).reshape(shape)
        for leaf in self.leaves:
            own = outputs[leaf.network]
            if isinstance(leaf.scorer, Level):
                own["level"] = self.outputs[leaf.network]["level"] + (-self.level_change if mask.level else gain)
            elif isinstance(leaf.scorer, Pauses) and mask.pause:
                own["gaps"] = own["gaps"] + _NO_PAUSE
        return self.section.tree(outputs).flatten()[0]

    def _run_again(self, mask: Mask) -> NetworkOutputs:
        if not (self.opaque and self.repair and (mask.cells.any() or mask.level)):
            return {}
        key = replace(mask, pause=False).key
        if key not in self._repaired:
            outputs = extract(self.opaque, self.repair(mask), self.section.device)
            self._repaired[key] = self._of_subset(outputs)
        return self._repaired[key]

    def _of_subset(self, outputs: NetworkOutputs) -> NetworkOutputs:
        split, rows = {leaf.network for leaf in self.section.tree.leaves() if leaf.subsets}, [self.subset]
        return {net: {k: v[:, rows] for k, v in own.items()} if net in split else own for net, own in outputs.items()}

    def _level_of(self, view: View, values: Tensor) -> float:
        return float(10 * np.log10(view.by_cell(10 ** (values / 10)) @ np.diff(self.edges)))

    def _level_change(self, leaf: Leaf) -> float:
        assert isinstance(leaf.scorer, Level)
        changes = self.outputs[leaf.network]["level"].flatten() - leaf.scorer.levels
        return float(changes[changes.abs().argmin()])

    def _layout(self, leaf: Leaf) -> Layout | None:
        network, name = self.section.networks[leaf.network].module, leaf.scorer.reads[0]
        if isinstance(network, ArrayViews):
            return Layout(
                "spectrum", torch.eye(len(self.edges) - 1).repeat(self.outputs[leaf.network][name].shape[1], 1)
            )
        return layouts_of(network).get(name)

    def _is_readable(self, leaf: Leaf) -> bool:
        if isinstance(leaf.scorer, Neighbours):
            return leaf.scorer.metric != "cosine" and self._layout(leaf) is not None
        return isinstance(leaf.scorer, Level | Pauses)

    def _views(self) -> list[View]:
        """Where two scorers read one view, the one with the higher score gives the healthy values."""
        found: dict[tuple[str, str], tuple[float, View]] = {}
        for leaf in self.leaves:
            if isinstance(leaf.scorer, Neighbours) and (layout := self._layout(leaf)):
                name = leaf.scorer.reads[0]
                values = self.outputs[leaf.network][name]
                healthy = leaf.scorer.nearest_normal({name: values[0] if leaf.subsets else values})
                height = float(((leaf(self.outputs) - leaf.mean) / leaf.spread).max())
                if height > found.get((leaf.network, name), (-np.inf,))[0]:
                    view = View(leaf.network, name, layout, values.flatten(), healthy.flatten())
                    found[leaf.network, name] = height, view
        return [view for _, view in found.values()]


def gain_offset(differences: np.ndarray, level_change: float) -> float:
    """Find how much of a change of level comes from a few bands, and not from the gain of the whole sound.

    A new tone that doubles the power raises the level by 3 dB, and lowers all other bands by 3 dB against that level.

    Args:
        differences: Each band's dB against the window's level, less the same for a healthy window.
        level_change: The window's level less the healthy one's.

    Returns:
        The dB to add to the differences. It lies between 0 and `level_change`.
    """
    return float(np.median([0, -np.median(differences), level_change]))
