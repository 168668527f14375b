"""What asd adds to a Lightning checkpoint, and what can be read back from one."""

import pickle
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch

from asd.data.noise_channel import NoiseChannel
from asd.data.splits import Spans
from asd.detector.networks import StoredNetwork
from asd.detector.tensors import serialise
from asd.errors import AsdError
from asd.files import replacing
from asd.parts import Description, describe, rebuild
from asd.training.labels import Scope
from asd.training.mixup import Mixup

KEY = "asd"
"""The checkpoint's entry that holds all that asd adds."""
SNAPSHOTS = "snapshots"
_NETWORK_PREFIX = "network."


@dataclass
class Trained:
    """A finished fit."""

    networks: list[StoredNetwork]
    """The network, or the last epochs' snapshots of it."""
    scorer: Description
    scope: Scope
    channel: int
    noise_channel: NoiseChannel
    window: float | None
    trained_on: Spans | None
    """None if the fit had a DataLoader of the user's, whose clips are unknown."""


def load(path: Path) -> dict[str, Any]:
    """Read a checkpoint, without running any code in it.

    Args:
        path: The file.

    Returns:
        Its content.
    """
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=True))
    except (RuntimeError, TypeError, ValueError, EOFError, pickle.UnpicklingError):
        raise AsdError(f"{path}: not a checkpoint that `asd fit` wrote, or a damaged one") from None


def entry(checkpoint: dict[str, Any], name: object = "the checkpoint") -> dict[str, Any]:
    """Find asd's entry in a checkpoint.

    Args:
        checkpoint: Its content.
        name: What an error calls it.

    Returns:
        The entry.
    """
    if "network" not in checkpoint.get(KEY, {}):
        raise AsdError(f"{name}: not a checkpoint that `asd fit` wrote for a scoring task")
    return dict(checkpoint[KEY])


def read_checkpoint(path: Path, scratch: Path) -> Trained:
    """Take the networks out of a checkpoint.

    Args:
        path: The checkpoint.
        scratch: A folder for the network's weights. It is not used if the checkpoint has snapshots beside it.

    Returns:
        The networks, and what is known of their training.
    """
    checkpoint = load(path)
    ours, files = entry(checkpoint, path), snapshot_files(path, checkpoint)
    if not files:
        files = [scratch / "network.safetensors"]
        if not files[0].exists() or files[0].stat().st_mtime_ns < path.stat().st_mtime_ns:
            with replacing(files[0]) as temporary:
                temporary.write_bytes(serialise(_network_weights(checkpoint["state_dict"])))
    networks, audio = [StoredNetwork(ours["network"], file) for file in files], ours.get("audio", {})
    scope = Scope(**ours.get("scope", {}))
    channels = audio.get("channel", 0), audio.get("noise_channel")
    return Trained(networks, ours["scorer"], scope, *channels, audio.get("window"), ours.get("heard"))


def snapshot_files(path: Path, checkpoint: dict[str, Any]) -> list[Path]:
    """Find the snapshots that a checkpoint refers to.

    Args:
        path: The checkpoint's file.
        checkpoint: Its content.

    Returns:
        The snapshots' files, oldest first. There are none unless `last_epochs` was above 1.
    """
    files = [path.absolute().parent / SNAPSHOTS / Path(name).name for name in checkpoint[KEY].get(SNAPSHOTS, [])]
    if missing := [file for file in files if not file.is_file()]:
        raise AsdError(f"{missing[0]}: this snapshot is missing; keep the folder '{SNAPSHOTS}' beside the checkpoint")
    return files


