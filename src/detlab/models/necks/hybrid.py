"""Zhao et al., "DETRs Beat YOLOs on Real-time Object Detection", 2024: the efficient hybrid encoder.

Attention runs within the coarsest map alone. Convolutions then fuse the levels, top down and bottom up.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.attention import EncoderLayer, as_tokens, sine_positions
from detlab.models.layers import conv_norm, conv_norm_act, resize_like
from detlab.models.necks.pyramid import Pyramid
from detlab.structures import Level

HEADS, BLOCKS = 8, 3

_unit = partial(conv_norm_act, activation=partial(nn.SiLU, inplace=True))


class RepBlock(nn.Module):
    """Ding et al., "RepVGG", 2021, without the identity branch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide, self.narrow = conv_norm(width, width, 3), conv_norm(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.wide(x) + self.narrow(x))


class FusionBlock(nn.Module):
    """The paper's figure 5: two maps side by side, of which one projection passes the blocks and one skips them."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.entry, self.skip = _unit(2 * width, inner, 1), _unit(2 * width, inner, 1)
        self.blocks = nn.Sequential(*(RepBlock(inner) for _ in range(BLOCKS)))
        self.exit = nn.Identity() if inner == width else _unit(inner, width, 1)

    def forward(self, arriving: Tensor, own: Tensor) -> Tensor:
        x = torch.cat([resize_like(arriving, own), own], dim=1)
        return self.exit(self.blocks(self.entry(x)) + self.skip(x))


class HybridEncoder(Pyramid):
    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        layers: PositiveInt = 1,
        hidden_ratio: PositiveFloat = 4.0,
        expansion: PositiveFloat = 0.5,
    ) -> None:
        """Feed-forward layers are `hidden_ratio` times as wide as the model, and fusion blocks `expansion` times."""
        super().__init__([level.stride for level in given], strides, width)
        self.projections = nn.ModuleList(conv_norm(level.channels, width, 1) for level in given)
        heads, hidden = math.gcd(HEADS, width), max(1, round(hidden_ratio * width))
        self.attention = nn.ModuleList(
            EncoderLayer(width, heads, hidden, activation=nn.GELU) for _ in range(layers)
        )
        steps, inner = range(len(given) - 1), max(1, int(expansion * width))
        self.laterals = nn.ModuleList(_unit(width, width, 1) for _ in steps)
        self.top_down = nn.ModuleList(FusionBlock(width, inner) for _ in steps)
        self.halvings = nn.ModuleList(_unit(width, width, 3, 2) for _ in steps)
        self.bottom_up = nn.ModuleList(FusionBlock(width, inner) for _ in steps)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        *finer, top = (project(x) for project, x in zip(self.projections, maps, strict=True))
        x, passed = self._attended(top), []
        for lateral, fuse, own in zip(self.laterals, self.top_down, reversed(finer), strict=True):
            passed.append(lateral(x))
            x = fuse(passed[-1], own)
        outputs = [x]
        for halve, fuse, own in zip(self.halvings, self.bottom_up, reversed(passed), strict=True):
            outputs.append(fuse(halve(outputs[-1]), own))
        return self.select(outputs)

    def _attended(self, x: Tensor) -> Tensor:
        ys, xs = (torch.arange(side, device=x.device) for side in x.shape[2:])
        tokens, positions = as_tokens(x), sine_positions(ys, xs, x.shape[1], interleaved=False)
        for layer in self.attention:
            tokens = layer(tokens, positions)
        return tokens.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2).to(x.dtype)
