"""Zhu et al., "Deformable DETR", 2021: a query reads a few points of each level, around its own box."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.attention import check_heads, linear


class Pyramid(NamedTuple):
    tokens: Tensor  # [B, N, width] the levels end to end, each row by row
    shapes: list[tuple[int, int]]  # each level's rows and columns
    covered: Tensor  # [B, levels, 2] the share of each level's width and height that the image covers


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        check_heads(width, heads)
        self.heads, self.levels, self.points = heads, levels, points
        self.offsets = nn.Linear(width, heads * levels * points * 2)
        self.weights = nn.Linear(width, heads * levels * points)
        self.value, self.output = linear(width, width), linear(width, width)
        for parameter in (self.offsets.weight, *self.weights.parameters()):
            nn.init.zeros_(parameter)
        # Each head starts on a ray of its own, with its last point on the box's edge.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        rays = F.normalize(torch.stack([angles.cos(), angles.sin()], -1), p=math.inf, dim=-1)
        starts = rays[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.offsets.bias = nn.Parameter(starts.expand(-1, levels, -1, -1).flatten().clone())

    def forward(self, queries: Tensor, boxes: Tensor, pyramid: Pyramid) -> Tensor:
        """Queries [B, Q, width], and their boxes [B, Q, 4] as centres and sizes in shares of the image."""
        centres, sizes = boxes[:, :, None, None, None].split(2, dim=-1)
        offsets = self.offsets(queries).float().unflatten(-1, (self.heads, self.levels, self.points, 2))
        places = (centres + offsets * sizes / (2 * self.points)) * pyramid.covered[:, None, None, :, None]
        # From here the heads are part of the batch: [B heads, Q, levels, points, 2].
        grids = (2 * places - 1).transpose(1, 2).flatten(0, 1)
        weights = self.weights(queries).float().unflatten(-1, (self.heads, -1)).softmax(-1)
        weights = weights.transpose(1, 2).reshape(len(grids), 1, -1, self.levels, self.points)
        values = self.value(pyramid.tokens).float().mT.reshape(len(grids), -1, pyramid.tokens.shape[1])
        maps = values.split([rows * columns for rows, columns in pyramid.shapes], dim=2)
        read = [
            (F.grid_sample(x.unflatten(2, shape), grid, align_corners=False) * weight).sum(-1)
            for x, shape, grid, weight in zip(
                maps, pyramid.shapes, grids.unbind(2), weights.unbind(3), strict=True
            )
        ]
        return self.output(sum(read[1:], read[0]).view(len(queries), -1, queries.shape[1]).mT)
