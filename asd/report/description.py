"""Measuring what differs in a marked band: a tone, impacts, a burst, or its level."""

from dataclasses import replace

import numpy as np

from asd.detector.spectrograms import mean_spectrum
from asd.report import envelopes
from asd.report.layouts import centres
from asd.report.marks import Marks
from asd.report.masking import Mask, MaskedWindow
from asd.report.regions import Kind, Region
from asd.report.repairs import AudioRepair
from asd.report.runs import runs

_TONE_DB, _TONE_CELLS = 6.0, 24  # a tone's height above its surroundings, and the widest mark that is called one
_MOVE = 0.25  # the largest share by which a tone is said to have moved
_LONE_DB = 20.0  # by which a tone must exceed the other changes in a wider mark
_PLAIN_DB = 3.0  # a change of the mean level that is named even if another view gave more of the score


class Describer:
    """Turns marks into regions. It measures within the marks, and never adds one.

    Args:
        window: The window that was masked.
        sound: Its samples and spectrogram, beside the nearest healthy window's.
        marks: What its score comes from.
    """

    def __init__(self, window: MaskedWindow, sound: AudioRepair, marks: Marks) -> None:
        self.window, self.sound, self.marks = window, sound, marks
        self.maker, self.hertz = window.section.spectrogram, centres(window.edges)
        self.seconds, self.healthy = len(sound.samples) / self.maker.rate, sound.healthy.levels - sound.offset
        if view := window.spectrum:
            self.own, self.usual = (
                10 * np.log10(view.by_cell(10 ** (values / 10)))
                for values in (view.values, view.values - window.change_of(view))
            )
        else:
            self.own, self.usual = (
                np.interp(self.hertz, self.maker.frequencies, mean_spectrum(levels))
                for levels in (sound.levels, self.healthy)
            )

    def region(self, part: Mask) -> Region:
        """Describe one mark.

        Args:
            part: One of the marks' `parts`.

        Returns:
            The region, with times that count from the window's start.
        """
        edges = self.window.edges
        if part.level:
            # It is told against the window that is shown, less what the marked bands add to the level.
            gain = self.sound.level_change - self.sound.offset * bool(self.marks.mask.cells.any())
            return Region(0, self.seconds, edges[0], edges[-1], gain, "level")
        if part.pause:
            usual, strike = np.quantile(self.sound.levels.mean(0), [0.3, 0.97])
            return Region(*envelopes.longest_pause(self.sound.levels), edges[0], edges[-1], usual - strike, "pause")
        (cells,) = runs(part.cells)
        steady = Region(0, self.seconds, edges[cells.start], edges[cells.stop], self._change(cells), "spectrum")
        kind, change = self._leading(cells)
        found = self._tone(steady, cells) or self._rhythm(steady, cells)
        return found or (steady if abs(steady.decibels) >= _PLAIN_DB else replace(steady, kind=kind, decibels=change))

    def burst(self, region: Region) -> Region | None:
        """Narrow a region in time.

        Args:
            region: A band over the whole window.

        Returns:
            The stretch in which the band is louder than healthy, or None if there is no short one.
        """
        bins = self._bins(region)
        if region.kind in ("level", "pause") or not (
            span := envelopes.burst(self.sound.levels[bins], self.healthy[bins])
        ):
            return None
        own = self.sound.levels[
            bins, round(span[0] / envelopes.HOP_SECONDS - 0.5) : round(span[1] / envelopes.HOP_SECONDS - 0.5)
        ]
        change = float(np.mean(mean_spectrum(own) - mean_spectrum(self.healthy[bins])))
        return replace(region, start=span[0], end=span[1], decibels=change, kind="burst", hertz=())

    def _change(self, cells: slice) -> float:
        """Average the change over a band. If one loud line moves the band's power the other way, that counts."""
        mean, total = self._changes(cells)
        return total if mean * total < 0 else mean

    def _changes(self, cells: slice) -> tuple[float, float]:
        widths = np.diff(self.window.edges)[cells]
        own, usual = (10 * np.log10(widths @ 10 ** (levels[cells] / 10)) for levels in (self.own, self.usual))
        return float(np.average((self.own - self.usual)[cells], weights=widths)), float(own - usual)

    def _leading(self, cells: slice) -> tuple[Kind, float]:
        """Find the view that gives most of the score when only this band is left unmasked, and its change there."""
        if not self.window.views:
            return "spectrum", self._change(cells)
        _, slopes = self.window.slopes(self.marks.mask.with_cells(cells, False))
        view = self.window.with_level(self.window.views[int(slopes[:, cells].sum(1).argmax())])
        return view.layout.aspect, float(view.by_cell(self.window.change_of(view))[cells].mean())

    def _tone(self, region: Region, cells: slice) -> Region | None:
        near, around = (slice(max(cells.start - reach, 0), cells.stop + reach) for reach in (1, 8))
        changes = self.own - self.usual
        mean, total = self._changes(cells)
        is_lone = changes[cells].max() > np.quantile(changes[cells], 0.8) + _LONE_DB or total > max(mean, 0) + _TONE_DB
        if cells.stop - cells.start > _TONE_CELLS and not is_lone:
            return None

        def stands_out(levels: np.ndarray, cell: int) -> bool:
            return bool(levels[cell] - np.median(levels[around]) > _TONE_DB)

        def line(levels: np.ndarray, sign: int) -> int | None:
            """Find the cell of a peak that is clearly higher than in the other spectrum."""
            top = near.start + int(np.where(sign * changes[near] > _PLAIN_DB, levels[near], -np.inf).argmax())
            is_peak = levels[top] >= levels[_beside(top)].max() - 1
            return top if is_peak and stands_out(levels, top) and sign * changes[top] > _PLAIN_DB else None

        louder, quieter = line(self.own, 1), line(self.usual, -1)
        if louder is not None and quieter is not None and abs(np.log(self.hertz[louder] / self.hertz[quieter])) > _MOVE:
            quieter = None
        if quieter is not None:
            was = float(np.average(self.hertz[_beside(quieter)], weights=10 ** (self.usual[_beside(quieter)] / 10)))
            if louder is None:
                return replace(region, kind="tone", decibels=changes[quieter], hertz=(was,))
            return replace(region, kind="moved tone", decibels=changes[louder], hertz=(was, self._exact(louder)))
        if louder is None:
            return None
        kind: Kind = "tone" if stands_out(self.usual, near.start + int(self.usual[near].argmax())) else "new tone"
        return replace(region, kind=kind, decibels=changes[louder], hertz=(self._exact(louder),))

    def _exact(self, cell: int) -> float:
        """Read a tone's frequency from the spectrum of the whole window."""
        edges = self.window.edges
        low, high = (round(edges[own] * self.seconds) for own in (max(cell - 1, 0), min(cell + 2, len(edges) - 1)))
        return float(low + np.abs(np.fft.rfft(self.sound.samples)[low : high + 1]).argmax()) / self.seconds

    def _rhythm(self, region: Region, cells: slice) -> Region | None:
        band = region.low, region.high
        if not (
            rhythm := envelopes.odd_rhythm(self.sound.samples, self.maker.rate, band, self._pulsing(region, cells))
        ):
            return None
        kind: Kind = "impacts" if rhythm.is_sharp else "pulsing"
        return replace(region, kind=kind, hertz=(rhythm.rate,), is_new=rhythm.is_new)

    def _pulsing(self, region: Region, cells: slice) -> envelopes.Comparison:
        """Use the modulation view if it covers the band, which it may not below 40 Hz, or else the spectrograms."""
        for view in self.window.views:
            if (rates := view.layout.rates) is not None and view.layout.cover[:, cells].any():
                weights = view.layout.cover[:: len(rates), cells].sum(1).numpy()
                bands = weights >= 0.25 * weights.max()
                own, usual = (part.numpy().reshape(-1, len(rates))[bands] for part in (view.values, view.healthy))
                return envelopes.Modulations(own, usual, rates, weights[bands])
        bins, window = self._bins(region), self.maker.window.numpy()
        return envelopes.Spectrograms(self.sound.levels[bins], self.healthy[bins], window, self.maker.rate)

    def _bins(self, region: Region) -> slice:
        """Find the rows of the spectrogram that a region covers."""
        low, high = (int(np.abs(self.maker.frequencies - hertz).argmin()) for hertz in (region.low, region.high))
        return slice(low, high + 1)


def _beside(cell: int) -> slice:
    return slice(max(cell - 1, 0), cell + 2)
