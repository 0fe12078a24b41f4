"""3x3 convolution as Winograd's F(4x4, 3x3), with a quarter of the multiplications.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016. A 4x4 tile of output is
A'[(G w G') * (B' x B)]A of the 6x6 window x around it. Summed over channels, the 36 elementwise products
become 36 matrix products. Beyond the paper:

- Feature maps of different sizes are cut into one list of tiles, so a head runs once over a whole pyramid.
- The backward pass is the same algorithm run on the output's gradient. Its transformed windows serve the
  weight's gradient as well, so nothing but the input is saved.
- Windows whose gradient is all zero are skipped. A box head learns only at positives, so most are.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from detlab.ops.tuning import on_amd

# MKL leaves AVX-512 unused on AMD processors, while oneDNN, behind conv2d, uses it on all.
PRODUCTS_AS_CONVOLUTION = torch.backends.cpu.get_cpu_capability() == "AVX512" and on_amd()


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices, squared so that they act on flattened tiles: B' [36, 36], G [36, 9], A' [16, 36]."""
    points = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)  # these round less than 0, ±1, ±2

    def evaluation(terms: int) -> Tensor:
        at_infinity = torch.eye(terms, dtype=torch.float64)[-1:]
        return torch.cat([torch.linalg.vander(points, N=terms), at_infinity])

    def squared(matrix: Tensor) -> Tensor:
        return torch.kron(matrix.contiguous(), matrix.contiguous()).float()

    return squared(evaluation(6).inverse().T), squared(evaluation(3)), squared(evaluation(4).T)


_WINDOW, _KERNEL, _OUTPUT = _transforms()


class _Tiling(NamedTuple):
    """Index tables between T tiles and the P pixels of all maps laid end to end. Index P means padding."""

    windows: Tensor  # [T, 36] the pixels that each tile reads
    interiors: Tensor  # [T, 16] the pixels that each tile writes
    places: Tensor  # [P] where each pixel lies among the T * 16 written


@lru_cache(maxsize=64)
def _tiling(shapes: tuple[tuple[int, int, int], ...]) -> _Tiling:
    counts = [batch * height * width for batch, height, width in shapes]
    total = sum(counts)
    per_map = []
    for pixels, (batch, height, width) in zip(torch.arange(total).split(counts), shapes, strict=True):
        padded = F.pad(
            pixels.view(batch, height, width), (1, 1 + -width % 4, 1, 1 + -height % 4), value=total
        )
        per_map.append(padded.unfold(1, 6, 4).unfold(2, 6, 4).reshape(-1, 6, 6))
    windows = torch.cat(per_map)
    interiors = windows[:, 1:5, 1:5].reshape(-1, 16)
    places = torch.empty(total + 1, dtype=torch.int64)
    places[interiors.flatten()] = torch.arange(interiors.numel())
    return _Tiling(windows.flatten(1), interiors, places[:total])


def _shapes(maps: Sequence[Tensor]) -> tuple[tuple[int, int, int], ...]:
    return tuple((x.shape[0], x.shape[2], x.shape[3]) for x in maps)


def _as_pixels(maps: Sequence[Tensor]) -> Tensor:
    """[B, C, H, W] each -> [P, C]. One channels-last map is not copied."""
    rows = [x.permute(0, 2, 3, 1).flatten(0, 2).contiguous() for x in maps]
    return torch.cat(rows) if len(rows) > 1 else rows[0]


