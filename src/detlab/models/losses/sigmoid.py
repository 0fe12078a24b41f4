"""Losses that score each class alone. They differ in a positive's term, and in how little an easy negative costs.

Nearly every logit is a negative. So we score them all as negatives, with no one-hot target, and then
exchange that term for the positive one at each prior's own class.
"""

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from detlab.models.losses.classification import ClassificationLoss, ClassTargets
from detlab.ops.fast_path import fast_path_enabled
from detlab.structures import BACKGROUND

type Prior = Annotated[float, Field(gt=0, lt=1)] | Literal["auto"]
"""The score that every class starts at. `auto` is 0.01, or about an even share where all priors are objects."""

HEAT_POWER = 4  # CornerNet's beta


class SigmoidLoss(ClassificationLoss):
    """A negative costs -`negative_weight` p^`gamma` log(1 - p)."""

    def __init__(
        self, num_classes: int, background: bool, prior: Prior, negative_weight: float, gamma: float
    ) -> None:
        super().__init__(num_classes, background)
        self.prior = (0.01 if background else 1 / (num_classes + 1)) if prior == "auto" else prior
        self.negative_weight, self.gamma = negative_weight, gamma

    @abstractmethod
    def positive_term(self, logits: Tensor, quality: Tensor) -> Tensor: ...

    def initial_bias(self) -> Tensor:
        return torch.full((self.num_classes,), math.log(self.prior / (1 - self.prior)))

    def forward(self, logits: Tensor, targets: ClassTargets) -> Tensor:
        quality = torch.ones_like(targets.weights) if targets.quality is None else targets.quality
        if targets.heat is not None:
            logits = logits.float()
            negatives = (
                self.negative_weight * (1 - targets.heat) ** HEAT_POWER * focal_term(logits, self.gamma)
            )
            terms = torch.where(targets.heat == 1, self.positive_term(logits, quality[..., None]), negatives)
            return (terms.sum(-1) * targets.weights).sum(1)
        if fast_path_enabled():
            negatives = _SummedFocalTerms.apply(logits, self.gamma)
        else:
            negatives = focal_term(logits.float(), self.gamma).sum(-1)
        own = logits.gather(-1, targets.labels.clamp(min=0)[..., None]).squeeze(-1).float()
        exchange = self.positive_term(own, quality) - self.negative_weight * focal_term(own, self.gamma)
        terms = self.negative_weight * negatives + torch.where(targets.labels == BACKGROUND, 0, exchange)
        return (terms * targets.weights).sum(1)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.float().sigmoid()


class BinaryCrossEntropy(SigmoidLoss):
    def __init__(self, num_classes: int, background: bool, *, prior: Prior = "auto") -> None:
        super().__init__(num_classes, background, prior, negative_weight=1, gamma=0)

    def positive_term(self, logits: Tensor, quality: Tensor) -> Tensor:
        return F.softplus(-logits)


def focal_term(logits: Tensor, gamma: float) -> Tensor:
    """-p^gamma log(1 - p). The power goes through the logarithm, whose gradient stays finite for gamma < 1."""
    return torch.exp(gamma * F.logsigmoid(logits)) * F.softplus(logits)


class _SummedFocalTerms(torch.autograd.Function):
    """`focal_term(...).sum(-1)`, keeping its derivative instead of four tensors the size of the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, gamma: float) -> Tensor:
        rows = logits.flatten(0, -2)
        sums = torch.empty(len(rows), device=rows.device)
        slopes = torch.empty_like(rows)
        # On the CPU, a piece that fits the cache makes one trip to memory instead of ten.
        step = max(1, (2**17 if rows.is_cpu else 2**26) // rows.shape[1])
        for piece, total, slope in zip(rows.split(step), sums.split(step), slopes.split(step), strict=True):
            x = piece.float()
            p, entropy = x.sigmoid(), F.softplus(x)
            focus = p.pow(gamma)
            torch.sum(focus * entropy, dim=1, out=total)
            torch.mul(focus, p.addcmul_(entropy, 1 - p, value=gamma), out=slope)
        ctx.save_for_backward(slopes.view_as(logits))
        return sums.view(logits.shape[:-1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (slopes,) = ctx.saved_tensors
        return slopes * gradient[..., None].to(slopes.dtype), None
