"""A detector's networks, which stay on disk until they are needed."""

import re
import threading
from pathlib import Path

import torch
from safetensors.torch import load_file

from asd.detector.tensors import read_tensors, serialise
from asd.errors import AsdError
from asd.nn import Encoder, Extractor
from asd.parts import Description, describe, rebuild
from asd.registry import public_name

_OF_ENCODER = re.compile(r"(^|\.)encoder\.model\.")
_LOADING = threading.RLock()  # one for all networks, since building one borrows the process's random generator


class StoredNetwork:
    """A network's description, and its weights in a file or in memory.

    Args:
        description: What `asd.parts.rebuild` takes.
        weights: A safetensors file, or None while only the module holds the weights.
        verify: Check the file against the hash in its name.
        encoder_weights: A second file with a pre-trained encoder's weights, which other networks may share.
    """

    def __init__(
        self, description: Description, weights: Path | None, verify: bool = False, encoder_weights: Path | None = None
    ) -> None:
        self.description, self.weights, self.verify = description, weights, verify
        self.encoder_weights = encoder_weights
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
        with _LOADING:
            if self._module is None:
                self._module, self._device = self._read(), None
            return self._module

    def _read(self) -> Extractor:
        assert self.weights is not None
        tensors = read_tensors(self.weights) if self.verify else load_file(self.weights)
        tensors |= read_tensors(self.encoder_weights) if self.encoder_weights else {}
        try:
            with torch.random.fork_rng(devices=[]):
                module = rebuild(self.description)
            module.load_state_dict(tensors)
        except (TypeError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise AsdError(f"{self.weights}: the weights do not fit the network's description: {cause}") from None
        return module

    def on(self, device: torch.device) -> Extractor:
        """Make the network ready to run.

        Args:
            device: Where it is to run.

        Returns:
            The network, on that device and in evaluation mode.
        """
        with _LOADING:
            module = self.module
            if self._device != device:
                module.to(device).to(memory_format=torch.channels_last).eval()
                self._device = device
        return module

    def release(self) -> None:
        """Free the network's memory, if it can be read again."""
        with _LOADING:
            if self.weights is not None:
                self._module = None

    def detach(self) -> None:
        """Hold the weights in memory, so that their file may be deleted."""
        self._module, self.weights, self.encoder_weights = self.module, None, None

    def contents(self) -> dict[str, bytes | Path]:
        """Give what a detector stores. An encoder's weights are kept apart, so that equal ones are stored once.

        A network that was read from a detector keeps its files, since it goes on reading them after it is saved there.

        Returns:
            The bytes or the file of the `weights`, and of the `encoder` if the network holds one.
        """
        if self.weights and self.encoder_weights:
            return {"weights": self.weights, "encoder": self.encoder_weights}
        if self.weights and (self.verify or public_name(Encoder) not in str(self.description["init_args"])):
            return {"weights": self.weights}
        state = self.module.state_dict()
        encoder = {key: state.pop(key) for key in list(state) if _OF_ENCODER.search(key) and ".lora_" not in key}
        parts = {"weights": state, "encoder": encoder} if encoder else {"weights": state}
        return {name: serialise(tensors) for name, tensors in parts.items()}
