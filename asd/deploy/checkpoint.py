"""A fit's bare network, without scorer or threshold, as ONNX or as safetensors with its config."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asd.audio import MIN_SECONDS
from asd.detector.inference import extract
from asd.detector.networks import StoredNetwork
from asd.detector.tensors import serialise
from asd.errors import AsdError
from asd.exporting import as_reference
from asd.files import replacing, write_json
from asd.nn import Network, Precomputed

_TOLERANCE = 1e-3  # of an output's largest value
_SECONDS = 4


class _Outputs(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, window: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(window)
        return tuple(outputs[name][0] for name in self.names)


def export_safetensors(network: StoredNetwork, out: Path) -> Path:
    """Write a network's weights, and beside them the JSON config that `asd.parts.rebuild` takes.

    Args:
        network: The network.
        out: The safetensors file.

    Returns:
        The config's path.
    """
    with replacing(out) as temporary:
        temporary.write_bytes(serialise(network.module.state_dict()))
    write_json(out.with_suffix(".json"), network.description)
    return out.with_suffix(".json")


def export_onnx(network: StoredNetwork, out: Path) -> None:
    """Write a network as ONNX, if it agrees with the torch network on test signals.

    The input is `waveform`, or `features` for a network of precomputed features. The outputs are `embedding`, and
    `logits` and `error` where the network has them.

    Args:
        network: A fit's network.
        out: The ONNX file.
    """
    from asd.deploy import graphs
    from asd.deploy.checking import probe_signals, whole_model, write_checked
    from asd.deploy.model_file import WINDOW
    from asd.deploy.tracing import trace

    module, rate = network.module, network.module.sample_rate
    assert isinstance(module, Network)
    shortest, usual, frontend = round(MIN_SECONDS * rate), _SECONDS * rate, module.frontend
    size = (frontend.bins, frontend.frames) if isinstance(frontend, Precomputed) else None
    noise = [("noise", np.random.default_rng(0).standard_normal(size, np.float32))] if size else []
    with as_reference():
        probes = [
            (name, samples, extract({"": network}, torch.from_numpy(samples)[None], torch.device("cpu"))[""])
            for name, samples in noise or probe_signals(rate, usual, shortest)
        ]
    shapes = {name: probes[0][2][name].shape[1:] for name in ("embedding", "logits", "error") if name in probes[0][2]}
    outputs = ", ".join(f"float[{', '.join(['batch', *map(str, shape)])}] {name}" for name, shape in shapes.items())
    wrapped, after = _Outputs(module, list(shapes)), "\n".join(f"{name} = Identity(all_{name})" for name in shapes)
    if size:
        inner = trace(wrapped, {"window": torch.zeros(1, *size)}, None, list(shapes), WINDOW.prefix)
        model = graphs.over_arrays(inner, size, outputs, after)
    else:
        model = graphs.over_windows(graphs.trace_window(wrapped, list(shapes), shortest, usual), None, outputs, after)

    def check(path: Path) -> float:
        session, worst = whole_model(path), 0.0
        for probe, samples, expected in probes:
            for name, value in zip(
                shapes, session.run(None, {session.get_inputs()[0].name: samples[None]}), strict=True
            ):
                off = float(
                    np.abs(value - expected[name].numpy()).max() / torch.clamp(expected[name].abs().max(), min=1)
                )
                if not off <= _TOLERANCE:
                    raise AsdError(f"{out}: not written: on {probe} its {name} is off by {off:.2g} of its size")
                worst = max(worst, off)
        return worst

    write_checked(
        model, out, {"sample_rate": rate, "classes": json.dumps(network.description["init_args"]["classes"])}, check
    )
