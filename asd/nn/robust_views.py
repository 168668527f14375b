"""The default recipe's fixed views of a window, each also taken with one stretch of the window left out."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from asd.audio import check_sample_rate
from asd.nn.extractor import Extractor, Outputs
from asd.nn.spectra import Analyser, at_least, decibels, frames_of, median_over_time, warped_bank, windowed_power
from asd.nn.views import gaps

_MEL_KNEE, _WIDE_KNEE, _LOG_KNEE = 700.0, 3000.0, 1.0  # Hz; filters are evenly spaced below and logarithmically above
_FLOOR = 1e-7  # 70 dB below the window's mean density, so that rounding noise does not affect a score
_EDGE_SECONDS, _EDGE_SHARE = 0.15, 0.05  # at each end, where codecs and recorders leave silence and clicks
_STRIKE_SHARE, _FEWEST_STRIKES, _MOST_STRIKES = 0.004, 3, 24  # of the 4 ms frames
_MODULATION_FRAMES, _MODULATION_HOP = 256, 64
_FRAME_RATE = 250
_BANDS = 8


class RobustViews(Extractor):
    """Statistics over time that need no training. Each output has the shape (batch, 7, size).

    The first of the seven is of the whole window. Each of the others leaves out another 45% of it, so any disturbance
    of up to a third of the window is missing from at least one. Every view but `level` is invariant to gain.

    Args:
        sample_rate: The rate of the waveforms. Frame lengths are fixed in seconds, and the bands span the audio.
    """

    omitted: ClassVar[tuple[tuple[float, float], ...]] = tuple((0.11 * n, 0.11 * n + 0.45) for n in range(6))
    stretches: Tensor
    modulation_window: Tensor
    modulation_bank: Tensor

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__()
        check_sample_rate(sample_rate, "RobustViews")
        self.sample_rate = sample_rate
        self.fine = Analyser(sample_rate, 0.016, 4, (32, _WIDE_KNEE))
        self.medium = Analyser(sample_rate, 0.064, 2, (64, _MEL_KNEE), (64, _WIDE_KNEE))
        self.long = Analyser(sample_rate, 0.256, 2, (576, _LOG_KNEE))
        self.register_buffer("stretches", torch.tensor([(-1.0, -1.0), *self.omitted]), persistent=False)
        self.register_buffer("modulation_window", torch.hann_window(_MODULATION_FRAMES), persistent=False)
        bank = warped_bank(_MODULATION_FRAMES, _FRAME_RATE, 32, 1.5, 110, 6)
        self.register_buffer("modulation_bank", bank, persistent=False)

    def forward(self, waveform: Tensor) -> Outputs:
        """Extract the views of a batch of windows.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            `level`, `spectrum`, `fluctuation`, `peaks`, `strikes`, `strike_shape`, `modulation` and `gaps`, in dB.
        """
        waveform = waveform - waveform.mean(1, keepdim=True)
        power = waveform.square().mean(1, keepdim=True) + 1e-20
        waveform, seconds = waveform * power.rsqrt(), waveform.new_ones(()) * waveform.shape[1] / self.sample_rate

        def mean(series: Tensor, hop: float, length: float) -> Tensor:
            """Average (batch, frames, size) to (batch, 7, size). `hop` and `length` are the frames' seconds."""
            weights = self._kept(series.shape[1], hop, length, seconds)
            # A short window may keep no frame. Otherwise no weight is added: a loud frame's fourth power outweighs it.
            weights = weights + 1e-9 * (1 - weights.sum(1, keepdim=True)).clamp(min=0)
            return (weights / weights.sum(1, keepdim=True)) @ series

        step = self.fine.hop
        squares = frames_of(at_least(waveform, step), step, step).square().mean(2, keepdim=True)
        gain = decibels(mean(squares, 0.004, 0.004), _FLOOR)
        spectrum = decibels(self.long.filtered(mean(self.long(waveform), 0.128, 0.256)), _FLOOR)
        medium = self.medium.filtered(self.medium(at_least(waveform, 2 * len(self.medium.window)))) + _FLOOR
        levels = decibels(medium[..., :64], 0)
        fluctuation = decibels(mean((levels[:, 1:] - levels[:, :-1]).square(), 0.032, 0.096), 1e-3)
        peaks = decibels(mean(medium[..., 64:].square().square(), 0.032, 0.064), 0) / 4

        fine = decibels(self.fine.filtered(self.fine(waveform)), _FLOOR).mT.contiguous()
        excess = fine - median_over_time(fine)
        strikes = self._strikes(fine, excess.mean(1), self._kept(fine.shape[2], 0.004, 0.016, seconds))
        envelopes = decibels((excess * (math.log(10) / 10)).exp().unflatten(1, (_BANDS, -1)).mean(2))
        stretches = frames_of(at_least(envelopes, _MODULATION_FRAMES), _MODULATION_FRAMES, _MODULATION_HOP)
        swings = stretches - stretches.mean(3, keepdim=True)
        modulation = (windowed_power(swings, self.modulation_window) @ self.modulation_bank).transpose(1, 2).flatten(2)
        return {
            "level": gain + decibels(power, 0)[:, None],
            "spectrum": spectrum - gain,
            "fluctuation": fluctuation,
            "peaks": peaks - gain,
            "strikes": strikes - gain,
            "strike_shape": strikes - strikes.mean(2, keepdim=True),
            "modulation": decibels(
                mean(modulation, _MODULATION_HOP / _FRAME_RATE, _MODULATION_FRAMES / _FRAME_RATE), 1
            ),
            # An added sound cannot make a pause longer, so nothing is left out here.
            "gaps": gaps(envelopes)[:, None].expand(-1, len(self.stretches), -1),
        }

    def _kept(self, frames: int, hop: float, length: float, seconds: Tensor) -> Tensor:
        """Weight the frames of each subset, in the shape (7, frames).

        The weight is 0 at the edges and in the omitted stretch, and 1 elsewhere, with a short ramp between.
        """
        starts = torch.arange(frames, device=seconds.device) * hop
        first, last = starts + 0.15 * length, starts + 0.85 * length  # the window's tapered ends hardly count
        edge = (_EDGE_SHARE * seconds).clamp(max=_EDGE_SECONDS)
        begin, end = (self.stretches * seconds).split(1, 1)
        margin = torch.minimum(
            torch.maximum(begin - last, first - end), torch.minimum(first - edge, seconds - edge - last)
        )
        return (margin / 0.004).clamp(0, 1)

    def _strikes(self, levels: Tensor, salience: Tensor, kept: Tensor) -> Tensor:
        """Average the spectra of the 0.4% of kept frames that stand out most from each band's usual level."""
        ranked = functional.pad(salience[:, None] - 1e3 * (1 - kept), (0, _MOST_STRIKES), value=-1e9)
        frames = ranked.topk(_MOST_STRIKES).indices.flatten(1)[:, None].expand(-1, levels.shape[1], -1)
        chosen = functional.pad(levels, (0, _MOST_STRIKES)).gather(2, frames).unflatten(2, (len(kept), -1))
        count = (_STRIKE_SHARE * kept.sum(1, keepdim=True)).clamp(_FEWEST_STRIKES, _MOST_STRIKES)
        weights = (count - torch.arange(_MOST_STRIKES, device=levels.device)).clamp(0, 1) / count
        return (chosen * weights).sum(3).mT
