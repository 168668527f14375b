"""Frames and power spectra in a form that ONNX Runtime runs quickly. Only an exported graph computes them this way.

Its `DFT` is too coarse in float32 and very slow in float64, and `unfold` becomes a gather of single samples. Together
they would take four fifths of the default's time. The products below round about as much as torch's FFT does.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def sliced_frames(signal: Tensor, length: int, hop: int) -> Tensor:
    """Do as `signal.unfold(-1, length, hop)`, by joining shifted rows of one hop each.

    Args:
        signal: Of shape (..., samples), at least one frame long.
        length: The samples in a frame.
        hop: Samples from one frame to the next.

    Returns:
        Frames of shape (..., frames, length).
    """
    pieces = -(-length // hop)
    if missing := pieces * hop - length:
        signal = functional.pad(signal, (0, missing))
    count = signal.shape[-1] // hop
    rows = signal.narrow(-1, 0, count * hop).reshape(*signal.shape[:-1], count, hop)
    if pieces == 1:
        return rows[..., :length] if missing else rows
    # Without the reshape, ONNX Runtime moves the transposition behind the joining, where there is more to transpose.
    columns = rows.transpose(-1, -2).reshape(*signal.shape[:-1], hop, count)
    frames = torch.cat([columns.narrow(-1, piece, count - pieces + 1) for piece in range(pieces)], -2)
    return (frames[..., :length, :] if missing else frames).transpose(-1, -2)


def power_by_products(frames: Tensor, window: Tensor) -> Tensor:
    """Compute the squared magnitude of each frame's real FFT, as the two matrix products of one Cooley-Tukey step.

    Args:
        frames: Of shape (..., frames, n_fft).
        window: The analysis window, of length n_fft.

    Returns:
        Power of shape (..., frames, n_fft // 2 + 1).
    """
    first, second, order = _factors(len(window))
    batch, count = frames.shape[:-2], frames.shape[-2]
    columns = frames.transpose(-1, -2) * window[:, None]  # this undoes the last step of `sliced_frames`, at no cost
    coarse = window.new_tensor(first) @ columns.reshape(*batch, first.shape[1], -1)
    parts = window.new_tensor(second) @ coarse.reshape(*batch, *second.shape[:2], count)
    power = (parts * parts).reshape(*batch, len(second), 2, -1).sum(-2).reshape(*batch, second[..., 0].size // 2, count)
    return power.index_select(-2, torch.tensor(order, device=power.device)).transpose(-1, -2)


def _factors(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split a transform into `inner` ones of length `outer`, and for each of their bins one of length `inner`.

    The samples are real, so only half of the first bins are computed. Real and imaginary parts are rows of their own.
    """
    inner = max(factor for factor in range(1, math.isqrt(size // 2) + 1) if size % factor == 0)
    outer = size // inner
    coarse = np.arange(outer // 2 + 1)
    bins = coarse[:, None] + outer * np.arange(inner)
    first = np.exp(-2j * np.pi * (coarse[:, None] * np.arange(outer) % outer) / outer)
    second = np.exp(-2j * np.pi * (bins[..., None] * np.arange(inner) % size) / size)
    second = np.concatenate([second, 1j * second], 2)  # for the real and the imaginary part of its input
    _, order = np.unique(np.minimum(bins, size - bins), return_index=True)  # a bin and its mirror have equal power
    return (
        np.stack([first.real, first.imag], 1).reshape(-1, outer),
        np.concatenate([second.real, second.imag], 1),
        order,
    )
