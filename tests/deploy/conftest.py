import pytest
from receivers import Mosquitto, receiving
from support import sound, write


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def broker():
    """It is not started yet."""
    broker = Mosquitto()
    yield broker
    broker.kill()


@pytest.fixture
def watch(cli, saved):
    """Monitors a folder whose one file raises the alarm."""
    write("in/fault.wav", sound(100, "impacts", seconds=6))

    def run(*options, status=0):
        return cli("monitor", saved, "in", "--once", "--settle", 0, "--drain", 120, *options, status=status)

    return run