def _as_maps(tiles: Tensor, places: Tensor, shapes: Sequence[tuple[int, int, int]]) -> tuple[Tensor, ...]:
    """[T, 16, C] -> channels-last [B, C, H, W] each."""
    channels = tiles.shape[-1]
    maps = tuple(
        torch.empty(batch, channels, height, width, memory_format=torch.channels_last, dtype=tiles.dtype)
        for batch, height, width in shapes
    )
    for x, own in zip(maps, places.split([x.numel() // channels for x in maps]), strict=True):
        torch.index_select(tiles.view(-1, channels), 0, own, out=x.permute(0, 2, 3, 1).view(-1, channels))
    return maps


def _gather(pixels: Tensor, index: Tensor) -> Tensor:
    """[P, C] at [T, n] -> [T, n, C], with zeros for padding."""
    flat = index.flatten()
    gathered = pixels.index_select(0, flat.clamp(max=len(pixels) - 1))
    gathered.index_fill_(0, (flat == len(pixels)).nonzero().flatten(), 0)
    return gathered.view(*index.shape, -1)


def _transform(matrix: Tensor, tiles: Tensor, out: Tensor | None = None) -> Tensor:
    """[m, n] times each of [T, n, C]."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles, out=out)


def _multiply(tiles: Tensor, kernels: Tensor) -> Tensor:
    """[T, 36, C] with [36, K, C] -> [T, 36, K]."""
    if PRODUCTS_AS_CONVOLUTION:
        pixels = tiles.reshape(1, len(tiles), 1, -1).permute(0, 3, 1, 2)
        products = F.conv2d(pixels, kernels.flatten(0, 1)[..., None, None], groups=36)
        return products.permute(0, 2, 3, 1).reshape(len(tiles), 36, -1)
    return torch.bmm(tiles.transpose(0, 1), kernels.mT).transpose(0, 1)


def _prepared(kernels: Tensor) -> Tensor:
    return kernels.contiguous() if PRODUCTS_AS_CONVOLUTION else kernels


def _chunks(tiles: int) -> list[slice]:
    """Even runs of tiles, short enough to stay in the cache. oneDNN repacks the kernels for each."""
    count = -(-tiles // (1024 if PRODUCTS_AS_CONVOLUTION else 192))
    return [slice(tiles * i // count, tiles * (i + 1) // count) for i in range(count)]


def _taps(weight: Tensor) -> Tensor:
    """[K, C, 3, 3] -> [K, 9, C]."""
    return weight.permute(0, 2, 3, 1).flatten(1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, *maps: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(weight, *maps)
        tiling, pixels = _tiling(_shapes(maps)), _as_pixels(maps)
        kernels = _prepared(_transform(_KERNEL, _taps(weight)).transpose(0, 1))
        tiles = pixels.new_empty(len(tiling.windows), 16, len(weight))
        for chunk in _chunks(len(tiles)):
            windows = _transform(_WINDOW, _gather(pixels, tiling.windows[chunk]))
            _transform(_OUTPUT, _multiply(windows, kernels), out=tiles[chunk])
            if bias is not None:
                tiles[chunk] += bias
        return _as_maps(tiles, tiling.places, _shapes(maps))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        weight, *maps = ctx.saved_tensors
        wants_weight, wants_bias = ctx.needs_input_grad[:2]
        wants_maps = any(ctx.needs_input_grad[2:])
        tiling, pixels, upstream = _tiling(_shapes(maps)), _as_pixels(maps), _as_pixels(gradients)

        # NaN is not zero either, so a broken gradient still spreads and is noticed.
        touched = F.pad((upstream.amax(1) != 0) | (upstream.amin(1) != 0), (0, 1))
        active = touched[tiling.windows].any(1).nonzero().flatten()

        flipped = _KERNEL.flip(1)
        kernels = _prepared(_transform(flipped, _taps(weight)).permute(1, 2, 0)) if wants_maps else None
        outer = (torch.empty if len(active) else torch.zeros)(36, *weight.shape[:2], dtype=weight.dtype)
        tiles = pixels.new_empty(len(active) + 1, 16, pixels.shape[1])
        for chunk in _chunks(len(active)):
            windows = _transform(_WINDOW, _gather(upstream, tiling.windows[active[chunk]]))
            if kernels is not None:
                _transform(_OUTPUT, _multiply(windows, kernels), out=tiles[chunk])
            if wants_weight:
                inputs = _transform(_OUTPUT.T, _gather(pixels, tiling.interiors[active[chunk]]))
                outer.baddbmm_(windows.permute(1, 2, 0), inputs.transpose(0, 1), beta=min(chunk.start, 1))

        map_gradients: Sequence[Tensor | None] = [None] * len(maps)
        if wants_maps:
            tiles[-1] = 0  # every skipped tile reads this one
            slots = torch.full((len(tiling.windows),), len(active)).index_copy_(
                0, active, torch.arange(len(active))
            )
            map_gradients = _as_maps(
                tiles, slots[tiling.places // 16] * 16 + tiling.places % 16, _shapes(maps)
            )
        weight_gradient = None
        if wants_weight:
            weight_gradient = (
                _transform(flipped.T, outer.transpose(0, 1)).unflatten(1, (3, 3)).permute(0, 3, 1, 2)
            )
        return weight_gradient, upstream.sum(0) if wants_bias else None, *map_gradients


def winograd_conv2d(maps: Sequence[Tensor], weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    """`F.conv2d(x, weight, bias, padding=1)` for each of `maps`, which are float32 and on the CPU."""
    return list(_Convolution.apply(weight, bias, *maps))
