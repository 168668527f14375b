"""The fast paths give what the plain ones give."""

import copy
import shutil
from functools import partial

import pytest
import torch
from lightning import Trainer
from support import QUIET, SMALL_TDNN, checkpoint_in
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import asd.nn
from asd import training
from asd.recipes.recipe import Recipe
from asd.training import winograd
from asd.training.winograd import Winograd


def gradients(layer, maps):
    out = layer(maps)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
    return out, *torch.autograd.grad((out * weights).sum(), [maps, *layer.parameters()])


@pytest.mark.parametrize("shape", [(16, 8, 8), (9, 13, 70), (2, 100, 101), (300, 4, 10)])
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_winograd_gives_torchs_convolution_and_gradients(shape, order):
    torch.manual_seed(0)
    layer = nn.Conv2d(48, 56, 3, padding=1, bias=order == torch.contiguous_format).to(memory_format=order)
    maps = torch.randn(shape[0], 48, *shape[1:]).contiguous(memory_format=order).requires_grad_()
    expected = gradients(copy.deepcopy(layer).double(), maps.double())
    with Winograd():
        found = gradients(layer, maps)
    assert not torch.equal(found[0], layer(maps))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 2e-5 * theirs.norm()


@pytest.mark.parametrize("other", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"kernel_size": 5}])
def test_winograd_leaves_other_convolutions_alone(other):
    layer, maps = nn.Conv2d(96, 96, **{"kernel_size": 3, "padding": 1} | other), torch.randn(16, 96, 8, 8)
    with Winograd():
        out = layer(maps)
    assert torch.equal(out, layer(maps))


@pytest.mark.parametrize(("kernels", "used"), [("fast", True), ("stock", False)])
def test_a_fit_uses_winograd_in_its_training_steps_alone(cli, tiny, monkeypatch, kernels, used):
    calls, gains = [], winograd._gains
    monkeypatch.setattr(winograd, "_gains", lambda *given: calls.append(torch.is_grad_enabled()) or gains(*given))
    options = ["--model.backbone.width", 4, "--model.kernels", kernels, "--trainer.precision", "32-true"]
    cli("fit", "--config", "fcnn", "--data.root", tiny / "tonal", "--trainer.max_steps", 2, *options)
    assert any(calls) == used


def test_the_reference_path_can_be_chosen():
    member = Recipe.load("acic", variant="reference").system().members["acic"]
    assert member.model["init_args"]["kernels"] == "stock"
    assert member.model["init_args"]["backbone"]["init_args"]["name"] == "resnet18"
    assert (member.data["augmentation"]["class_path"], member.trainer["precision"]) == ("asd.training.RDT", "32-true")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_a_compiled_fit_has_the_same_gradients_and_does_not_compile_each_step(cli, tiny):
    """With the weights held still, momentum sums the gradients, and rounding cannot steer the two fits apart."""
    from torch._dynamo.utils import counters

    counters.clear()
    still, sums = "{class_path: torch.optim.SGD, init_args: {lr: 0.0, momentum: 0.9}}", []
    options = [*SMALL_TDNN, "--data.root", tiny / "tonal", "--data.validate=false", "--trainer.max_epochs=2"]
    for kernels in "stock", "compiled":
        cli(
            "fit",
            *options,
            "--model.optimizer",
            still,
            "--model.kernels",
            kernels,
            "--trainer.default_root_dir",
            kernels,
        )
        state = torch.load(checkpoint_in(kernels), weights_only=True)["optimizer_states"][0]["state"]
        sums.append(torch.cat([entry["momentum_buffer"].flatten() for entry in state.values()]))
    assert (sums[0] - sums[1]).norm() < 0.02 * sums[0].norm()
    assert 1 <= counters["stats"]["unique_graphs"] <= 2  # a second batch size compiles once more


def test_bfloat16_gives_the_gradients_of_float32_on_maps_of_one_column():
    def gradient(precision):
        torch.manual_seed(0)
        task = training.Classification(
            frontend=asd.nn.Precomputed(60, 1),
            backbone=asd.nn.Timm(1, 60, "test_resnet"),
            classes=["a", "b"],
            optimizer=partial(torch.optim.SGD, lr=0, momentum=0.9),
        )
        trainer = Trainer(max_steps=1, precision=precision, **QUIET)
        trainer.fit(task, DataLoader(TensorDataset(torch.randn(64, 60, 1), torch.arange(64) % 2), 64))
        return torch.cat([entry["momentum_buffer"].flatten() for entry in trainer.optimizers[0].state.values()])

    exact = gradient("32-true")
    assert (gradient("bf16-mixed") - exact).norm() < 0.3 * exact.norm()


@pytest.mark.parametrize("device", ["cpu", "mps"])
def test_weights_are_channels_last_except_on_mps(monkeypatch, device):
    task = training.Classification(frontend=asd.nn.LogMel(), backbone=asd.nn.FCNN, classes=["a", "b"])
    monkeypatch.setattr(training.Classification, "device", torch.device(device))
    task.on_fit_start()
    assert all(weight.is_contiguous() for weight in task.parameters()) == (device == "mps")
