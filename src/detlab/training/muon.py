"""Jordan et al., "Muon", 2024: a weight matrix moves along its momentum with all singular values made equal.

So rare directions are learned as soon as common ones. As in Liu et al., "Muon is Scalable for LLM Training", 2025, the
update is scaled to the size of AdamW's, so that one rate and one weight decay serve both.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the paper's quintic, which lifts small singular values quickly
ITERATIONS = 5
ADAMW_SIZE = 0.2  # the usual root mean square of its update
NARROWEST = 16  # an output layer or a depthwise kernel has too few directions to balance


def suits_muon(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) >= NARROWEST


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-20)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Muon for the groups that say `muon`, and AdamW for the rest. Both obey `guard_step`."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"] if group["muon"] else ():
                if weight.grad is not None:
                    self._move(weight, weight.grad, group)
                    weight.grad = None  # so that AdamW passes it by
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        scale, broken = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        taken = weight.new_ones(()) if broken is None else (broken == 0).float()
        gradient = (gradient if scale is None else gradient / scale).nan_to_num(0, 0, 0)
        if not (state := self.state[weight]):  # AdamW expects a step in every state that it loads
            state |= {"momentum": torch.zeros_like(weight), "step": weight.new_zeros(())}
        momentum, beta = state["momentum"], group["betas"][0]
        momentum.lerp_(gradient, taken * (1 - beta))
        direction = gradient.lerp(momentum, beta).flatten(1)  # Nesterov's
        update = orthogonalised(direction).view(weight.shape) * (ADAMW_SIZE * max(direction.shape) ** 0.5)
        weight -= update.add(weight, alpha=group["weight_decay"]) * (taken * group["lr"])
