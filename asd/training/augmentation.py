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


class Augmentation:
    """Changes a training clip, the same way for the same seed. The base class changes nothing."""

    slack = 1.0
    """How much longer than the wanted crop a waveform must be, so that speeding it up leaves enough."""

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        """Runs in the DataLoader's workers. The length may change."""
        return samples

    def features(self, frontend: FrontEnd, waveforms: Tensor, seeds: Sequence[int], cropped: bool = False) -> Tensor:
        """Runs on the model's device, in place of the front end."""
        return frontend(waveforms)

    def check(self, frontend: FrontEnd, has_encoder: bool) -> None:
        """Refuse a network that this augmentation cannot serve."""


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
        rng = random.Random(seed)
        drawn = {name: rng.uniform(*limits) for name, limits in self.ranges.items() if rng.random() < self.p}
        return Change(**drawn | ({"shift": 0.0} if cropped else {}))

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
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
    """The same draws as `RDT`, applied to the power spectrogram on the model's device.

    A network that sees only a spectrogram needs no waveform back, so stretch and pitch are warps of its two axes.
    """

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        return samples

    def check(self, frontend: FrontEnd, has_encoder: bool) -> None:
        if has_encoder or not isinstance(frontend, LogSTFT):
            raise AsdError("FastRDT serves LogMel and LogSTFT without an encoder; use asd.training.RDT")

    def features(self, frontend: FrontEnd, waveforms: Tensor, seeds: Sequence[int], cropped: bool = False) -> Tensor:
        assert isinstance(frontend, LogSTFT)
        size = 4 if waveforms.device.type == "cpu" else len(waveforms)  # a few clips fit in a CPU's cache
        with torch.autocast(waveforms.device.type, enabled=False):
            return torch.cat(
                [
                    frontend.from_power(self.power(frontend, waveforms[i : i + size], seeds[i : i + size], cropped))
                    for i in range(0, len(waveforms), size)
                ]
            )

    def power(self, frontend: LogSTFT, waveforms: Tensor, seeds: Sequence[int], cropped: bool = False) -> Tensor:
        """The changed clips' power spectrograms: (batch, frames, bins)."""
        changes, device = [self.draw(seed, cropped) for seed in seeds], waveforms.device
        waveforms = waveforms.clone()
        for waveform, change, seed in zip(waveforms, changes, seeds, strict=True):
            if change.noise:
                noise = torch.randn(len(waveform), device=device, generator=torch.Generator(device).manual_seed(seed))
                waveform += noise * change.noise * (waveform.std() if self.relative_noise else 1)
        drawn = torch.tensor([[c.rate, c.semitones, c.shift] for c in changes], device=device)
        rate, semitones, shift = drawn.split(1, 1)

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
