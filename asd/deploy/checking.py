"""Writing an ONNX file only after its outputs have been checked in ONNX Runtime."""

import glob
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import asd
from asd.audio import Wave
from asd.audio.silence import SILENCE
from asd.deploy import graphs
from asd.deploy.model_file import session_options
from asd.files import exclusive


def probe_signals(rate: int, window: int, shortest: int) -> Iterator[tuple[str, Wave]]:
    """Generate the signals on which an exported model is checked.

    Args:
        rate: The sample rate in Hz.
        window: The usual length in samples.
        shortest: The shortest length that the model takes, in samples.

    Yields:
        The name and the samples of a pure tone, of near-silence, and of noise at four lengths.
    """
    rng = np.random.default_rng(0)
    yield "a pure tone", (0.1 * np.sin(2 * np.pi * 0.0277 * np.arange(window))).astype(np.float32)
    yield "near-silence", rng.normal(0, SILENCE, window).astype(np.float32)
    for length in shortest, window * 7 // 10, window * 13 // 10, window * 22 // 10:
        yield f"{length / rate:.1f} s of noise", rng.normal(0, 0.02, length).astype(np.float32)


def whole_model(path: Path) -> onnxruntime.InferenceSession:
    """Load a file as a user's own program does.

    Args:
        path: The ONNX file.

    Returns:
        A session with the documented inputs and outputs.
    """
    return onnxruntime.InferenceSession(path, session_options(), ["CPUExecutionProvider"])


def write_checked(
    model: onnx.ModelProto,
    out: Path,
    metadata: Mapping[str, object],
    check: Callable[[Path], float],
) -> float:
    """Save a model to a temporary file, check it, and only then move it into place.

    An external weights file gets a new name each time, so that the earlier model still loads until it is replaced.

    Args:
        model: The model.
        out: The ONNX file.
        metadata: The model's properties. asd's version is added.
        check: Runs the saved file, raises an error if it is wrong, and otherwise returns its largest deviation.

    Returns:
        What `check` returned.
    """
    weights, scratch = f"{out.name}.{uuid.uuid4().hex[:8]}.weights", out.with_name(f".{out.name}.partial")
    with exclusive(out):
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed export left
        scratch.mkdir()
        try:
            graphs.save(model, scratch / "model.onnx", {**metadata, "asd_version": asd.__version__}, weights)
            result = check(scratch / "model.onnx")
            if (scratch / weights).exists():
                (scratch / weights).replace(out.with_name(weights))
            (scratch / "model.onnx").replace(out)
        finally:
            shutil.rmtree(scratch)
        for path in out.parent.glob(f"{glob.escape(out.name)}.{'[0-9a-f]' * 8}.weights"):
            if path.name != weights:
                path.unlink()
    return result
