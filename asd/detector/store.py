"""A detector's folder: `detector.json`, and safetensors files that are named after their content.

Saving adds the new files, replaces `detector.json` in one step and only then deletes the old files.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

import asd
from asd.audio import AudioSettings, FeatureSettings
from asd.data import Unit
from asd.detector import history
from asd.detector.commissioning import Commissioning, LeftOut
from asd.detector.decision import Decision
from asd.detector.fusion import describe_tree, rebuild_tree, rooted
from asd.detector.networks import StoredNetwork
from asd.detector.scale import Scale
from asd.detector.section import SectionDetector, TrainingRecord, WindowRecord
from asd.detector.sources import read_sources, write_sources
from asd.detector.tensors import content_name, read_tensors, serialise
from asd.detector.threshold import Threshold
from asd.detector.verification import check_reloaded
from asd.errors import AsdError, attempt
from asd.files import INNER_LOCK, exclusive, file_digest, replacing, share, write_json
from asd.parts import check_portable, describe

FORMAT = 2
INDEX = "detector.json"
_TENSORS = "tensors"
_TENSOR_FILE = re.compile(r"[0-9a-f]{32}\.safetensors")
_EARLIER_INDEX = re.compile(r"[0-9a-f]{32}\.json")
_OUR_FILE = re.compile(
    r"\.?([0-9a-f]{32}\.(safetensors|json)|detector\.json|sources\.json(?=\.))(\.[0-9a-f]{8}\.partial)?"
)


def check_target(folder: Path) -> None:
    """Refuse to write over anything but a detector, an empty folder or what an interrupted save left.

    Args:
        folder: Where a detector is to be saved. It need not exist.
    """
    if not folder.exists():
        return
    if folder.is_dir():
        if (folder / INDEX).is_file():
            try:
                if "asd_format" in json.loads((folder / INDEX).read_text(encoding="utf-8")):
                    return
            except (ValueError, TypeError):
                if (folder / _TENSORS).is_dir():  # a detector with a damaged index
                    return
        elif all(_OUR_FILE.fullmatch(path.name) or path.name in (_TENSORS, INNER_LOCK) for path in folder.rglob("*")):
            return
    raise AsdError(f"{folder}: it exists and is not a detector, so it is left alone; choose another folder")


def save(
    folder: Path, sections: Collection[SectionDetector], recipe: dict[str, Any], change: str | None = None
) -> None:
    """Write a detector, and check that it scores alike when read back. If this fails, what was there still loads.

    Args:
        folder: A new or empty folder, or an earlier detector.
        sections: The detector of each machine and section.
        recipe: The settings, for people to read.
        change: What an update did, for the history.
    """
    with exclusive(folder):
        check_target(folder)
        writer, earlier = _Writer(folder / _TENSORS), attempt(_read_index, folder)
        present = set(writer.folder.glob("*"))
        try:
            units = [writer.section(section) for section in sections]
            for section, stored in zip(sections, units, strict=True):
                check_reloaded(section, _Reader(writer.folder).section(json.loads(json.dumps(stored)), section.device))
            index = {"asd_format": FORMAT, "asd_version": asd.__version__, "checksum": _checksum(units)}
            entries = [] if isinstance(earlier, AsdError) else history.history_of(earlier)
            changed = not isinstance(earlier, AsdError) and earlier.get("checksum") != index["checksum"]
            if changed and isinstance(earlier, dict) and (text := history.needs_entry(earlier, units, change)):
                content = json.dumps({key: value for key, value in earlier.items() if key != "history"}).encode()
                entries = history.extended(earlier, text, writer.add(content, ".json"))
            _commit(folder, index | {"recipe": recipe, "units": units}, entries)
        except (OSError, AsdError):  # such as a full disk; the files that were just written are deleted
            for path in {writer.folder / name for name in writer.names} - present:
                path.unlink()
            raise
        attempt(write_sources, folder, [section.sources for section in sections])  # the detector is whole without it
        _remove_unused(folder)


def load(folder: Path, device: torch.device) -> tuple[list[SectionDetector], dict[str, Any]]:
    """Read a detector. The networks' weights stay on disk until they are needed.

    Args:
        folder: What `save` wrote, in this format or an earlier one.
        device: Where the networks are to run.

    Returns:
        The sections, and the recipe's settings.
    """
    return _sections(folder, index := _read_index(folder), device), index.get("recipe", {})


def changes(folder: Path) -> list[history.Change]:
    """Read a detector's history.

    Args:
        folder: The detector.

    Returns:
        Its changes, oldest first.
    """
    return history.history_of(_read_index(folder))


def undo(folder: Path) -> str:
    """Bring back the detector as it was before its last change.

    Args:
        folder: The detector.

    Returns:
        The change that was taken back.
    """
    with exclusive(folder):
        older = changes(folder)
        if not older or (last := older.pop()).before is None:
            raise AsdError(f"{folder}: there is no change that can be taken back")
        path = folder / _TENSORS / last.before
        if not _EARLIER_INDEX.fullmatch(last.before) or path.is_symlink() or content_name(path, ".json") != last.before:
            raise AsdError(f"{path}: the detector is damaged: this file has changed since it was saved")
        earlier = json.loads(path.read_bytes())
        _sections(folder, earlier, torch.device("cpu"))  # it must load before it replaces anything
        _commit(folder, earlier, [entry for entry in older if entry])
        _remove_unused(folder)
    return last.change


def taught_files(folder: Path) -> dict[Unit, dict[str, list[str]]]:
    """Find what `update` added to a detector.

    Args:
        folder: Any folder.

    Returns:
        For each section, the hashes of each added recording by its path. It is empty if there is no readable detector.
    """
    index = attempt(_read_index, folder)
    return {
        Unit(unit["machine"], unit["section"]): {
            record["taught_from"]: record["digests"] for record in unit["recordings"] if record.get("taught_from")
        }
        for unit in ([] if isinstance(index, AsdError) else index["units"])
    }


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise AsdError(f"{folder / INDEX}: the detector is damaged ({type(error).__name__}: {error})") from None


def _read_index(folder: Path) -> history.Index:
    if not (folder / INDEX).is_file():
        raise AsdError(f"{folder}: not a detector: it has no {INDEX}")
    with _reading(folder):
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        if index["asd_format"] > FORMAT:
            raise AsdError(
                f"{folder}: written in format {index['asd_format']}, and this asd reads {FORMAT}; upgrade asd"
            )
        history.history_of(index)
        if not [(unit["machine"], unit["section"], unit["recordings"]) for unit in index["units"]]:
            raise ValueError("it has no sections")
    return dict(index)


def _sections(folder: Path, index: history.Index, device: torch.device) -> list[SectionDetector]:
    with _reading(folder):
        reader = _Reader(folder.absolute() / _TENSORS)
        sections, found = [reader.section(unit, device) for unit in index["units"]], _checksum(index["units"])
    if index.get("checksum", found) != found:
        raise AsdError(f"{folder / INDEX}: the detector is damaged: this file has changed since it was saved")
    sources = read_sources(folder)
    for section in sections:
        section.sources = {own: sources[own] for record in section.records for own in record.digests if own in sources}
    return sections


def _commit(folder: Path, index: history.Index, entries: list[history.Change]) -> None:
    write_json(folder / INDEX, index | ({"history": [asdict(entry) for entry in entries]} if entries else {}))


def _remove_unused(folder: Path) -> None:
    index = _read_index(folder)
    used = {*history.files_of(index), *(name for own in history.history_of(index) for name in (own.before, *own.files))}
    for path in [*(folder / _TENSORS).iterdir(), *folder.glob(".*.partial")]:
        if _OUR_FILE.fullmatch(path.name) and path.name not in used:
            path.unlink()


def _checksum(units: list[dict[str, Any]]) -> str:
    """Hash the content, whatever its key order or formatting. NaN is refused."""
    as_read = json.loads(json.dumps(units, allow_nan=False))  # all keys are then text, and sort alike
    return hashlib.sha256(json.dumps(as_read, sort_keys=True).encode()).hexdigest()[:32]


def _record(windows: list[list[Any]] | None = None, **fields: Any) -> TrainingRecord:
    """Format 1 does not list a recording's windows, so there its groups stand for them."""
    listed = windows or [[group, fields["groups"][0], 0.0, 0.0, None] for group in fields["groups"]]
    return TrainingRecord(windows=[WindowRecord(*window) for window in listed], **fields)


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
            **{key: value for key, value in asdict(section.decision).items() if key != "window"},
            "commissioning": section.commissioning and asdict(section.commissioning),
            "in_sample": section.in_sample,
            "networks": {name: self._network(network) for name, network in section.networks.items()},
            "tree": tree,
            "state": self.add(serialise(section.tree.state_dict())),
            "evidence": self.add(collected if isinstance(collected, Path) else serialise(collected.tensors())),
            "recordings": [asdict(record) for record in section.records],
        }

    def _network(self, network: StoredNetwork) -> dict[str, Any]:
        if network not in self._networks:
            check_portable(network.description)
            files = {name: self.add(content) for name, content in network.contents().items()}
            self._networks[network] = network.description | files
        return self._networks[network]

    def add(self, content: bytes | Path, suffix: str = ".safetensors") -> str:
        name = content_name(content, suffix)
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
            [_record(**record) for record in stored["recordings"]],
            self._path(stored["evidence"]),
            stored["in_sample"],
            stored["false_alarm_rate"],
            device,
        )
        section.decision = Decision(
            section.audio.window,
            Scale(**stored["scale"]),
            Threshold(**stored["threshold"]),
            stored.get("passing") and Threshold(**stored["passing"]),
            stored["quietest"] if "quietest" in stored else section.quietest_level(),
        )
        if report := stored.get("commissioning"):
            section.commissioning = Commissioning(
                **report | {"left_out": [LeftOut(**own) for own in report["left_out"]]}
            )
        return section

    def _network(self, stored: dict[str, Any]) -> StoredNetwork:
        description = {key: stored[key] for key in ("class_path", "init_args")}
        check_portable(description)
        encoder = self._path(stored["encoder"]) if "encoder" in stored else None
        network = StoredNetwork(description, self._path(stored["weights"]), True, encoder)
        return self._networks.setdefault(json.dumps(stored, sort_keys=True), network)

    def _path(self, name: str) -> Path:
        """Only plain files inside the detector are ever read."""
        path = self.folder / name
        if not _TENSOR_FILE.fullmatch(name) or self.folder.is_symlink() or path.is_symlink() or not path.is_file():
            raise AsdError(f"{path}: the detector is damaged: this is not one of its files")
        return path
