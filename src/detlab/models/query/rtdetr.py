"""RT-DETR. Zhao et al., "DETRs Beat YOLOs on Real-time Object Detection", 2024. Its encoder is `neck=hybrid`.

The paper stretches every image to a square. Boxes here are shares of the image's own size, so padding does no harm.
"""

from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.attention import Residual, SelfAttention, as_tokens, feed_forward, linear
from detlab.models.dense.assigners.base import at_slots
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.layers import conv_norm
from detlab.models.parts import Parts
from detlab.models.query.deformable import DeformableAttention, Pyramid
from detlab.models.query.denoising import NoisyQueries, noisy_queries
from detlab.models.query.detector import QueryDetector, class_layer, perceptron
from detlab.models.query.set_loss import Answers, Objects
from detlab.settings import Share
from detlab.structures import Batch

ANCHOR_SIDE = 0.05  # of the image, on the finest level
ANCHOR_MARGIN = 0.01  # a cell nearer the image's edge than this has no anchor
NO_ANCHOR = 20.0  # a logit
EPSILON = 1e-5


def focal_cost(probability: Tensor) -> Tensor:
    """What the focal loss gains if the query is a positive rather than a negative, at the paper's weight of 2."""
    as_positive = -0.25 * (1 - probability) ** 2 * (probability + 1e-8).log()
    as_negative = -0.75 * probability**2 * (1 - probability + 1e-8).log()
    return 2 * (as_positive - as_negative)


class Head(nn.Module):
    """Classes, and a change to the box in logits, which starts at zero."""

    def __init__(self, width: int, class_bias: Tensor) -> None:
        super().__init__()
        self.classes, self.boxes = class_layer(width, class_bias.clone()), perceptron(width, width, width, 4)
        for parameter in self.boxes[-1].parameters():
            nn.init.zeros_(parameter)

    def refined(self, x: Tensor, box_logits: Tensor) -> Tensor:
        return (box_logits + self.boxes(x).float()).sigmoid()


class DecoderLayer(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, levels: int, points: int, class_bias: Tensor
    ) -> None:
        super().__init__()
        self.self_attention = SelfAttention(width, heads, 0)
        self.cross_attention = Residual(DeformableAttention(width, heads, levels, points), width, 0)
        self.feed_forward = feed_forward(width, hidden, 0)
        self.head = Head(width, class_bias)

    def forward(
        self, x: Tensor, positions: Tensor, boxes: Tensor, pyramid: Pyramid, visible: Tensor | None
    ) -> Tensor:
        x = self.self_attention(x, positions, visible)
        x = self.cross_attention(x, x + positions, boxes, pyramid)
        return self.feed_forward(x, x)


class Selection(NamedTuple):
    features: Tensor  # [B, Q, width]
    logits: Tensor
    boxes: Tensor


