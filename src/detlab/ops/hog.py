"""Histograms of oriented gradients, in two forms. Images are [N, C, H, W] pixels from 0 to 255."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

CELL, BINS, CLIP = 8, 9, 0.2
BLOCK_VALUES, CELL_VALUES = 4 * BINS, 3 * BINS + 4


def orientation_votes(pixels: Tensor, bins: int, period: float, first: float) -> Tensor:
    """[N, bins, H, W] each pixel's gradient, of its strongest colour, shared between its two nearest orientations.

    The bins divide `period`, and the first one's centre lies at `first` of a bin's width.
    """
    x = F.pad(pixels, (1, 1, 1, 1), mode="reflect")
    across, down = x[..., 1:-1, 2:] - x[..., 1:-1, :-2], x[..., 2:, 1:-1] - x[..., :-2, 1:-1]
    energies = torch.addcmul(across * across, down, down)
    dx, dy, energy = across[:, -1], down[:, -1], energies[:, -1]
    for colour in reversed(range(pixels.shape[1] - 1)):
        # A blend by 0 or 1 runs vectorised, which choosing by a mask does not.
        stronger = (energies[:, colour] - energy).sign_().clamp_(min=0)
        dx, dy = dx.lerp(across[:, colour], stronger), dy.lerp(down[:, colour], stronger)
        energy = energy.maximum(energies[:, colour])
    place = torch.atan2(dy, dx).mul_(bins / period).sub_(first)
    below, strength = place.floor(), energy.sqrt()
    upper = place.sub_(below).mul_(strength)
    index = below.sub_((below / bins).floor_(), alpha=bins).nan_to_num_().long()[:, None]
    votes = pixels.new_zeros(len(pixels), bins + 1, *pixels.shape[2:])  # the last bin is the first again
    votes.scatter_(1, index, strength.sub_(upper)[:, None])
    votes[:, 1:].scatter_(1, index, upper[:, None])
    votes[:, 0] += votes[:, bins]
    return votes[:, :bins]


def pooled(planes: Tensor, kernels: Tensor) -> Tensor:
    """Sums over two cells each way, at every cell. [..., H, W] and `kernels` [M, 2 cell] -> [..., h, M, w, M]."""
    cell = kernels.shape[1] // 2
    rows, columns = (side // cell for side in planes.shape[-2:])
    halves = torch.cat(kernels.split(cell, dim=1))
    first, second = (halves @ planes[..., : rows * cell, : columns * cell].unflatten(-2, (rows, cell))).chunk(
        2, -2
    )
    down = first[..., :-1, :, :] + second[..., 1:, :, :]
    first, second = (down.unflatten(-1, (columns, cell)) @ halves.T).chunk(2, -1)
    return first[..., :-1, :] + second[..., 1:, :]


def _triangle(centre: float, cell: int) -> Tensor:
    return (1 - (torch.arange(2 * cell) + 0.5 - centre).abs() / cell).clamp(min=0)


def block_histograms(pixels: Tensor) -> Tensor:
    """Dalal and Triggs, "Histograms of Oriented Gradients for Human Detection", 2005: [N, 36, H / 8 - 1, W / 8 - 1].

    Square-root gamma, unsmoothed gradients, votes interpolated in orientation and place under a Gaussian, and L2-Hys
    in blocks of 2 x 2 cells. The order within a block, and the epsilons, are OpenCV's.
    """
    votes = orientation_votes(
        pixels.to(torch.float32, memory_format=torch.contiguous_format).sqrt(), BINS, math.pi, 0.5
    )
    gaussian = torch.exp(-((torch.arange(2 * CELL) - CELL) ** 2) / (2 * (CELL / 2) ** 2))
    sums = pooled(votes, torch.stack([_triangle(CELL / 2, CELL), _triangle(3 * CELL / 2, CELL)]) * gaussian)
    blocks = sums.permute(0, 2, 4, 5, 3, 1).flatten(3)
    blocks = (blocks / (blocks.norm(dim=3, keepdim=True) + 0.1 * BLOCK_VALUES)).clamp_(max=CLIP)
    return (blocks / (blocks.norm(dim=3, keepdim=True) + 1e-3)).permute(0, 3, 1, 2)


def signed_votes(pixels: Tensor) -> Tensor:
    return orientation_votes(
        pixels.to(torch.float32, memory_format=torch.contiguous_format), 2 * BINS, 2 * math.pi, 0
    )


def cell_histograms(votes: Tensor, cell: int) -> Tensor:
    """Felzenszwalb et al., "Object Detection with Discriminatively Trained Part-Based Models", 2010, section 6.

    `signed_votes` -> [N, 31, H / cell, W / cell]: 18 signed and 9 unsigned orientations, and the energy under each of
    the four blocks that hold the cell.
    """
    signed = pooled(F.pad(votes, (cell // 2,) * 4), _triangle(cell, cell)[None])[:, :, :, 0, :, 0]
    unsigned = signed[:, :BINS] + signed[:, BINS:]
    energy = F.pad(unsigned.square().sum(1, keepdim=True), (1, 1, 1, 1), mode="replicate")
    scales = (F.avg_pool2d(energy, 2, stride=1, divisor_override=1) + 1e-4).rsqrt()
    both, (rows, columns) = torch.cat([signed, unsigned], 1), signed.shape[2:]
    each = [
        (both * scales[..., y : y + rows, x : x + columns]).clamp_(max=CLIP) for y in (0, 1) for x in (0, 1)
    ]
    textures = [part[:, : 2 * BINS].sum(1, keepdim=True) / math.sqrt(2 * BINS) for part in each]
    return torch.cat([sum(each[1:], each[0]) / 2, *textures], 1)
