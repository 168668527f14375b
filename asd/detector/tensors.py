"""A detector's safetensors files, which are named after their content."""

import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from asd.errors import AsdError
from asd.files import file_digest


def serialise(tensors: dict[str, Tensor]) -> bytes:
    """Turn tensors into safetensors, whatever their device, memory format or sharing.

    Args:
        tensors: The tensors by name.

    Returns:
        The content of the file.
    """
    return save({name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()})


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a detector's file, and check it against the hash in its name.

    Args:
        path: The file.

    Returns:
        The tensors by name.
    """
    if path.is_symlink() or not path.is_file():
        raise AsdError(f"{path}: the detector is damaged: this file is missing")
    if file_digest(path)[:32] != path.stem:
        raise AsdError(f"{path}: the detector is damaged: this file has changed since it was saved")
    try:
        return {name: tensor.clone() for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        raise AsdError(f"{path}: the detector is damaged: {error}") from None


def content_name(content: bytes | Path, suffix: str = ".safetensors") -> str:
    """Name a file after its content.

    Args:
        content: The bytes, or a file that holds them.
        suffix: The end of the name.

    Returns:
        The first 32 hex digits of their SHA-256, with the suffix.
    """
    digest = file_digest(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
    return f"{digest[:32]}{suffix}"
