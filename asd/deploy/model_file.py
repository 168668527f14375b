"""What an exported detector's file holds for asd's own runtime, and how that is read back.

The file's graph goes from a whole waveform to a verdict. It is put together from stages, whose names each have a
prefix. The runtime cuts the stages out again and runs each alone, so that it needs only one window in memory.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime
from google.protobuf.message import DecodeError

from asd.deploy.onnx_schema import Model
from asd.errors import AsdError
from asd.files import file_digest

PRODUCER = "asd"
WEIGHTS_KEY = "weights"
"""The property that names the file of weights beside a large model."""
LARGEST_MESSAGE = 2**31
"""Protobuf's limit in bytes."""

_FORMAT, _SETTINGS_KEY, _CHECKSUM_KEY = 1, "asd_runtime", "asd_checksum"
_AGAIN = "copy it again, or export the detector again"


class Stage(NamedTuple):
    """A part of the graph that can run alone."""

    prefix: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


CANCEL = Stage("cancel_", ("window",), ("samples",))
"""From both microphones' samples to those without the noise. Only a model with a noise channel has it."""
WINDOW = Stage("inner_", ("window",), ("scores", "subsets"))
"""From one window to its row of scores, and to the score of each of its subsets."""
DECIDE = Stage("last_", ("windows", "seconds"), ("score", "threshold", "status"))
"""From a recording's rows of scores to its verdict."""


@dataclass(frozen=True)
class Settings:
    """What the runtime must know beside the graph."""

    machine: str
    section: str
    sample_rate: int
    audio: dict[str, Any]
    """The fields of `AudioSettings` or `FeatureSettings`."""
    passing: bool
    """Whether interference is told from a lasting fault."""
    quietest: float | None
    """The level of the quietest normal window."""
    omitted: list[tuple[float, float]]
    """The stretch that each subset leaves out."""
    quick: bool
    """Whether the detector was a quick trial."""
    others: list[tuple[str, str]]
    """The detector's other machines and sections."""

    def as_metadata(self) -> dict[str, str]:
        """Write the settings as a model's property.

        Returns:
            Its name and its JSON text.
        """
        return {_SETTINGS_KEY: json.dumps({"format": _FORMAT, **asdict(self)})}


class ModelFile:
    """An exported detector's file, once it is known to be whole and to have what the runtime needs.

    Args:
        path: The ONNX file.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise AsdError(f"{path}: no such file")
        content = path.read_bytes() if path.stat().st_size < LARGEST_MESSAGE else b""
        self.path, self._model = path, Model()
        try:
            self._model.ParseFromString(content)
        except DecodeError:
            self._model.Clear()
        if not self._model.HasField("graph"):
            raise AsdError(f"{path}: not an ONNX model, or one that is cut short or damaged; {_AGAIN}")
        metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        if _CHECKSUM_KEY in metadata or _SETTINGS_KEY in metadata:
            self._check_whole(content, metadata.get(WEIGHTS_KEY))
        self.settings, self._graph = self._settings(metadata), self._model.graph
        self._model.ClearField("graph")  # what is left is the same for every stage

    def _check_whole(self, content: bytes, weights: str | bytes | None) -> None:
        beside = None if weights is None else self.path.parent / Path(os.fsdecode(weights)).name
        if beside and not os.path.isfile(beside):
            raise AsdError(f"{self.path}: its weights are missing; copy {beside.name} into the same folder")
        if not content.endswith(checksum_entry(memoryview(content)[: -len(checksum_entry(b"", None))], beside)):
            what = f"it or {beside.name}" if beside else "it"
            raise AsdError(f"{self.path}: damaged: {what} has changed since it was exported; {_AGAIN}")

    def _settings(self, metadata: dict[str, str]) -> Settings:
        version = metadata.get("asd_version")
        if self._model.producer_name != PRODUCER:
            raise AsdError(f"{self.path}: an ONNX model that `asd export` did not write, so asd cannot score with it")
        if "classes" in metadata:
            raise AsdError(
                f"{self.path}: a checkpoint's bare network, without a threshold; make a detector with `asd build` and "
                "export that"
            )
        if _SETTINGS_KEY not in metadata:
            raise AsdError(
                f"{self.path}: exported by asd {version}, without what asd needs to run it; export the detector again"
            )
        settings = json.loads(metadata[_SETTINGS_KEY])
        if settings.pop("format") != _FORMAT:
            raise AsdError(f"{self.path}: exported by asd {version} in a newer format; update asd here")
        return Settings(**settings)

    def session(self, stage: Stage) -> onnxruntime.InferenceSession:
        """Load one stage into ONNX Runtime.

        Args:
            stage: The stage.

        Returns:
            A session with its inputs and outputs, in their order and with its prefix.
        """
        whole, part = self._graph, Model()
        graphs = whole, next(node for node in whole.node if node.op_type == "Loop").attribute[0].g
        values = {value.name: value for graph in graphs for value in (*graph.value_info, *graph.output)}
        inputs, outputs = ([stage.prefix + name for name in names] for names in (stage.inputs, stage.outputs))
        part.CopyFrom(self._model)
        part.graph.name = stage.prefix
        part.graph.input.extend(values[name] for name in inputs)
        part.graph.output.extend(values[name] for name in outputs)
        for graph in graphs:
            own = (node for node in graph.node if node.output[0].startswith(stage.prefix))
            part.graph.node.extend(node for node in own if node.output[0] not in inputs)
            part.graph.initializer.extend(own for own in graph.initializer if own.name.startswith(stage.prefix))
        options = session_options()
        options.enable_mem_pattern = False  # it takes more memory, and saves no time
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.fsencode(self.path.absolute().parent)
        )
        try:
            return onnxruntime.InferenceSession(part.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = str(error).splitlines()[0]
            raise AsdError(f"{self.path}: onnxruntime {onnxruntime.__version__} cannot load it: {cause}") from None


def session_options() -> onnxruntime.SessionOptions:
    """Set ONNX Runtime up to be quiet, to leave the cores alone while it waits, and to heed `OMP_NUM_THREADS`.

    Returns:
        The options.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised as well
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(threads)
    return options


def checksum_entry(content: bytes | memoryview, weights: Path | None) -> bytes:
    """Make the last bytes of a file. Protobuf reads them as one more property of the model.

    Args:
        content: All bytes before them.
        weights: The file of weights, if the model has one.

    Returns:
        A property with the SHA-256 of both. Its length is always the same.
    """
    digest = hashlib.sha256(content)
    digest.update(file_digest(weights).encode() if weights else b"")
    return Model(metadata_props=[{"key": _CHECKSUM_KEY, "value": digest.hexdigest()}]).SerializeToString()
