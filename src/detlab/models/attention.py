"""The transformer's layers (Vaswani et al., 2017), on PyTorch's fused attention. Tokens are [B, N, width]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detlab.errors import DetlabError
from detlab.models.layers import Activation

TEMPERATURE = 10_000


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise DetlabError(f"A width of {width} does not divide among {heads} heads; change one or the other.")


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        check_heads(width, heads)
        self.heads = heads
        self.query, self.key, self.value, self.output = (linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` says which keys each query may read, and broadcasts to [B, heads, queries, keys]."""
        query, key, value = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(queries), self.key(keys), self.value(values))
        )
        return self.output(
            F.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)
        )


class Residual(nn.Module):
    """norm(x + layer(inputs)). This is the only place with dropout, so that attention itself stays fused."""

    def __init__(self, layer: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.layer, self.dropout, self.norm = layer, nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, *inputs: object) -> Tensor:
        return self.norm(x + self.dropout(self.layer(*inputs)))


def feed_forward(width: int, hidden: int, dropout: float, activation: Activation = nn.ReLU) -> Residual:
    return Residual(nn.Sequential(linear(width, hidden), activation(), linear(hidden, width)), width, dropout)


class SelfAttention(Residual):
    """Positions join the queries and the keys, and never the values."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(Attention(width, heads), width, dropout)

    def forward(self, x: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:  # type: ignore[override]
        placed = x + positions
        return super().forward(x, placed, placed, x, visible)


class EncoderLayer(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float = 0.0, activation: Activation = nn.ReLU
    ) -> None:
        super().__init__()
        self.self_attention = SelfAttention(width, heads, dropout)
        self.feed_forward = feed_forward(width, hidden, dropout, activation)

    def forward(self, x: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.self_attention(x, positions, visible)
        return self.feed_forward(x, x)


def as_tokens(x: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, H W, C]."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def sine_positions(ys: Tensor, xs: Tensor, width: int, interleaved: bool) -> Tensor:
    """Places [..., H] and [..., W] -> [..., H W, width]: waves of y in one half, and of x in the other.

    A half holds its sines and then its cosines, unless they are `interleaved`.
    """
    count = -(-width // 4)
    frequencies = TEMPERATURE ** -(torch.arange(count, device=ys.device) / count)
    down, across = (
        torch.stack([angles.sin(), angles.cos()], -1 if interleaved else -2).flatten(-2)
        for angles in (ys[..., :, None, None] * frequencies, xs[..., None, :, None] * frequencies)
    )
    return torch.cat(torch.broadcast_tensors(down, across), -1).flatten(-3, -2)[..., :width]
