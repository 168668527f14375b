"""3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), for training in float32 on a CPU.

It needs a quarter of the multiplications. cuDNN does the same on a GPU; oneDNN does not on a CPU.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_PLAIN = (1, 1), (1, 1), (1, 1), 1  # stride, padding, dilation and groups
_SIDE = 4  # of a tile
_TILES = 512  # at a time, so that their transforms stay in the cache
_FEWEST_CHANNELS, _FEWEST_TILES = 48, 64  # below these, the transforms cost more than they save


def _both_axes(rows: list[list[float]]) -> Tensor:
    return torch.kron(torch.tensor(rows), torch.tensor(rows))


_FROM_INPUT = _both_axes(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FROM_KERNEL = _both_axes(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_TO_OUTPUT = _both_axes([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


class Winograd(TorchFunctionMode):
    """Within this context, the 2-D convolutions that gain by it are computed this way, whichever module calls them."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function is functional.conv2d and tuple(args[3:]) == _PLAIN and _gains(*args[:2]):
            out = _Convolution.apply(*args[:2])
            return out if args[2] is None else out + args[2][:, None, None]
        return function(*args, **kwargs or {})


def _gains(maps: Tensor, weight: Tensor) -> bool:
    if not (maps.is_cpu and maps.ndim == 4 and maps.dtype == torch.float32) or torch.is_autocast_enabled("cpu"):
        return False
    return (
        weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= _FEWEST_CHANNELS
        and maps[:, 0].numel() >= _FEWEST_TILES * _SIDE**2
        and min(maps.shape[2:]) >= _SIDE
    )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(maps, weight)
        out, kernels = _like(maps, len(weight)), _kernels(weight.permute(2, 3, 1, 0))
        for part in _parts(maps):
            _convolve(_tiles(maps[part], 1, _FROM_INPUT), kernels, out[part])
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The input's gradient is a convolution with the flipped kernels, whose transforms also give the weight's."""
        maps, weight = context.saved_tensors
        of_maps, kernels = _like(maps, maps.shape[1]), _kernels(weight.permute(2, 3, 0, 1).flip(0, 1))
        of_kernels = torch.zeros_like(kernels)
        for part in _parts(maps):
            tiles = _tiles(gradient[part], 1, _FROM_INPUT)
            _convolve(tiles, kernels, of_maps[part])
            of_kernels.baddbmm_(tiles.mT, _tiles(maps[part], 0, _TO_OUTPUT.T))
        of_flipped = (_FROM_KERNEL.T @ of_kernels.flatten(1)).view(3, 3, *weight.shape[:2])
        return of_maps, of_flipped.flip(0, 1).permute(2, 3, 0, 1)


def _like(maps: Tensor, channels: int) -> Tensor:
    return maps.new_empty(len(maps), *maps.shape[2:], channels).permute(0, 3, 1, 2)


def _grid(maps: Tensor) -> tuple[int, int]:
    return math.ceil(maps.shape[2] / _SIDE), math.ceil(maps.shape[3] / _SIDE)


def _parts(maps: Tensor) -> list[slice]:
    step = math.ceil(_TILES / math.prod(_grid(maps)))
    return [slice(first, first + step) for first in range(0, len(maps), step)]


def _kernels(kernels: Tensor) -> Tensor:
    """Transform kernels from (3, 3, inputs, outputs) to (36, inputs, outputs)."""
    return (_FROM_KERNEL @ kernels.reshape(9, -1)).view(-1, *kernels.shape[2:])


def _tiles(maps: Tensor, margin: int, transform: Tensor) -> Tensor:
    """Transform maps from (batch, channels, height, width) to (36, tiles, channels)."""
    _, channels, height, width = maps.shape
    edges, side = (0, 0, margin, margin + -width % _SIDE, margin, margin + -height % _SIDE), _SIDE + 2 * margin
    padded = functional.pad(maps.permute(0, 2, 3, 1), edges)
    tiles = padded.unfold(1, side, _SIDE).unfold(2, side, _SIDE).permute(0, 1, 2, 4, 5, 3)
    return _each(transform, tiles.reshape(-1, side**2, channels)).transpose(0, 1)


def _convolve(tiles: Tensor, kernels: Tensor, out: Tensor) -> None:
    batch, channels, height, width = out.shape
    patches = _each(_TO_OUTPUT, (tiles @ kernels).transpose(0, 1)).view(batch, *_grid(out), _SIDE, _SIDE, channels)
    whole = patches.transpose(2, 3).flatten(3, 4).flatten(1, 2)
    out.permute(0, 2, 3, 1).copy_(whole[:, :height, :width])


def _each(transform: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(transform.contiguous().expand(len(tiles), -1, -1), tiles)
