"""What DETR and RT-DETR share: their loss, and the reading of their answers."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn

from detlab.models.detector import Detector, without_padding
from detlab.models.parts import Parts
from detlab.models.query.set_loss import Answers, ClassCost, Objects, SetLoss, as_corners
from detlab.ops.boxes import clip
from detlab.structures import Batch, Detections


def perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def class_layer(width: int, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(width, len(bias))
    layer.bias = nn.Parameter(bias)
    return layer


class QueryDetector(Detector):
    family = "query"
    sees_padding = True
    static_methods: tuple[str, ...] = ("neck.extract",)

    def __init__(
        self,
        parts: Parts,
        class_cost: ClassCost,
        queries: int,
        l1_weight: float,
        no_object_weight: float | None,
        score_threshold: float,
    ) -> None:
        super().__init__()
        self.set_loss = SetLoss(parts.class_loss(), parts.box_loss(), class_cost, l1_weight, no_object_weight)
        self.most_objects, self.suppression, self.score_threshold = (
            queries,
            parts.suppression(),
            score_threshold,
        )

    @abstractmethod
    def forward(self, batch: Batch, every_layer: bool = True) -> Answers: ...

    @abstractmethod
    def candidates(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """One image's [Q, C] -> the queries and the labels that may become detections."""

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        answers = self(batch)
        with torch.autocast(batch.images.device.type, enabled=False):
            return self.set_loss(answers, Objects.of(batch))

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return without_padding(batch, lambda exact: self.detect(self(exact, every_layer=False), exact.sizes))

    def detect(self, answers: Answers, sizes: Tensor) -> list[Detections]:
        detections = []
        for scores, boxes, size in zip(
            self.set_loss.class_loss.scores(answers.logits[-1]),
            as_corners(answers.boxes[-1]),
            sizes,
            strict=True,
        ):
            queries, labels = self.candidates(scores)
            found = Detections(
                clip(boxes[queries] * size.flip(0).repeat(2), size), scores[queries, labels], labels
            )
            passed = found.at(found.scores > self.score_threshold)
            detections.append(self.suppression(passed, self.score_threshold, self.max_dets))
        return detections
