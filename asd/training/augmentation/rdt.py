"""Robust data transformation (RDT): noise, time stretch, pitch shift and time shift, each with a probability."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asd.audio import Wave
from asd.errors import AsdError
from asd.nn import FrontEnd, LogSTFT
from asd.nn.spectra import power_of
from asd.training.augmentation.base import Augmentation
from asd.training.batch import Requirements

_CACHED_SAMPLES = 640_000  # the spectra of about this many fit in a CPU's cache


@dataclass(frozen=True)
class Change:
    """One draw of RDT. The defaults change nothing."""

    noise: float = 0.0
    rate: float = 1.0
    semitones: float = 0.0
    shift: float = 0.0


class RDT(Augmentation):
    """RDT on the waveform, through audiomentations and with its default ranges: the reference.

    Args:
        p: The probability of each of the four transforms.
        noise: Range of the Gaussian noise's amplitude.
        relative_noise: Take `noise` as a multiple of the clip's RMS, not of full scale.
        rate: Range of the time stretch; above 1 is faster.
        semitones: Range of the pitch shift.
        shift: Range of the circular time shift, as a share of the clip. A random crop stands in for it.
    """

    def __init__(
        self,
        p: float = 0.5,
        noise: tuple[float, float] = (0.001, 0.015),
        relative_noise: bool = False,
        rate: tuple[float, float] = (0.8, 1.25),
        semitones: tuple[float, float] = (-4.0, 4.0),
        shift: tuple[float, float] = (-0.5, 0.5),
    ) -> None:
        self.p, self.relative_noise, self.slack = p, relative_noise, max(rate[1], 1)
        self.ranges = {"noise": noise, "rate": rate, "semitones": semitones, "shift": shift}

    def draw(self, seed: int, cropped: bool = False) -> Change:
        """Draw which transforms one clip gets, and their sizes.

        Args:
            seed: Decides the draw.
            cropped: Whether the clip is a random crop, which gets no time shift.

        Returns:
            The change.
        """
        rng = random.Random(seed)
        drawn = {name: rng.uniform(*limits) for name, limits in self.ranges.items() if rng.random() < self.p}
        return Change(**drawn | ({"shift": 0.0} if cropped else {}))

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        """Apply the drawn noise, stretch, pitch shift and time shift in that order. See `Augmentation.waveform`."""
        import audiomentations as am

        change = self.draw(seed, cropped)
        noise = change.noise * (float(samples.std()) if self.relative_noise else 1)
        states = random.getstate(), np.random.get_state()  # noqa: NPY002 - audiomentations draws from the global streams
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if noise:
            samples = am.AddGaussianNoise(noise, noise, p=1)(samples, rate)
        if change.rate != 1:  # left to itself, TimeStretch would fill up with zeros; the dataset wraps round
            samples = am.TimeStretch(change.rate, change.rate, leave_length_unchanged=False, p=1)(samples, rate)
        if change.semitones:
            samples = am.PitchShift(change.semitones, change.semitones, p=1)(samples, rate)
        if change.shift:
            samples = am.Shift(change.shift, change.shift, p=1)(samples, rate)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        return samples


class FastRDT(RDT):
    """The same draws as `RDT`, with the same arguments, applied to the power spectrogram on the model's device.

    A network that takes only a spectrogram needs no waveform back, so stretch and pitch are warps of its two axes.
    """

    waveform = Augmentation.waveform

    def batch_fields(self, seeds: Sequence[int], cropped: bool = False) -> dict[str, Tensor]:
        """Draw the batch's `warp`, which `warped_power` takes. See `Augmentation.batch_fields`."""
        changes, relative = [self.draw(seed, cropped) for seed in seeds], float(self.relative_noise)
        return {"warp": torch.tensor([[c.noise, relative, c.rate, c.semitones, c.shift] for c in changes])}

    def check(self, requirements: Requirements) -> None:
        """Refuse a model that would ignore the warps. See `Augmentation.check`."""
        if not requirements.applies_warps:
            raise AsdError("FastRDT serves asd's tasks with LogMel or LogSTFT and no encoder; use asd.training.RDT")

    def features(self, frontend: LogSTFT, waveforms: Tensor, seeds: Sequence[int]) -> Tensor:
        """Compute the augmented features that a network is trained on.

        Args:
            frontend: The spectrogram.
            waveforms: A batch of clips.
            seeds: One for each clip.

        Returns:
            The features of the changed clips.
        """
        return features_of(frontend, waveforms, self.batch_fields(seeds)["warp"].to(waveforms.device))


def features_of(frontend: FrontEnd, waveforms: Tensor, warp: Tensor | None = None) -> Tensor:
    """Run a front end, through a batch's warps if it has them.

    Args:
        frontend: The front end. With `warp` it is a spectrogram.
        waveforms: A batch of clips.
        warp: What `FastRDT` drew.

    Returns:
        The features.
    """
    if warp is None:
        return frontend(waveforms)
    assert isinstance(frontend, LogSTFT)
    size = max(_CACHED_SAMPLES // waveforms.shape[1], 1) if waveforms.is_cpu else len(waveforms)
    with torch.autocast(waveforms.device.type, enabled=False):
        parts = zip(waveforms.split(size), warp.split(size), strict=True)
        return frontend.standardised(torch.cat([frontend.from_power(warped_power(frontend, *part)) for part in parts]))


def warped_power(frontend: LogSTFT, waveforms: Tensor, warp: Tensor) -> Tensor:
    """Compute the power spectrograms of clips as RDT would have changed them.

    Args:
        frontend: The spectrogram's settings.
        waveforms: A batch of clips.
        warp: For each clip: the noise's amplitude, 1 if that is relative to the RMS, the rate of the stretch, the
            semitones and the shift.

    Returns:
        Power of shape (batch, frames, bins).
    """
    (noise, relative, rate, semitones, shift), device = warp.split(1, 1), waveforms.device
    noise = noise * torch.where(relative > 0, waveforms.std(1, keepdim=True), 1)
    waveforms = torch.addcmul(waveforms, noise, torch.randn_like(waveforms))

    # Frames are taken where they fall. Repeating or skipping whole ones would double or lose strikes.
    stretches, length = frontend.padded(waveforms).unfold(1, frontend.n_fft, 1), waveforms.shape[1]
    regular = torch.arange(0, stretches.shape[1], frontend.hop_length, device=device)
    starts = (regular * rate - shift * length).round().long() % stretches.shape[1]
    power = power_of(stretches[torch.arange(len(starts), device=device)[:, None], starts] * frontend.window)

    bins = power.shape[2]
    ratio = 2 ** (semitones / 12)
    position = torch.arange(bins, device=device) / ratio
    below = position.long().clamp(max=bins - 2)
    above = (position - below).clamp(max=1)
    gain = (position <= bins - 1) / ratio  # shifting down empties the top of the band
    index = below[:, None].expand_as(power)
    return torch.lerp(power.gather(2, index), power[..., 1:].gather(2, index), above[:, None]) * gain[:, None]