class RTDETR(QueryDetector):
    def __init__(
        self,
        parts: Parts,
        *,
        min_level: LevelNumber = 3,
        max_level: LevelNumber = 5,
        width: PositiveInt = 256,
        encoder_width: PositiveInt | None = None,
        heads: PositiveInt = 8,
        hidden: PositiveInt = 1024,
        decoder_layers: PositiveInt = 3,
        points: PositiveInt = 4,
        queries: PositiveInt = 300,
        denoising: NonNegativeInt = 100,
        l1_weight: NonNegativeFloat = 5.0,
        no_object_weight: PositiveFloat | None = None,
        score_threshold: Share = 0.01,
    ) -> None:
        """The neck is `encoder_width` wide, if that differs. Each head reads `points` of each level."""
        super().__init__(parts, focal_cost, queries, l1_weight, no_object_weight, score_threshold)
        strides, bias = strides_of(min_level, max_level), self.set_loss.class_loss.initial_bias()
        self.backbone, self.neck = parts.features(strides, encoder_width or width, any_width=True)
        self.projections = nn.ModuleList(conv_norm(level.channels, width, 1) for level in self.neck.levels)
        self.selector = nn.Sequential(linear(width, width), nn.LayerNorm(width))
        self.selector_head, self.positions = Head(width, bias), perceptron(4, 2 * width, width)
        self.decoder = nn.ModuleList(
            DecoderLayer(width, heads, hidden, len(strides), points, bias) for _ in range(decoder_layers)
        )
        self.queries, self.denoising = queries, denoising
        self.label_embedding = nn.Embedding(parts.num_classes, width) if denoising else None

    def forward(self, batch: Batch, every_layer: bool = True, noisy: NoisyQueries | None = None) -> Answers:
        """With `every_layer`, the selection's own answers come first. Any noisy queries follow the ordinary ones."""
        pyramid, anchors = self.encode(batch)
        selected = self.select(pyramid.tokens, anchors)
        x, boxes, visible = selected.features.detach(), selected.boxes, None
        logits = selected.logits
        if noisy and self.label_embedding:
            visible = noisy.visible(x.shape[1])
            x = torch.cat([x, self.label_embedding(noisy.labels) * noisy.real[..., None]], 1)
            boxes = torch.cat([boxes, noisy.boxes], 1)
            logits = nn.functional.pad(logits, (0, 0, 0, len(noisy.groups)))
        answers = [(logits, boxes)] if every_layer else []
        for layer in self.decoder:
            assert isinstance(layer, DecoderLayer)
            given = boxes.detach()
            x = layer(x, self.positions(given), given, pyramid, visible)
            boxes = layer.head.refined(x, given.logit(EPSILON))
            if every_layer or layer is self.decoder[-1]:
                answers.append((layer.head.classes(x), boxes))
        return Answers(*map(torch.stack, zip(*answers, strict=True)))

    def encode(self, batch: Batch) -> tuple[Pyramid, Tensor]:
        """Also each token's anchor [B, N, 4]: a box on its cell, twice as large on each level as on the last."""
        maps = self.neck.extract(self.backbone, batch.images, batch.sizes)
        heights, widths = batch.sizes.split(1, dim=1)
        tokens, anchors, covered = [], [], []
        for index, (project, x, level) in enumerate(
            zip(self.projections, maps, self.neck.levels, strict=True)
        ):
            rows, columns = x.shape[2:]
            ys, xs = ((torch.arange(side, device=x.device) + 0.5) * level.stride for side in (rows, columns))
            centres = torch.stack(
                torch.broadcast_tensors((xs / widths)[:, None], (ys / heights)[..., None]), -1
            )
            anchors.append(nn.functional.pad(centres.flatten(1, 2), (0, 2), value=ANCHOR_SIDE * 2**index))
            covered.append(torch.cat([widths / columns, heights / rows], 1) / level.stride)
            tokens.append(as_tokens(project(x)))
        shapes = [(x.shape[2], x.shape[3]) for x in maps]
        return Pyramid(torch.cat(tokens, 1), shapes, torch.stack(covered, 1)), torch.cat(anchors, 1)

    def select(self, tokens: Tensor, anchors: Tensor) -> Selection:
        """The tokens with the best scores become the queries. Only they need a gradient, so they are run again."""
        usable = ((anchors > ANCHOR_MARGIN) & (anchors < 1 - ANCHOR_MARGIN)).all(-1, keepdim=True)
        tokens, head = tokens * usable, self.selector_head
        with torch.no_grad():
            scores = self.set_loss.class_loss.scores(head.classes(self.selector(tokens))).amax(-1)
        best = scores.topk(min(self.queries, scores.shape[1])).indices
        x = self.selector(at_slots(tokens, best))
        box_logits = at_slots(torch.where(usable, anchors.logit(), NO_ANCHOR), best)
        return Selection(x, head.classes(x), head.refined(x, box_logits))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if not self.denoising:
            return super().loss(batch)
        objects = Objects.of(batch)
        noisy = noisy_queries(objects, self.denoising, self.set_loss.class_loss.num_classes)
        answers, start = self(batch, noisy=noisy), -len(noisy.groups)
        with torch.autocast(batch.images.device.type, enabled=False):
            terms = self.set_loss(Answers(*(each[:, :, :start] for each in answers)), objects)
            denoised = Answers(*(each[1:, :, start:] for each in answers))
            queries, real = (each.expand(len(self.decoder), -1, -1) for each in (noisy.queries, noisy.real))
            errors = self.set_loss.terms(denoised, noisy.objects, queries, real)
        return terms | {"denoising": torch.stack(list(errors.values())).sum()}

    def candidates(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The best pairs of query and class, so one query may give several."""
        best = scores.flatten().topk(min(max(self.queries, self.max_dets), scores.numel())).indices
        return best // scores.shape[1], best % scores.shape[1]
