import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side

import pytest
import torch
from hypothesis import HealthCheck, settings
from support import record_folder
from zenodo import zenodo  # noqa: F401 - a fixture

import asd
from asd.cli import main
from asd.synthetic import Size, generate

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_real_alarms(monkeypatch):
    """A test's monitor must not send to the destinations of the shell that runs the tests."""
    for name in "ASD_MQTT", "ASD_MQTT_PASSWORD", "ASD_WEBHOOK", "ASD_WEBHOOK_TOKEN":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _seeded():
    """A test's random weights do not depend on which tests its process ran before."""
    torch.manual_seed(0)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and expects the given exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        for name in "lightning", "lightning.pytorch", "lightning.fabric":  # they keep the stream of their import
            for handler in logging.getLogger(name).handlers:
                handler.stream = sys.stderr
        result = Run(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the real recordings are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Two synthetic machines of two sections, in the DCASE layout."""
    return generate(tmp_path_factory.mktemp("tiny"), Size(12, 4, 2, 1), 0, ["tonal", "impulsive"], ["plain"])


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    """A plain folder of 24 normal clips of the machine that `support.sound` records."""
    return record_folder(tmp_path_factory.mktemp("healthy") / "pump", range(24))


@pytest.fixture(scope="session")
def saved(healthy):
    """The default detector of `healthy`. Tests must not change it."""
    asd.train(healthy, healthy.parent / "detector")
    return healthy.parent / "detector"


@pytest.fixture(scope="session")
def detector(saved):
    return asd.Detector.load(saved)


@pytest.fixture(scope="session")
def exported_file(saved, healthy):
    """`saved` as a plain `asd export` writes it."""
    assert (
        main(["export", str(saved), "--out", str(healthy.parent / "model.onnx"), "--check", str(healthy / "0000.wav")])
        == 0
    )
    return healthy.parent / "model.onnx"
