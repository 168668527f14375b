"""The input features that published encoders were trained on, batched and in torch. All give (batch, frames, bins)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.nn.spectra import at_least, power_frames


class KaldiFilterbank(nn.Module):
    """Kaldi's log filterbank as AST takes it: 25 ms every 10 ms, scaled to a deviation of one half.

    Args:
        bins: The number of mel bins.
        mean: The mean of the log filterbank over the model's training data.
        deviation: Its standard deviation over the same data.
    """

    window: Tensor
    bank: Tensor

    def __init__(self, bins: int, mean: float, deviation: float) -> None:
        from torchaudio.compliance.kaldi import get_mel_banks

        super().__init__()
        self.mean, self.deviation = mean, deviation
        self.padding = -mean / (2 * deviation)
        bank, _ = get_mel_banks(bins, 512, 16000.0, 20.0, 0.0, 100.0, -500.0, 1.0)
        self.register_buffer("window", functional.pad(torch.hann_window(400, False), (0, 112)), persistent=False)
        self.register_buffer("bank", functional.pad(bank, (0, 1)).T, persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        """Compute the normalised log filterbank.

        Args:
            waveform: Of shape (batch, samples), at 16 kHz.

        Returns:
            Features of shape (batch, frames, bins).
        """
        frames = at_least(waveform, 400).unfold(1, 400, 160)
        frames = frames - frames.mean(2, keepdim=True)
        frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], 2)
        power = power_frames(functional.pad(frames, (0, 112)).flatten(1), self.window, 512)
        return ((power @ self.bank).clamp(min=torch.finfo().eps).log() - self.mean) / (2 * self.deviation)


class _SlaneyFilterbank(nn.Module):
    """Centred Hann frames through Slaney's mel filters, 10 ms apart."""

    window: Tensor
    bank: Tensor

    def __init__(self, bins: int, rate: int, n_fft: int, band: tuple[float, float]) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.n_fft, self.hop = n_fft, rate // 100
        bank = melscale_fbanks(n_fft // 2 + 1, *band, bins, rate, "slaney", "slaney")
        self.register_buffer("window", torch.hann_window(n_fft), persistent=False)
        self.register_buffer("bank", bank, persistent=False)

    def _log10(self, waveform: Tensor) -> Tensor:
        padded = functional.pad(at_least(waveform, self.n_fft)[:, None], (self.n_fft // 2,) * 2, "reflect")[:, 0]
        return (power_frames(padded, self.window, self.hop) @ self.bank).clamp(min=1e-10).log10()


class WhisperFilterbank(_SlaneyFilterbank):
    """Whisper's log-mel: 25 ms every 10 ms, limited to 80 dB below each clip's peak.

    Args:
        bins: The number of mel bins.
    """

    padding = -1.0

    def __init__(self, bins: int) -> None:
        super().__init__(bins, 16000, 400, (0, 8000))

    def forward(self, waveform: Tensor) -> Tensor:
        """Compute the scaled log-mel spectrogram.

        Args:
            waveform: Of shape (batch, samples), at 16 kHz.

        Returns:
            Features of shape (batch, frames, bins).
        """
        levels = self._log10(waveform)[:, :-1]
        return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4


class ClapFilterbank(_SlaneyFilterbank):
    """CLAP's log-mel in dB: 21 ms every 10 ms, from 50 Hz to 14 kHz.

    Args:
        bins: The number of mel bins.
    """

    padding = -100.0

    def __init__(self, bins: int) -> None:
        super().__init__(bins, 48000, 1024, (50, 14000))

    def forward(self, waveform: Tensor) -> Tensor:
        """Compute the log-mel spectrogram.

        Args:
            waveform: Of shape (batch, samples), at 48 kHz.

        Returns:
            Features of shape (batch, frames, bins).
        """
        return 10 * self._log10(waveform)
