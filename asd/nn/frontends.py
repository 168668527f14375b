"""Front ends: waveforms to features of shape (batch, channels, bins, frames), on the model's device."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.audio import FRAME_RATE
from asd.nn.spectra import at_least, decibels, power_frames
from asd.parts import Part

FEW_FRAMES = 16
"""In an array of up to this many frames, each value is a feature of its own. A longer array is a series in time."""


class FrontEnd(Part):
    """Turns waveforms of shape (batch, samples) into features of shape (batch, channels, bins, frames)."""

    sample_rate: int
    bins: int
    channels: int = 1


class Waveform(FrontEnd):
    """The samples themselves as one bin, for backbones that make their own spectra.

    Args:
        sample_rate: Audio is resampled to this rate.
    """

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__()
        self.sample_rate, self.bins = sample_rate, 1

    def forward(self, waveform: Tensor) -> Tensor:
        """Add the dimensions of one channel and one bin.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            The samples, of shape (batch, 1, 1, samples).
        """
        return waveform[:, None, None]


class Precomputed(FrontEnd):
    """Precomputed features, standardised by the training clips' mean and deviation.

    Each value of a small array is standardised by itself, and each bin of a longer one. A task puts this in the place
    of its front end when the clips are arrays.

    Args:
        bins: The arrays' rows.
        frames: Their columns.
    """

    def __init__(self, bins: int, frames: int) -> None:
        super().__init__()
        self.sample_rate, self.bins, self.frames = FRAME_RATE, bins, frames
        self.statistics = _Standardisation(bins * frames if frames <= FEW_FRAMES else bins, eps=1e-12)

    def forward(self, waveform: Tensor) -> Tensor:
        """Standardise a batch of arrays.

        Args:
            waveform: Features of shape (batch, bins, frames).

        Returns:
            Features of shape (batch, 1, bins, frames).
        """
        values = waveform.flatten(1) if self.frames <= FEW_FRAMES else waveform
        return self.statistics(values).reshape(-1, 1, self.bins, self.frames)


class LogSTFT(FrontEnd):
    """The power spectrogram in dB, always in float32.

    Args:
        sample_rate: Audio is resampled to this rate.
        n_fft: Length of the Hann window and of the FFT.
        hop_length: Samples from one frame to the next.
        normalise: Give each clip's features a mean of 0 and a deviation of 1.
        standardise: Give each bin a mean of 0 and a deviation of 1 over the training clips.
    """

    window: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 1024,
        hop_length: int = 512,
        normalise: bool = False,
        standardise: bool = False,
    ) -> None:
        super().__init__()
        self.sample_rate, self.n_fft, self.hop_length, self.normalise = sample_rate, n_fft, hop_length, normalise
        self.bins = n_fft // 2 + 1
        self.register_buffer("window", torch.hann_window(n_fft), persistent=False)
        self.statistics = _bin_statistics(self.bins) if standardise else None

    def forward(self, waveform: Tensor) -> Tensor:
        """Compute the spectrograms of a batch.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            Features of shape (batch, 1, bins, frames), in dB unless they are normalised or standardised.
        """
        with torch.autocast(waveform.device.type, enabled=False):
            return self.standardised(self.from_power(self.power(waveform)))

    def standardised(self, features: Tensor) -> Tensor:
        """Apply `standardise`, which in training needs the whole batch.

        Args:
            features: What `from_power` gave.

        Returns:
            Features of the same shape.
        """
        return self.statistics(features[:, 0])[:, None] if self.statistics else features

    def power(self, waveform: Tensor) -> Tensor:
        """Compute the power spectrogram, with centred frames and linear frequency bins.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            Power of shape (batch, frames, n_fft // 2 + 1).
        """
        return power_frames(self.padded(waveform), self.window, self.hop_length)

    def padded(self, waveform: Tensor) -> Tensor:
        """Pad by reflection, so that frames are centred. A clip shorter than `n_fft` first gets zeros.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            The waveforms in float32, with `n_fft // 2` more samples at each end.
        """
        return functional.pad(at_least(waveform.float(), self.n_fft)[:, None], [self.n_fft // 2] * 2, "reflect")[:, 0]

    def from_power(self, power: Tensor) -> Tensor:
        """Convert power to dB, and apply `normalise`.

        Args:
            power: What `power` gave.

        Returns:
            Features of shape (batch, 1, bins, frames).
        """
        rounding = 1e-8 * power.mean(-1, keepdim=True)  # beside a pure tone, float32 holds nothing below this
        features = decibels(power + rounding).mT[:, None]
        if self.normalise:
            features = features - features.mean((2, 3), keepdim=True)
            features = features * (features.square().mean((2, 3), keepdim=True) + 1e-6).rsqrt()
        return features


class LogMel(LogSTFT):
    """The mel spectrogram in dB, with Slaney's scale and norm as in librosa and the official baselines.

    Args:
        sample_rate: Audio is resampled to this rate.
        n_fft: Length of the Hann window and of the FFT.
        hop_length: Samples from one frame to the next.
        n_mels: Number of mel bins.
        normalise: Give each clip's features a mean of 0 and a deviation of 1.
        standardise: Give each bin a mean of 0 and a deviation of 1 over the training clips.
    """

    bank: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 1024,
        hop_length: int = 512,
        n_mels: int = 128,
        normalise: bool = False,
        standardise: bool = False,
    ) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__(sample_rate, n_fft, hop_length, normalise)
        with warnings.catch_warnings(action="ignore"):  # an empty filter only gives a constant bin
            bank = melscale_fbanks(self.bins, 0, sample_rate / 2, n_mels, sample_rate, "slaney", "slaney")
        self.register_buffer("bank", bank, persistent=False)
        self.bins = n_mels
        self.statistics = _bin_statistics(n_mels) if standardise else None

    def from_power(self, power: Tensor) -> Tensor:
        """Apply the mel filters first. See `LogSTFT.from_power`."""
        return super().from_power(power @ self.bank)


class STgram(FrontEnd):
    """A spectrogram, and as a second channel a learned transform of the waveform with the same shape.

    Args:
        spectrogram: The first channel. Its FFT length, hop and bins shape the waveform branch.
    """

    def __init__(self, spectrogram: LogSTFT) -> None:
        super().__init__()
        self.spectrogram = spectrogram
        self.sample_rate, self.bins, self.channels = spectrogram.sample_rate, spectrogram.bins, 2
        n_fft, bins = spectrogram.n_fft, self.bins
        layers: list[nn.Module] = [nn.Conv1d(1, bins, n_fft, spectrogram.hop_length, n_fft // 2, bias=False)]
        for _ in range(3):  # a group norm with one group is a layer norm that takes any length
            layers += [nn.GroupNorm(1, bins, eps=1e-10), nn.LeakyReLU(0.2), nn.Conv1d(bins, bins, 3, 1, 1, bias=False)]
        self.branch = nn.Sequential(*layers)

    def forward(self, waveform: Tensor) -> Tensor:
        """Compute both channels.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            Features of shape (batch, 2, bins, frames).
        """
        learned = self.branch(at_least(waveform, self.spectrogram.n_fft)[:, None])
        return torch.cat([self.spectrogram(waveform), learned[:, None].float()], 1)


def _bin_statistics(bins: int) -> nn.BatchNorm1d:
    return _Standardisation(bins, eps=0.01)  # the deviation is at least 0.1 dB


class _Standardisation(nn.BatchNorm1d):
    """Keeps the plain mean of all batches' statistics. torch's own fetches their count from the GPU at each step."""

    def __init__(self, size: int, eps: float) -> None:
        super().__init__(size, eps, momentum=None, affine=False)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return super().forward(values)
        mean, variance, count = map(self.get_buffer, ("running_mean", "running_var", "num_batches_tracked"))
        own = torch.zeros_like(mean), torch.zeros_like(variance)
        values = functional.batch_norm(values, *own, training=True, momentum=1, eps=self.eps)
        weight = 1 / count.add_(1)
        mean.lerp_(own[0], weight)
        variance.lerp_(own[1], weight)
        return values
