"""A frozen encoder's clip vectors, computed once for all epochs, and for all members that have the same encoder.

The cache's key is a hash of the weights and of the waveform, so a change in either gives a new vector.
"""

import hashlib
from collections.abc import Hashable

import torch
from torch import Tensor

from asd.nn.encoders import Encoder

_MOST = 1 << 15  # about 100 MB of a base model's vectors
_vectors: dict[Hashable, bytes] = {}


@torch.no_grad()
def clip_vectors(encoder: Encoder, waveforms: Tensor) -> Tensor:
    """Give each clip's mean token. On a GPU nothing is cached, since hashing would copy every sample to the CPU.

    Args:
        encoder: A frozen encoder.
        waveforms: A batch at the encoder's rate.

    Returns:
        Vectors of shape (batch, size).
    """
    if not waveforms.is_cpu or torch.compiler.is_compiling():
        return encoder.grid(waveforms).mean(1)
    setting, rows = (encoder.digest, torch.is_autocast_enabled("cpu")), []
    for waveform in waveforms:
        key = setting, hashlib.sha256(waveform.contiguous().numpy().data).digest()
        _vectors[key] = row = _vectors.pop(key, b"") or encoder.grid(waveform[None]).mean(1).float().numpy().tobytes()
        if len(_vectors) > _MOST:
            _vectors.pop(next(iter(_vectors)), None)
        rows.append(row)
    return torch.frombuffer(bytearray().join(rows), dtype=torch.float32).view(len(rows), -1)
