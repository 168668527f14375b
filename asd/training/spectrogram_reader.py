"""Training batches that are cropped from each window's spectrogram, so that no step computes one."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from asd.nn import LogSTFT
from asd.training.datasets import ExampleReader, random_crop


class SpectrogramReader(ExampleReader):
    """Caches spectrograms in place of audio. A crop has as many frames as the spectrogram of `length` samples.

    Args:
        frontend: Computes the spectrograms. Its standardisation is left to the model.
        *args: Those of `ExampleReader`.
    """

    key = "spectrogram"

    def __init__(self, frontend: LogSTFT, *args: Any) -> None:
        super().__init__(*args)
        self.frontend = deepcopy(frontend).cpu()  # a forked worker cannot use the model's GPU
        self.frames = self._frames_in(self.length)

    @property
    def sizes(self) -> list[int]:
        """The bytes of each window's spectrogram."""
        return [4 * self.frontend.bins * self._frames_in(int(window.seconds * self.rate)) for window in self.windows]

    def _frames_in(self, samples: int) -> int:
        return max(samples, self.frontend.n_fft) // self.frontend.hop_length + 1

    def _cropped(self, index: int, seed: int) -> Tensor:
        return random_crop(self._decoded(index), self.frames, seed)

    def _read(self, index: int) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            frames = self.frontend.from_power(self.frontend.power(super()._read(index)[None]))[0, 0].T
        return frames[torch.arange(max(len(frames), self.frames)) % len(frames)]
