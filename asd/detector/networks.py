"""A detector's networks, which stay on disk until they are needed."""

import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from asd.audio import Wave
from asd.errors import AsdError
from asd.files import file_digest
from asd.nn import Extractor, Outputs
from asd.parts import Description, describe, rebuild


def serialise(tensors: dict[str, Tensor]) -> bytes:
    """Safetensors, whatever the tensors' device, memory format or sharing."""
    return save({name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()})


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a detector's file, which is named after the hash of its content."""
    if path.is_symlink() or not path.is_file():
        raise AsdError(f"{path}: the detector is damaged: this file is missing")
    if file_digest(path)[:32] != path.stem:
        raise AsdError(f"{path}: the detector is damaged: this file has changed since it was saved")
    try:
        return {name: tensor.clone() for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        raise AsdError(f"{path}: the detector is damaged: {error}") from None


def content_name(content: bytes | Path) -> str:
    digest = file_digest(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
    return f"{digest[:32]}.safetensors"


class StoredNetwork:
    """A description and weights. `weights` is a safetensors file, or None while only the module holds them."""

    def __init__(self, description: Description, weights: Path | None, verify: bool = False) -> None:
        self.description, self.weights, self.verify = description, weights, verify
        self._module: Extractor | None = None

    @classmethod
    def of(cls, module: Extractor) -> "StoredNetwork":
        network = cls(describe(module), None)
        network._module = _ready(module)
        return network

    @property
    def module(self) -> Extractor:
        if self._module is None:
            assert self.weights is not None
            tensors = read_tensors(self.weights) if self.verify else load_file(self.weights)
            try:
                with torch.random.fork_rng(devices=[]):
                    module = rebuild(self.description)
                module.load_state_dict(tensors)
            except (TypeError, RuntimeError) as error:
                cause = str(error).splitlines()[0]
                raise AsdError(f"{self.weights}: the weights do not fit the network's description: {cause}") from None
            self._module = _ready(module)
        return self._module

    def release(self) -> None:
        """Free the module, if it can be read again."""
        if self.weights is not None:
            self._module = None

    def restore(self) -> None:
        """Put the module back on its device, after an export has taken it to the CPU."""
        _ready(self.module)

    def detach(self) -> None:
        """Hold the weights in memory, so that their file may go."""
        self._module, self.weights = self.module, None

    @torch.no_grad()
    def hear(self, samples: Wave) -> Outputs:
        """The outputs for one window. Windows are never batched, so that none can affect another."""
        outputs = self.module(torch.tensor(samples, device=device())[None])
        return {name: value.cpu() for name, value in outputs.items()}


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _ready(module: Extractor) -> Extractor:
    return module.to(device()).to(memory_format=torch.channels_last).eval()
