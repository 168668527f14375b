"""What keeps a GPU busy, as far as a CPU can show it."""

import sys

import pytest
import torch
from support import MODELS, SHRUNK, small_ast
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from asd import nn, shipped, training
from asd.training import cli, resources
from asd.training.resources import Resources

GB, BATCH = 2**30, 128 * 160_000 * 4


class HostReads(TorchDispatchMode):
    """Lists the operations whose result or shape the host must wait for, also those inside torch."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        masks = function is torch.ops.aten.index.Tensor and any(
            i is not None and i.dtype == torch.bool for i in args[1]
        )
        shaped = torch.Tag.dynamic_output_shape in function.tags and function is not torch.ops.aten.index.Tensor
        if masks or shaped or torch.Tag.data_dependent_output in function.tags:
            self.found.append(str(function))
        return function(*args, **kwargs or {})


class HostCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert getattr(function, "__name__", "") not in ("cpu", "numpy", "tolist", "item")
        return function(*args, **kwargs or {})


def python_calls(work):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize("name", shipped.names("models"))
def test_a_step_makes_no_call_per_clip_and_reads_nothing_back(tiny, monkeypatch, name):
    """A frozen encoder is left out, since on a CPU its vectors are looked up clip by clip."""
    if name == "lora":
        small_ast("ast")
    options = {"fcnn": SHRUNK["fcnn"][:2], "acic": [*SHRUNK["acic"][:-1], "asd.training.FastRDT"]}
    monkeypatch.setattr("lightning.Trainer.fit", lambda *_, **__: None)
    arguments = ["fit", "--config", MODELS / f"{name}.yaml", "--data.root", tiny / "tonal"]
    made = cli.run([str(word) for word in [*arguments, *options.get(name, SHRUNK[name])]])
    task, data = made.model, made.datamodule
    task.connect(data)
    small, large = (data.training_batches().reader.read([(n, n) for n in range(size)]) for size in (3, 6))

    def step(batch):
        task.training_step(batch, 0)["loss"].backward()

    with HostReads() as reads, HostCopies():
        step(small)
    assert reads.found == []
    step(small)
    assert python_calls(lambda: step(small)) == python_calls(lambda: step(large))


def test_standardising_keeps_the_statistics_that_torch_would():
    ours, theirs = nn.Precomputed(5, 20).statistics, torch.nn.BatchNorm1d(5, 1e-12, None, affine=False)
    for size in 4, 7, 3:
        values = size * torch.randn(size, 5, 20) + size
        torch.testing.assert_close(ours(values), theirs(values))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("machine", "computes", "workers"),
    [
        (Resources(16, 128 * GB, 64 * GB, 80 * GB), True, 15),
        (Resources(16, 128 * GB, 64 * GB, 80 * GB), False, 4),
        (Resources(16, 128 * GB, 64 * 2**20, 80 * GB), True, 0),  # Docker's shared memory holds no batch
        (Resources(16, 128 * GB, 0, 80 * GB), True, 0),
        (Resources(8, 16 * GB, 8 * GB), True, 4),
        (Resources(8, 16 * GB, 8 * GB), False, 0),
        (Resources(2, 16 * GB, 8 * GB), True, 0),
    ],
)
def test_workers_follow_the_machine_and_their_batches_fit_in_shared_memory(machine, computes, workers):
    assert machine.workers(BATCH, computes) == workers
    assert not workers or workers * machine.prefetch(BATCH, workers) * BATCH <= machine.shared_memory / 2


def test_a_dcase_machine_is_cached_on_a_laptop_and_on_a_card_of_24_gb():
    size = 3000 * 160_000 * 4
    assert Resources(4, 8 * GB, 0).cache_bytes > size
    assert [Resources(4, 8 * GB, 0, card * GB).gpu_holds(size) for card in (24, 8, 0)] == [True, False, False]


def test_ranks_and_fits_share_the_machine(monkeypatch):
    monkeypatch.setattr(resources.joblib, "cpu_count", lambda: 48)
    monkeypatch.setattr(resources, "_memory_limits", lambda: [6 * 2**20])
    monkeypatch.setenv(resources.FITS_AT_ONCE, "3")
    part = Resources.measure(torch.device("cpu"), ranks=2)
    assert (part.cores, part.memory) == (8, 2**20)


@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/job/step\n", "job/memory.max"), ("4:memory:/job/step\n", "memory/job/memory.limit_in_bytes")],
)
def test_the_memory_limit_of_an_enclosing_control_group_counts(tmp_path, own, file):
    for name, text in {"own": own, file: "4096\n", "job/step/memory.max": "max\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(resources._memory_limits(tmp_path / "own", tmp_path)) == 4096


def test_workers_share_one_cache_and_give_the_same_batches(tiny):
    alone, shared = (training.ClipDataModule(tiny, crop=4000, num_workers=n).train_dataloader() for n in (0, 2))
    assert len(shared.dataset.reader.cache) == len(shared.dataset.reader.windows)
    assert all(torch.equal(a["waveform"], b["waveform"]) for a, b in zip(alone, shared, strict=True))
