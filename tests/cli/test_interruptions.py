"""Commands that are killed, or run out of disk, while they write."""

import copy
import os
import random
import resource
import shutil
import signal
import sys
from functools import cache
from pathlib import Path

import onnxruntime
import pytest
from support import RATE, record_folder, sound
from zenodo import SOUND

import asd
from asd.cli import main
from asd.data import download
from asd.deploy import checking, graphs
from asd.detector import store, updating
from asd.recipes.recipe import Recipe

pytestmark = pytest.mark.slow

WRITERS = {module.__file__ for module in (asd.files, store, updating, checking, download)}
PROBE = sound(100, seconds=1)


def run_watched(arguments, on_line):
    """Run a command, with a call before each line of the modules that write files."""

    def trace(frame, event, _):
        if frame.f_code.co_filename not in WRITERS:
            return None
        if event == "line":
            on_line()
        return trace

    sys.settrace(trace)
    try:
        return main(arguments)
    finally:
        sys.settrace(None)


def in_child(work):
    if not (child := os.fork()):
        status = 99
        try:
            status = work()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def detector_state():
    return asd.Detector.load("out/d").score(PROBE, RATE)


@pytest.fixture(params=["train", "update", "export", "download"])
def case(request, healthy, monkeypatch):
    """A command's arguments, and how to read what is in `out/`, which holds an earlier result."""
    old, new = (
        str(record_folder(f"{name}/m", seeds, seconds=1)) for name, seeds in (("a", range(5)), ("b", range(5, 10)))
    )
    if request.param in ("train", "update"):
        asd.train(old, "out/d")
        return ["train", new, "--out", "out/d"] if request.param == "train" else [
            "update",
            "out/d",
            new,
        ], detector_state
    if request.param == "download":
        fetch = ["download", "dcase2023", "--out", "out/data", "--server", request.getfixturevalue("zenodo").url]
        assert main([*fetch, "--machine", "fan"]) == 0
        return (
            fetch,
            lambda: (
                Path("out/data/fan/train/a.wav").exists()
                and {p.read_bytes() for p in Path("out").rglob("*.wav")} == {SOUND}
            ),
        )
    for name, data in ("earlier", old), ("later", new):
        asd.train(data, name, recipe=Recipe.load("baseline-ae", quick=True))
    assert main(["export", "earlier", "--out", "out/m.onnx"]) == 0
    trace, latest = graphs.trace_window, []
    traced = cache(lambda: trace(*latest))  # tracing is slow and writes nothing
    monkeypatch.setattr(graphs, "trace_window", lambda *given, **_: latest.__init__(given) or copy.deepcopy(traced()))
    return (
        ["export", "later", "--out", "out/m.onnx"],
        lambda: float(onnxruntime.InferenceSession("out/m.onnx").run(["score"], {"waveform": PROBE[None]})[0][0]),
    )


def test_what_was_there_survives_and_the_same_command_finishes_the_job(case):
    arguments, state = case

    def files():
        return sorted(Path("out").rglob("*"))

    shutil.copytree("out", "before")
    before, lines = state(), []
    assert run_watched(arguments, lambda: lines.append(None)) == 0
    after, listing = state(), files()

    def killed_at(moment):
        left = iter(range(moment, -1, -1))
        return lambda: run_watched(arguments, lambda: next(left) or os.kill(os.getpid(), signal.SIGKILL))

    def out_of_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        return main(arguments)

    moments = random.Random(0).sample(range(len(lines) - 10), 50)
    for work, status in [(out_of_disk, 1), *((killed_at(moment), -9) for moment in moments)]:
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        assert in_child(work) == status
        assert state() in (before, after)
        assert main(arguments) == 0
        assert (state(), files()) == (after, listing)