def describe_task(task: Any, checkpoint: dict[str, Any]) -> None:
    """Describe a task as JSON values.

    These are not Lightning's hyperparameters, since with those `--ckpt_path` would override the command's flags.

    Args:
        task: A `NetworkTask`.
        checkpoint: Lightning's checkpoint, which is added to.
    """
    names = "last_epochs", "compact", "kernels", "schedule", "warmup", "parameter_groups"
    plain = {name: getattr(task, name) for name in names}
    stored = {
        "class": type(task).__name__,
        "arguments": plain | task.own_arguments() | {"lr": task.lr and float(task.lr)},
    }
    stored["mixup"] = task.mixup and asdict(task.mixup)
    with suppress(AsdError):  # an objective of the user's may have arguments that are not JSON values
        stored["objectives"] = [describe(objective) for objective in task.blueprint.objectives]
    for optimizer in task.trainer.optimizers[:1]:
        if getattr(torch.optim, name := type(optimizer).__name__, None) is type(optimizer):
            accepted = signature(type(optimizer)).parameters
            stored["optimizer"] = name, {key: value for key, value in optimizer.defaults.items() if key in accepted}
    checkpoint.setdefault(KEY, {}).update(network=describe(task.network), scorer=task.scorer, task=stored)


def task_arguments(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Undo `describe_task`. A checkpoint of format 1 describes only its network and scorer.

    Args:
        checkpoint: Its content.

    Returns:
        Arguments for the task's constructor.
    """
    ours = entry(checkpoint)
    network, stored = ours["network"]["init_args"], ours.get("task", {})
    arguments = {"last_epochs": max(len(ours.get(SNAPSHOTS, [])), 1), **stored.get("arguments", {})}
    arguments |= {name: rebuild(network[name]) for name in ("frontend", "backbone")}
    arguments["scorer"] = rebuild(ours["scorer"])
    arguments["objectives"] = [rebuild(objective) for objective in stored.get("objectives", [])]
    if stored.get("mixup"):
        arguments["mixup"] = Mixup(**stored["mixup"])
    if "optimizer" in stored:
        name, options = stored["optimizer"]
        if not isinstance(kind := getattr(torch.optim, name), type):
            raise AsdError(f"the checkpoint names '{name}', which is no optimiser")
        arguments["optimizer"] = partial(kind, **options)
    return arguments


def check_resumable(checkpoint: dict[str, Any], task: Any) -> None:
    """Refuse to resume from a checkpoint whose classes or network differ from this run's.

    Args:
        checkpoint: Its content.
        task: The `NetworkTask` of this run, with its network built.
    """
    stored, present = entry(checkpoint)["network"]["init_args"], describe(task.network)["init_args"]
    names = ["classes", "attributes", "frontend", "encoder"]
    ignored = {"channels"}  # it follows from the front end and the encoder
    for name in [*names, "backbone"]:
        if not _agrees(stored[name], present[name], ignored):
            raise AsdError(
                f"the checkpoint was trained with other {name}: it has {stored[name]}, this run has {present[name]}"
            )


def upgrade(checkpoint: dict[str, Any], task: Any) -> None:
    """Adapt a checkpoint that does not describe its objectives, as those of format 1 do not, to the task's.

    Args:
        checkpoint: Its content, which is changed in place.
        task: A `NetworkTask` that has taken the checkpoint's network.
    """
    if "objectives" in checkpoint[KEY].get("task", {}):
        return
    own, stored = task.state_dict(), checkpoint["state_dict"]
    kept = {name: value for name, value in stored.items() if name in own or name.startswith(_NETWORK_PREFIX)}
    checkpoint["state_dict"] = {
        name: value for name, value in own.items() if not name.startswith(_NETWORK_PREFIX)
    } | kept
    if "task" not in checkpoint[KEY]:  # format 1's optimiser has no state for the centres of AdaCos
        for name, parameter in task.objectives.named_parameters():
            parameter.requires_grad_(parameter.requires_grad and not name.endswith(".directions"))


def _network_weights(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(_NETWORK_PREFIX): v for name, v in state.items() if name.startswith(_NETWORK_PREFIX)}


def _agrees(stored: Any, present: Any, ignored: set[str]) -> bool:
    """Arguments that are newer than the checkpoint are not compared."""
    if not (isinstance(stored, dict) and isinstance(present, dict) and "class_path" in stored):
        return bool(stored == present)
    arguments = {name: value for name, value in stored["init_args"].items() if name not in ignored}
    return stored["class_path"] == present.get("class_path") and all(
        _agrees(value, present["init_args"].get(name), ignored) for name, value in arguments.items()
    )
