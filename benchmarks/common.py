"""What the benchmarks share."""

import io
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import soundfile
from sklearn.metrics import roc_auc_score

from asd.evaluation import Outcome
from asd.files import write_text
from asd.synthetic import Machine

RELEASE, ROOT = "f4529c3", Path(__file__).parents[1]
RESULTS = Path(__file__).with_name("results.json")
UNTUNED = {key: value for key, value in os.environ.items() if key not in ("THP_MEM_ALLOC_ENABLE", "GOMP_SPINCOUNT")}
"""Without what importing asd sets, so that a plain loop runs as it would for anyone."""
UNTRAINED = {"model.optimizer.lr": 0, "trainer.max_epochs": 1}
"""A recipe's settings under which its networks keep their first weights, and only BatchNorm sees the data."""
UNWATCHED = {"data.validate": False, "trainer.log_every_n_steps": 1000, "trainer.enable_progress_bar": False}
"""Settings that save a fit's time, and change nothing that it learns."""


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def process(*arguments, status=0, megabytes=None, code=None):
    """Run Python, in the folder `code` and so with its asd.

    The peak memory is polled, since the kernel's own figure starts from that of this process.
    """

    def cap():
        if megabytes:
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)

    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        command = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=errors, preexec_fn=cap, env=UNTUNED, cwd=code)
        while child.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.02)
        output.seek(0), errors.seek(0)
        assert child.returncode == status, errors.read().decode()
        return Finished(time.perf_counter() - start, peak / 1024, output.read())


def release_in(work):
    """Unpack release 0.1.0 from the repository's history, for `process` to run."""
    (folder := work / "release").mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT), cwd=folder)
    process("-m", "compileall", "-q", folder / "asd")
    return folder


def write_clips(folder, count, split="train", seconds=10):
    """Distinct clips as sums of two shifted recordings and a little noise, which is far quicker than making each."""
    rng, folder = np.random.default_rng(count), folder / split
    if folder.exists():
        return
    folder.mkdir(parents=True)
    pool = [Machine("tonal").record(rng, seconds).astype(np.float32) for _ in range(30)]
    for number in range(count):
        sound = sum(np.roll(pool[index], rng.integers(len(pool[0]))) for index in rng.integers(30, size=2))
        sound += 0.02 * (rng.random(len(sound), np.float32) - 0.5)
        soundfile.write(content := io.BytesIO(), sound, 16000, format="WAV")  # to a path, it waits for the disk
        (folder / f"section_00_source_{split}_normal_{number:06d}_kind_{number % 2}.wav").write_bytes(
            content.getvalue()
        )


def auc_by(scores, *attributes):
    """For each value of the faulty clips' attributes, the mean over sections of the AUC against the normal clips."""
    normal, faulty = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for clip, score in scores.items():
        if clip.label == "normal":
            normal[clip.unit].append(score)
        else:
            faulty[" ".join(clip.attributes[name] for name in attributes)][clip.unit].append(score)
    return {
        value: fmean(
            roc_auc_score([0] * len(normal[unit]) + [1] * len(own), normal[unit] + own) for unit, own in units.items()
        )
        for value, units in sorted(faulty.items())
    }


def scores_of(detector, clips):
    return {clip: verdict.score for clip, verdict in zip(clips, detector.score_clips(clips), strict=True)}


def outcomes_of(scores):
    return [Outcome(*clip.unit, clip.domain, clip.label == "anomaly", score) for clip, score in scores.items()]


def record(name, figures):
    """Add one benchmark's figures to results.json."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    write_text(RESULTS, json.dumps(results | {name: figures}, indent=1))
