"""A detector's networks, which stay on disk until they are needed."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from asd.detector.tensors import read_tensors
from asd.errors import AsdError
from asd.nn import Extractor
from asd.parts import Description, describe, rebuild


class StoredNetwork:
    """A network's description, and its weights in a file or in memory.

    Args:
        description: What `asd.parts.rebuild` takes.
        weights: A safetensors file, or None while only the module holds the weights.
        verify: Check the file against the hash in its name.
    """

    def __init__(self, description: Description, weights: Path | None, verify: bool = False) -> None:
        self.description, self.weights, self.verify = description, weights, verify
        self._module: Extractor | None = None
        self._device: torch.device | None = None

    @classmethod
    def of(cls, module: Extractor, device: torch.device | None = None) -> "StoredNetwork":
        """Wrap a network that is in memory.

        Args:
            module: The network. It is not copied.
            device: Where it already is, in evaluation mode. Without this, it is moved and switched when it first runs.

        Returns:
            The wrapper.
        """
        network = cls(describe(module), None)
        network._module, network._device = module, device
        return network

    @property
    def module(self) -> Extractor:
        """The network, which is read from its file on first use."""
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
            self._module, self._device = module, None
        return self._module

    def on(self, device: torch.device) -> Extractor:
        """Make the network ready to run.

        Args:
            device: Where it is to run.

        Returns:
            The network, on that device and in evaluation mode.
        """
        module = self.module
        if self._device != device:
            module.to(device).to(memory_format=torch.channels_last).eval()
            self._device = device
        return module

    def release(self) -> None:
        """Free the network's memory, if it can be read again."""
        if self.weights is not None:
            self._module = None

    def detach(self) -> None:
        """Hold the weights in memory, so that their file may be deleted."""
        self._module, self.weights = self.module, None
