"""Lin et al., "Focal Loss for Dense Object Detection", 2017: FL = -alpha_t (1 - p_t)^gamma log p_t.

Nearly every logit is a negative. So we score them all as negatives, with no one-hot target, and then
exchange that term for the positive one at each prior's own class.
"""

import math
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from detlab.models.losses.classification import ClassificationLoss
from detlab.ops.fast_path import fast_path_enabled
from detlab.structures import BACKGROUND


class FocalLoss(ClassificationLoss):
    def __init__(
        self,
        num_classes: int,
        *,
        alpha: Annotated[float, Field(ge=0, le=1)] = 0.25,
        gamma: NonNegativeFloat = 2.0,
        prior: Annotated[float, Field(gt=0, lt=1)] = 0.01,
    ) -> None:
        super().__init__()
        self.num_classes, self.alpha, self.gamma, self.prior = num_classes, alpha, gamma, prior

    def initial_bias(self) -> Tensor:
        return torch.full((self.num_classes,), math.log(self.prior / (1 - self.prior)))

    def forward(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        if fast_path_enabled():
            negatives = _SummedNegativeTerms.apply(logits, self.gamma)
        else:
            negatives = _negative_term(logits.float(), self.gamma).sum(-1)
        own = logits.gather(-1, labels.clamp(min=0)[..., None]).squeeze(-1).float()
        exchange = self.alpha * _negative_term(-own, self.gamma) - (1 - self.alpha) * _negative_term(
            own, self.gamma
        )
        per_prior = (1 - self.alpha) * negatives + torch.where(labels == BACKGROUND, 0, exchange)
        return (per_prior * weights).sum(1)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.float().sigmoid()


def _negative_term(logits: Tensor, gamma: float) -> Tensor:
    """-p^gamma log(1 - p). The power goes through the logarithm, whose gradient stays finite for gamma < 1."""
    return torch.exp(gamma * F.logsigmoid(logits)) * F.softplus(logits)


class _SummedNegativeTerms(torch.autograd.Function):
    """`_negative_term(...).sum(-1)`, keeping its derivative instead of four tensors the size of the logits."""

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
