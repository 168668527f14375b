"""What asd adds to a Lightning checkpoint, and the networks that can be read back from one."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from asd.detector.networks import StoredNetwork, serialise
from asd.errors import AsdError
from asd.files import replacing
from asd.parts import Description
from asd.recordings import Window
from asd.training.examples import Scope

KEY = "asd"
SNAPSHOTS = "snapshots"
NETWORK_PREFIX = "network."


@dataclass
class Trained:
    """A finished fit."""

    networks: list[StoredNetwork]
    """One, or the last epochs' snapshots."""
    scorer: Description
    scope: Scope
    audio: dict[str, Any]
    """The fit's `channel` and `window`."""
    heard: dict[str, list[tuple[float, float]]]
    """The seconds that were trained on, by the hash of their recording."""

    @property
    def classes(self) -> list[str]:
        return self.networks[0].description["init_args"]["classes"] or []

    def unheard(self, windows: Sequence[Window]) -> list[Window]:
        """The windows that the network has heard nothing of: not they, a copy, or their neighbours in time."""
        heard = {
            window.group
            for window in windows
            for digest in window.digests
            for start, end in self.heard.get(digest, ())
            if start < window.start + window.seconds and window.start < end
        }
        apart = [window for window in windows if not heard & {window.group - 1, window.group, window.group + 1}]
        return apart if len(apart) >= 2 else [window for window in windows if window.group not in heard]


def heard_spans(windows: Sequence[Window]) -> dict[str, list[tuple[float, float]]]:
    spans: dict[str, list[tuple[float, float]]] = {}
    for window in windows:
        for digest in window.digests:
            spans.setdefault(digest, []).append((window.start, window.start + window.seconds))
    return spans


def load(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=True))
    except (RuntimeError, TypeError, ValueError, EOFError, pickle.UnpicklingError):
        raise AsdError(f"{path}: not a checkpoint that `asd fit` wrote, or a damaged one") from None


def read_checkpoint(path: Path, scratch: Path) -> Trained:
    """The network's weights are taken out into `scratch`, unless the checkpoint has snapshots beside it."""
    checkpoint = load(path)
    if (ours := checkpoint.get(KEY)) is None:
        raise AsdError(f"{path}: not a checkpoint that `asd fit` wrote for a scoring task")
    files = snapshot_files(path, ours.get(SNAPSHOTS, []))
    if not files:
        files = [scratch / "network.safetensors"]
        state = checkpoint["state_dict"].items()
        weights = {name.removeprefix(NETWORK_PREFIX): value for name, value in state if name.startswith(NETWORK_PREFIX)}
        if not files[0].exists() or files[0].stat().st_mtime_ns < path.stat().st_mtime_ns:
            with replacing(files[0]) as temporary:
                temporary.write_bytes(serialise(weights))
    networks = [StoredNetwork(ours["network"], file) for file in files]
    return Trained(networks, ours["scorer"], Scope(**ours["scope"]), ours["audio"], ours["heard"])


def snapshot_files(checkpoint: Path, names: Sequence[str]) -> list[Path]:
    files = [checkpoint.absolute().parent / SNAPSHOTS / Path(name).name for name in names]
    if missing := [file for file in files if not file.is_file()]:
        raise AsdError(f"{missing[0]}: this snapshot is missing; keep the folder '{SNAPSHOTS}' beside the checkpoint")
    return files
