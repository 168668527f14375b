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

import torch

import asd
from asd.audio import AudioSettings, FeatureSettings
from asd.data import Unit
from asd.detector.fusion import describe_tree, rebuild_tree, rooted
from asd.detector.networks import StoredNetwork
from asd.detector.scale import Scale
from asd.detector.section import SectionDetector, TrainingRecord
from asd.detector.tensors import content_name, read_tensors, serialise
from asd.detector.threshold import Threshold
from asd.errors import AsdError
from asd.files import INNER_LOCK, exclusive, file_digest, replacing, share, write_json
from asd.parts import check_portable, describe

FORMAT = 2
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


def save(folder: Path, sections: Iterable[SectionDetector], recipe: dict[str, Any]) -> None:
    with exclusive(folder):
        check_target(folder)
        writer = _Writer(folder / _TENSORS)
        earlier = set(writer.folder.glob("*"))
        try:
            units = [writer.section(section) for section in sections]
            header = {"asd_format": FORMAT, "asd_version": asd.__version__, "checksum": _checksum(units)}
            write_json(folder / INDEX, header | {"recipe": recipe, "units": units})
        except OSError:  # on a full disk, give back what was taken
            for path in {writer.folder / name for name in writer.names} - earlier:
                path.unlink()
            raise
        for path in [*(folder / _TENSORS).iterdir(), *folder.glob(".*.partial")]:
            if _OUR_FILE.fullmatch(path.name) and path.name not in writer.names:
                path.unlink()


def load(folder: Path, device: torch.device) -> tuple[list[SectionDetector], dict[str, Any]]:
    if not (folder / INDEX).is_file():
        raise AsdError(f"{folder}: not a detector: it has no {INDEX}")
    try:
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        if index["asd_format"] > FORMAT:
            raise AsdError(
                f"{folder}: written in format {index['asd_format']}, and this asd reads {FORMAT}; upgrade asd"
            )
        reader = _Reader(folder.absolute() / _TENSORS)
        sections, found = [reader.section(unit, device) for unit in index["units"]], _checksum(index["units"])
        if not sections or index.get("checksum", found) != found:
            raise AsdError(f"{folder / INDEX}: the detector is damaged: this file has changed since it was saved")
        return sections, index["recipe"]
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

    def section(self, section: SectionDetector) -> dict[str, Any]:
        tree, collected = describe_tree(section.tree), section.calibration_set
        for leaf in section.tree.leaves():
            check_portable(describe(leaf.scorer))
        return {
            **section.unit._asdict(),
            "audio": asdict(section.audio),
            "false_alarm_rate": section.false_alarm_rate,
            "scale": asdict(section.scale),
            "threshold": asdict(section.threshold),
            "in_sample": section.in_sample,
            "networks": {name: self._network(network) for name, network in section.networks.items()},
            "tree": tree,
            "state": self._add(serialise(section.tree.state_dict())),
            "evidence": self._add(collected if isinstance(collected, Path) else serialise(collected.tensors())),
            "recordings": [asdict(record) for record in section.records],
        }

    def _network(self, network: StoredNetwork) -> dict[str, Any]:
        if network not in self._networks:
            check_portable(network.description)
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

    def section(self, stored: dict[str, Any], device: torch.device) -> SectionDetector:
        tree = rooted(rebuild_tree(stored["tree"]))
        tree.load_state_dict(read_tensors(self._path(stored["state"])))
        section = SectionDetector(
            Unit(stored["machine"], stored["section"]),
            (FeatureSettings if "bins" in stored["audio"] else AudioSettings)(**stored["audio"]),
            {leaf.network: self._network(stored["networks"][leaf.network]) for leaf in tree.leaves()},
            tree,
            [TrainingRecord(**record) for record in stored["recordings"]],
            self._path(stored["evidence"]),
            stored["in_sample"],
            stored["false_alarm_rate"],
            device,
        )
        section.scale, section.threshold = Scale(**stored["scale"]), Threshold(**stored["threshold"])
        return section

    def _network(self, stored: dict[str, Any]) -> StoredNetwork:
        description = {key: stored[key] for key in ("class_path", "init_args")}
        check_portable(description)
        network = StoredNetwork(description, self._path(stored["weights"]), verify=True)
        return self._networks.setdefault(json.dumps(stored, sort_keys=True), network)

    def _path(self, name: str) -> Path:
        """Only plain files inside the detector are ever read."""
        path = self.folder / name
        if not _TENSOR_FILE.fullmatch(name) or self.folder.is_symlink() or path.is_symlink() or not path.is_file():
            raise AsdError(f"{path}: the detector is damaged: this is not one of its files")
        return path
