"""The kernels of the training steps. No stored or exported network depends on them."""

from typing import Any

from lightning import Callback, Trainer
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.hooks import RemovableHandle

from asd.nn import Autoencoder
from asd.training.winograd import Winograd


class WinogradConvolutions(Callback):
    """Computes the backbone's wide 3x3 convolutions by Winograd's method, while it trains in float32 on a CPU."""

    def __init__(self) -> None:
        self.mode = Winograd()
        self.parts: list[nn.Module] = []
        self.hooks: list[RemovableHandle] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Leave out the parts without 2-D kernels, which the method would only slow. See `Callback.on_train_start`."""
        self.parts = [part for part in _computing_parts(pl_module) if any(own.ndim == 4 for own in part.parameters())]

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        """Switch the method on within the backbone, for this step. See `Callback.on_train_batch_start`."""
        if pl_module.device.type == "cpu" and trainer.precision == "32-true":
            for part in self.parts:
                self.hooks.append(part.register_forward_pre_hook(self._enter))
                self.hooks.append(part.register_forward_hook(self._leave, always_call=True))

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        """Switch the method off. See `Callback.on_train_batch_end`."""
        while self.hooks:
            self.hooks.pop().remove()

    on_exception = on_train_batch_end

    def _enter(self, *_: Any) -> None:
        self.mode.__enter__()

    def _leave(self, *_: Any) -> None:
        self.mode.__exit__(None, None, None)


class PadNarrowMaps(Callback):
    """Works around wrong weight gradients of oneDNN's strided convolutions, in bfloat16, on a map of one column.

    Deep layers meet such maps on short clips and small arrays. A second column of zeros changes no output.
    """

    def __init__(self) -> None:
        self.hooks: list[RemovableHandle] = []

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Hook the strided convolutions whose padding covers the second column. See `Callback.on_fit_start`."""
        if pl_module.device.type == "cpu" and trainer.precision != "32-true":
            strided = [m for m in pl_module.modules() if isinstance(m, nn.Conv2d) and m.stride[1] > 1]
            self.hooks += [layer.register_forward_pre_hook(_widened) for layer in strided if layer.padding[1]]

    def on_fit_end(self, *_: Any, **__: Any) -> None:
        """Remove the hooks. See `Callback.on_fit_end`."""
        while self.hooks:
            self.hooks.pop().remove()

    on_exception = on_fit_end


def _widened(layer: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (functional.pad(inputs[0], (0, 1)),) if inputs[0].shape[-1] == 1 else inputs


class Compile(Callback):
    """Runs the backbone through `torch.compile`."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Compile in place, which leaves the weights' names as they are. See `Callback.on_fit_start`."""
        for part in _computing_parts(pl_module):
            part.compile()


def _computing_parts(task: Any) -> list[nn.Module]:
    backbone = task.network.backbone
    return [backbone.encoder, backbone.decoder] if isinstance(backbone, Autoencoder) else [backbone]
