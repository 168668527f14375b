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
        What is left of `near`, in its shape and type. It is digital silence wherever `far` is, so that a dead far
            microphone is reported as one, and its uncancelled noise not as a fault.
    """
    length, window = near.shape[1], torch.hann_window(2 * _HOP).double()
    far_hops = _hops(far)
    (c_real, c_imaginary), (f_real, f_imaginary) = _spectra(_hops(near), window), _spectra(far_hops, window)
    power = (f_real.square() + f_imaginary.square()).sum(1, keepdim=True) + 1e-20
    h_real = (c_real * f_real + c_imaginary * f_imaginary).sum(1, keepdim=True) / power
    h_imaginary = (c_imaginary * f_real - c_real * f_imaginary).sum(1, keepdim=True) / power
    noise = torch.stack([h_real * f_real - h_imaginary * f_imaginary, h_real * f_imaginary + h_imaginary * f_real], 3)

    frames = torch.fft.irfft(torch.view_as_complex(noise), 2 * _HOP) * window
    overlapped = (frames[:, :-1, _HOP:] + frames[:, 1:, :_HOP]) / (window[_HOP:].square() + window[:_HOP].square())
    alive = (far_hops.amax(2, keepdim=True) > far_hops.amin(2, keepdim=True))[:, 1:-1].to(near.dtype)
    noise, alive = (own.flatten(1).narrow(1, 0, length) for own in (overlapped, alive.expand(-1, -1, _HOP)))
    return (near.double() - noise).to(near.dtype) * alive


def _hops(waveforms: Tensor) -> Tensor:
    """Pad with zeros so that two frames cover every sample, and cut into the shape (batch, hops, samples)."""
    length = waveforms.shape[1]
    hops = (length + _HOP - 1) // _HOP + 2
    return functional.pad(waveforms, (_HOP, (hops - 1) * _HOP - length)).unflatten(1, (hops, _HOP))


def _spectra(hops: Tensor, window: Tensor) -> tuple[Tensor, ...]:
    """Give the real and imaginary parts of half-overlapping frames."""
    return torch.view_as_real(torch.fft.rfft(torch.cat([hops[:, :-1], hops[:, 1:]], 2).double() * window)).unbind(3)
