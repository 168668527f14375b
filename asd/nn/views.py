"""Fixed views of a whole clip, each made to show one family of faults. Default detectors of format 1 use them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from asd.audio import check_sample_rate
from asd.nn.extractor import Extractor, Outputs
from asd.nn.spectra import Analyser, at_least, decibels, median_over_time, power_frames, warped_bank

BANDS = 8
_MEL_KNEE, _WIDE_KNEE = 700.0, 3000.0  # the wide scale has more filters at high frequencies, where halls are quiet
_FLOOR = 1e-7  # 70 dB below the clip's mean density, so that rounding noise does not affect a score
_STRIKE_FRAMES = 10
_RANKS = (1, 4, 16, 64, 256, 1024)
_GAP_STEPS = 22
_MODULATION_FRAMES = 512


class Views(Extractor):
    """Views that need no training. Every view but `level` is invariant to gain, and is laid out band after band.

    Args:
        sample_rate: The rate of the waveforms. Frame lengths are fixed in seconds, and the bands span the audio.
    """

    modulation_window: Tensor
    modulation_bank: Tensor

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__()
        check_sample_rate(sample_rate, "Views")
        self.sample_rate = sample_rate
        self.fine = Analyser(sample_rate, 0.016, 4, (32, _WIDE_KNEE), (32, _MEL_KNEE))
        self.medium = Analyser(sample_rate, 0.064, 2, (128, _WIDE_KNEE))
        self.long = Analyser(sample_rate, 0.256, 2, (512, _MEL_KNEE))
        self.register_buffer("modulation_window", torch.hann_window(_MODULATION_FRAMES), persistent=False)
        self.register_buffer("modulation_bank", warped_bank(_MODULATION_FRAMES, 250, 48, 1, 110, 6), persistent=False)

    def forward(self, waveform: Tensor) -> Outputs:
        """Extract eleven views in dB, each of shape (batch, size). See `Extractor.forward`."""
        waveform = waveform - waveform.mean(1, keepdim=True)
        power = waveform.square().mean(1, keepdim=True) + 1e-20
        waveform = waveform * power.rsqrt()

        medium = decibels(self.medium(waveform) @ self.medium.bank, _FLOOR)
        fine = decibels(self.fine(waveform) @ self.fine.bank, _FLOOR).transpose(1, 2).contiguous()
        excess = fine - median_over_time(fine)
        strikes, _ = _strikes(fine[:, :32], excess[:, :32])
        low_strikes, contrast = _strikes(fine[:, 32:], excess[:, 32:])
        envelopes = decibels((excess[:, :32] * (math.log(10) / 10)).exp().unflatten(1, (BANDS, -1)).mean(2))
        return {
            "level": decibels(power, 0),
            "spectrum": decibels(self.long(waveform).mean(1) @ self.long.bank, _FLOOR),
            "peaks": medium.amax(1),
            "variation": (medium - medium.mean(1, keepdim=True)).square().mean(1).sqrt(),
            "strikes": strikes,
            "low_strikes": low_strikes,
            "contrast": contrast,
            "ranks": _ranks(envelopes),
            "modulation": self._modulation(envelopes),
            "gaps": gaps(envelopes),
            "oddity": _oddity(envelopes),
        }

    def _modulation(self, envelopes: Tensor) -> Tensor:
        """Compute the spectrum of each band's envelope from 1 to 110 Hz, which shows sidebands and periodic impacts."""
        swing = at_least(envelopes - envelopes.mean(2, keepdim=True), _MODULATION_FRAMES)
        spectra = power_frames(swing, self.modulation_window, _MODULATION_FRAMES // 4).mean(2)
        return decibels(spectra @ self.modulation_bank, 1.0).flatten(1)


def _strikes(levels: Tensor, excess: Tensor) -> tuple[Tensor, Tensor]:
    """Give the spectrum of the frames that stand out most, and how far it lies above the usual one."""
    frames = excess.mean(1).topk(_STRIKE_FRAMES).indices[:, None].expand(-1, levels.shape[1], -1)
    return levels.gather(2, frames).mean(2), excess.gather(2, frames).mean(2)


def _ranks(envelopes: Tensor) -> Tensor:
    """Average each band over its 1, 4, ... 1024 loudest frames, which shows how much of the time it is loud."""
    ordered = at_least(envelopes, _RANKS[-1]).topk(_RANKS[-1]).values
    return torch.stack([ordered[..., :count].mean(2) for count in _RANKS], 2).flatten(1)


def gaps(envelopes: Tensor) -> Tensor:
    """Measure the pauses between strikes, which show a missing or late cycle.

    Args:
        envelopes: Eight bands' levels every 4 ms, of shape (batch, 8, frames).

    Returns:
        The peak level of the quietest stretch, of shape (batch, 88). There are four wider bands, each with 22 lengths
            of stretch from 64 ms to 2.4 s.
    """
    wide = envelopes.unflatten(1, (BANDS // 2, 2)).mean(2)
    widths = [round(4 * 2 ** (step / 4)) for step in range(_GAP_STEPS)]
    loudest = at_least(functional.max_pool1d(functional.avg_pool1d(wide, 3, 1), 4), widths[-1])
    return torch.stack([functional.max_pool1d(loudest, width, 1).amin(2) for width in widths], 2).flatten(1)


def _oddity(envelopes: Tensor) -> Tensor:
    """Measure how far the most unusual onsets are from the rest of the clip, which shows a click among strikes."""
    padded = at_least(envelopes, 256)
    moments = torch.cat([padded[..., lag : lag - 11] for lag in (0, 4, 6, 8, 10)], 1).mT  # before, onset and decay
    rise = (padded[..., 4:-7] - padded[..., :-11]).clamp(min=0).square().mean(1, keepdim=True)
    heights, onsets = (rise * (rise == functional.max_pool1d(rise, 17, 1, 8))).mT.topk(96, 1)
    chosen = moments.gather(1, onsets.expand(-1, -1, moments.shape[2]))
    squares = chosen.square().sum(2, keepdim=True) - 2 * chosen @ moments.mT + moments.square().sum(2)[:, None]
    nearby = (onsets - torch.arange(moments.shape[1], device=onsets.device)).abs() < 25
    oddest = (squares.masked_fill(nearby, 1e9).amin(2) * (heights[..., 0] > 0)).topk(4).values
    return decibels(oddest[:, [0, 0, 1, 3]].clamp(min=0) / moments.shape[2], 0.01)
