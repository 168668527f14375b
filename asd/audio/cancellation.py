"""Removing from a near microphone what a far one also hears. It is written in torch, so that it exports to ONNX."""

import torch
from torch import Tensor
from torch.nn import functional

_HOP = 512  # half of a frame


def cancel(near: Tensor, far: Tensor) -> Tensor:
    """Subtract the far signal, filtered by the least-squares gain of each frequency bin over the whole window.

    With the short-time spectra C of `near` and F of `far`, that gain is sum(C conj F) / sum(|F|^2).

    Args:
        near: Waveforms of shape (batch, samples).
        far: The same moments, from the other microphone.

    Returns:
        What is left of `near`, in its shape and type.
    """
    length, window = near.shape[1], torch.hann_window(2 * _HOP).double()
    (c_real, c_imaginary), (f_real, f_imaginary) = _spectra(near, window), _spectra(far, window)
    power = (f_real.square() + f_imaginary.square()).sum(1, keepdim=True) + 1e-20
    h_real = (c_real * f_real + c_imaginary * f_imaginary).sum(1, keepdim=True) / power
    h_imaginary = (c_imaginary * f_real - c_real * f_imaginary).sum(1, keepdim=True) / power
    noise = torch.stack([h_real * f_real - h_imaginary * f_imaginary, h_real * f_imaginary + h_imaginary * f_real], 3)

    frames = torch.fft.irfft(torch.view_as_complex(noise), 2 * _HOP) * window
    overlapped = (frames[:, :-1, _HOP:] + frames[:, 1:, :_HOP]) / (window[_HOP:].square() + window[:_HOP].square())
    return (near.double() - overlapped.flatten(1).narrow(1, 0, length)).to(near.dtype)


def _spectra(waveforms: Tensor, window: Tensor) -> tuple[Tensor, ...]:
    """Give the real and imaginary parts of half-overlapping frames, so that two frames cover every sample."""
    length = waveforms.shape[1]
    hops = (length + _HOP - 1) // _HOP + 2
    halves = functional.pad(waveforms, (_HOP, (hops - 1) * _HOP - length)).double().unflatten(1, (hops, _HOP))
    return torch.view_as_real(torch.fft.rfft(torch.cat([halves[:, :-1], halves[:, 1:]], 2) * window)).unbind(3)
