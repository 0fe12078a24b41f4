"""DETR. Carion et al., "End-to-End Object Detection with Transformers", 2020.

Dropout acts on each layer's output alone, and not inside attention or the feed-forward network.
"""

import math
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.attention import (
    Attention,
    EncoderLayer,
    Residual,
    SelfAttention,
    as_tokens,
    feed_forward,
    sine_positions,
)
from detlab.models.dense.levels import LevelNumber
from detlab.models.parts import Parts
from detlab.models.query.detector import QueryDetector, class_layer, perceptron
from detlab.models.query.set_loss import Answers
from detlab.settings import Share
from detlab.structures import Batch


class Memory(NamedTuple):
    values: Tensor  # [B, N, width] the encoder's output
    keys: Tensor  # the same with their positions
    visible: Tensor | None  # [B, 1, 1, N] false for padding


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = SelfAttention(width, heads, dropout)
        self.cross_attention = Residual(Attention(width, heads), width, dropout)
        self.feed_forward = feed_forward(width, hidden, dropout)

    def forward(self, x: Tensor, queries: Tensor, memory: Memory) -> Tensor:
        x = self.self_attention(x, queries)
        x = self.cross_attention(x, x + queries, memory.keys, memory.values, memory.visible)
        return self.feed_forward(x, x)


class DETR(QueryDetector):
    open_ended = ("queries",)

    static_methods = ("forward",)

    def __init__(
        self,
        parts: Parts,
        *,
        level: LevelNumber = 5,
        width: PositiveInt = 256,
        heads: PositiveInt = 8,
        hidden: PositiveInt = 2048,
        encoder_layers: NonNegativeInt = 6,
        decoder_layers: PositiveInt = 6,
        queries: PositiveInt = 100,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        l1_weight: NonNegativeFloat = 5.0,
        no_object_weight: PositiveFloat | None = None,
        score_threshold: Share = 0.01,
    ) -> None:
        """`no_object_weight` is by default 0.1 under a softmax, and otherwise 1."""
        # The cost is the probability itself, not its logarithm.
        super().__init__(parts, torch.neg, queries, l1_weight, no_object_weight, score_threshold)
        self.backbone, self.neck = parts.features([2**level], width)
        self.encoder = nn.ModuleList(
            EncoderLayer(width, heads, hidden, dropout) for _ in range(encoder_layers)
        )
        self.decoder = nn.ModuleList(
            DecoderLayer(width, heads, hidden, dropout) for _ in range(decoder_layers)
        )
        self.queries, self.norm = nn.Parameter(torch.randn(queries, width)), nn.LayerNorm(width)
        self.classes = class_layer(width, self.set_loss.class_loss.initial_bias())
        self.boxes = perceptron(width, width, width, 4)

    def forward(self, batch: Batch, every_layer: bool = True) -> Answers:
        memory = self.encode(batch)
        x = self.queries.new_zeros(len(batch.images), *self.queries.shape)
        layers = [x := layer(x, self.queries, memory) for layer in self.decoder]
        x = self.norm(torch.stack(layers) if every_layer else x[None])
        # In 16 bits, a box's place would be rounded to several pixels.
        with torch.autocast(x.device.type, enabled=False):
            return Answers(self.classes(x.float()), self.boxes(x.float()).sigmoid())

    def encode(self, batch: Batch) -> Memory:
        (features,) = self.neck.extract(self.backbone, batch.images, batch.sizes)
        ys, xs = (torch.arange(1, side + 1, device=features.device) for side in features.shape[2:])
        # The cells that each image covers. Its positions run to 2 pi over those, whatever the padding.
        rows, columns = (batch.sizes / self.neck.levels[0].stride).ceil().split(1, dim=1)
        rows, columns = rows.clamp(max=len(ys)), columns.clamp(max=len(xs))
        turns = 2 * math.pi * ys / rows, 2 * math.pi * xs / columns
        positions = sine_positions(*turns, features.shape[1], interleaved=True)
        visible = ((ys <= rows)[:, :, None] & (xs <= columns)[:, None]).flatten(1)[:, None, None]
        x = as_tokens(features)
        for layer in self.encoder:
            x = layer(x, positions, visible)
        return Memory(x, x + positions, visible)

    def candidates(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's best class, even where it prefers no object."""
        return torch.arange(len(scores), device=scores.device), scores.argmax(1)
