"""One fit as a job: the files in its folder, and running it in this process or in another."""

import contextlib
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from asd.errors import AsdError

CONFIG, CHECKPOINT, DONE, LOG = "config.yaml", "checkpoints/last.ckpt", "done", "log.txt"


@dataclass(frozen=True)
class Job:
    """A fit that is ready to run: its folder holds its config and its list of clips."""

    folder: Path
    devices: int = 1
    """The number of devices on each node."""
    nodes: int = 1


def run_process(folder: Path, environment: Mapping[str, str], before: Callable[[], object] | None = None) -> None:
    """Run a fit as an `asd fit` process, which Lightning's DDP can start again for each device.

    Args:
        folder: The fit's folder. The output is appended to its log, and it is marked as done if the fit succeeds.
        environment: Variables to set in addition to this process's own.
        before: Is called in the new process before the command starts.
    """
    with (folder / LOG).open("ab") as output:
        command = [sys.executable, "-m", "asd", *_arguments(folder)]
        status = subprocess.call(
            command, stdout=output, stderr=output, env={**os.environ, **environment}, preexec_fn=before
        )
    if status == 0:
        (folder / DONE).touch()


def run_here(folder: Path) -> None:
    """Run a fit in this process.

    Args:
        folder: The fit's folder. It is marked as done if the fit succeeds, and an error goes to its log.
    """
    from asd.training import cli

    try:
        with contextlib.redirect_stdout(sys.stderr):
            cli.run(_arguments(folder), alone=True)
    except Exception:
        with (folder / LOG).open("a", encoding="utf-8") as output:
            traceback.print_exc(file=output)
    else:
        (folder / DONE).touch()


def _arguments(folder: Path) -> list[str]:
    resume = ["--ckpt_path", str(folder / CHECKPOINT)] if (folder / CHECKPOINT).exists() else []
    return ["fit", "--config", str(folder / CONFIG), *resume]


def failure(folder: Path) -> AsdError:
    """Say why a fit did not finish.

    Args:
        folder: The fit's folder.

    Returns:
        An error with the last line of its log.
    """
    lines = (
        (folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if (folder / LOG).exists()
        else []
    )
    return AsdError(f"{folder / LOG}: {lines[-1] if lines else 'the fit was stopped'}")
