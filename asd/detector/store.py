"""A detector's folder: `detector.json`, and safetensors files that are named after their content.

Saving adds the new files, replaces `detector.json` in one step and only then deletes the old files.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import asd
from asd.clips import Unit
from asd.detector.fusion import describe_tree, rebuild_tree
from asd.detector.networks import StoredNetwork, content_name, read_tensors, serialise
from asd.detector.profile import Known, Profile
from asd.detector.scale import Scale
from asd.detector.threshold import Threshold
from asd.errors import AsdError
from asd.files import INNER_LOCK, exclusive, file_digest, replacing, share, write_json
from asd.parts import check_registered
from asd.recordings import Hearing

FORMAT = 1
INDEX = "detector.json"
_TENSORS = "tensors"
_TENSOR_FILE = re.compile(r"[0-9a-f]{32}\.safetensors")
_OUR_FILE = re.compile(r"\.?([0-9a-f]{32}\.safetensors|detector\.json)(\.[0-9a-f]{8}\.partial)?")


def check_target(folder: Path) -> None:
    """Refuse to write over anything but a detector, an empty folder or what an interrupted save left."""
    if not folder.exists():
        return
    if folder.is_dir():
        if (folder / INDEX).is_file():
            try:
                if "asd_format" in json.loads((folder / INDEX).read_text(encoding="utf-8")):
                    return
            except (ValueError, TypeError):
                if (folder / _TENSORS).is_dir():  # damaged, but ours
                    return
        elif all(_OUR_FILE.fullmatch(path.name) or path.name in (_TENSORS, INNER_LOCK) for path in folder.rglob("*")):
            return
    raise AsdError(f"{folder}: it exists and is not a detector, so it is left alone; choose another folder")


def save(folder: Path, profiles: Iterable[Profile], recipe: dict[str, Any]) -> None:
    with exclusive(folder):
        check_target(folder)
        writer = _Writer(folder / _TENSORS)
        earlier = set(writer.folder.glob("*"))
        try:
            units = [writer.profile(profile) for profile in profiles]
            header = {"asd_format": FORMAT, "asd_version": asd.__version__, "checksum": _checksum(units)}
            write_json(folder / INDEX, header | {"recipe": recipe, "units": units})
        except OSError:  # on a full disk, give back what was taken
            for path in {writer.folder / name for name in writer.names} - earlier:
                path.unlink()
            raise
        for path in [*(folder / _TENSORS).iterdir(), *folder.glob(".*.partial")]:
            if _OUR_FILE.fullmatch(path.name) and path.name not in writer.names:
                path.unlink()


def load(folder: Path) -> tuple[list[Profile], dict[str, Any]]:
    if not (folder / INDEX).is_file():
        raise AsdError(f"{folder}: not a detector: it has no {INDEX}")
    try:
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        if index["asd_format"] > FORMAT:
            raise AsdError(
                f"{folder}: written in format {index['asd_format']}, and this asd reads {FORMAT}; upgrade asd"
            )
        reader = _Reader(folder.absolute() / _TENSORS)
        profiles, found = [reader.profile(unit) for unit in index["units"]], _checksum(index["units"])
        if not profiles or index.get("checksum", found) != found:
            raise AsdError(f"{folder / INDEX}: the detector is damaged: this file has changed since it was saved")
        return profiles, index["recipe"]
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise AsdError(f"{folder / INDEX}: the detector is damaged ({type(error).__name__}: {error})") from None


def _checksum(units: list[dict[str, Any]]) -> str:
    """Of the content, not of its layout. It refuses NaN."""
    as_read = json.loads(json.dumps(units, allow_nan=False))  # all keys are then text, and sort alike
    return hashlib.sha256(json.dumps(as_read, sort_keys=True).encode()).hexdigest()[:32]


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: set[str] = set()
        self._networks: dict[StoredNetwork, dict[str, Any]] = {}

    def profile(self, profile: Profile) -> dict[str, Any]:
        tree, evidence = describe_tree(profile.tree), profile.evidence
        rebuild_tree(tree)  # a scorer that could not be loaded again is refused now
        return {
            **profile.unit._asdict(),
            "audio": asdict(profile.hearing),
            "false_alarm_rate": profile.false_alarm_rate,
            "scale": asdict(profile.scale),
            "threshold": asdict(profile.threshold),
            "in_sample": profile.in_sample,
            "networks": {name: self._network(network) for name, network in profile.networks.items()},
            "tree": tree,
            "state": self._add(serialise(profile.tree.state_dict())),
            "evidence": self._add(evidence if isinstance(evidence, Path) else serialise(evidence.tensors())),
            "recordings": [asdict(known) for known in profile.known],
        }

    def _network(self, network: StoredNetwork) -> dict[str, Any]:
        if network not in self._networks:
            check_registered(network.description)
            weights = self._add(network.weights or serialise(network.module.state_dict()))
            self._networks[network] = {**network.description, "weights": weights}
        return self._networks[network]

    def _add(self, content: bytes | Path) -> str:
        name = content_name(content)
        target = self.folder / name
        if not (target.is_file() and name.startswith(file_digest(target)[:32])):
            if isinstance(content, Path):
                share(content, target)
            else:
                with replacing(target) as temporary:
                    temporary.write_bytes(content)
        self.names.add(name)
        return name


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._networks: dict[str, StoredNetwork] = {}

    def profile(self, stored: dict[str, Any]) -> Profile:
        tree = rebuild_tree(stored["tree"])
        tree.load_state_dict(read_tensors(self._path(stored["state"])))
        profile = Profile(
            Unit(stored["machine"], stored["section"]),
            Hearing(**stored["audio"]),
            {leaf.network: self._network(stored["networks"][leaf.network]) for leaf in tree.leaves()},
            tree,
            [Known(**known) for known in stored["recordings"]],
            self._path(stored["evidence"]),
            stored["in_sample"],
            stored["false_alarm_rate"],
        )
        profile.scale, profile.threshold = Scale(**stored["scale"]), Threshold(**stored["threshold"])
        return profile

    def _network(self, stored: dict[str, Any]) -> StoredNetwork:
        description = {key: stored[key] for key in ("class_path", "init_args")}
        check_registered(description)
        network = StoredNetwork(description, self._path(stored["weights"]), verify=True)
        return self._networks.setdefault(json.dumps(stored, sort_keys=True), network)

    def _path(self, name: str) -> Path:
        """Only plain files inside the detector are ever read."""
        path = self.folder / name
        if not _TENSOR_FILE.fullmatch(name) or self.folder.is_symlink() or path.is_symlink() or not path.is_file():
            raise AsdError(f"{path}: the detector is damaged: this is not one of its files")
        return path
