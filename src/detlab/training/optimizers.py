"""Fused optimisers, and clipping and skipping their steps without waiting for the device."""

from itertools import chain

import torch
from torch import Tensor, nn

from detlab.training.schedule import Schedule

HE_FILTER_NORM = 2**0.5


def build_optimizer(detector: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Each group's `full_lr` is its rate before warm-up and decay."""
    grouped: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, parameter in detector.named_parameters():
        if parameter.requires_grad:
            grouped.setdefault((name.startswith("backbone."), parameter.ndim > 1), []).append(parameter)
    groups = []
    for (in_backbone, are_weights), parameters in grouped.items():
        factor = schedule.backbone_lr_factor if in_backbone else 1.0
        if factor == "auto":
            factor = _relative_scale(parameters) if are_weights else 1.0
        # AdamW's decay is far stronger than the SGD recipes', too strong for biases and norms.
        decay = schedule.weight_decay if are_weights or schedule.optimizer != "adamw" else 0.0
        lr = schedule.lr * factor
        groups.append({"params": parameters, "lr": lr, "full_lr": lr, "weight_decay": decay})
    if schedule.optimizer == "adamw":
        return torch.optim.AdamW(groups, betas=(schedule.momentum, 0.999), fused=True)
    optimizer = torch.optim.SGD(groups, momentum=schedule.momentum, fused=True)
    if schedule.momentum:
        # The fused kernel fills these at its first step, and leaves them uninitialised if that step is skipped.
        for tensor in chain.from_iterable(grouped.values()):
            optimizer.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return optimizer


def _relative_scale(weights: list[Tensor]) -> float:
    """How much larger than freshly initialised filters these are.

    Adam moves a weight by about the rate whatever its size, and a norm layer leaves that size free: published
    ImageNet weights of one network differ eightfold in it.
    """
    norms = torch.stack([weight.detach().flatten(1).norm(dim=1).mean() for weight in weights])
    return min(max(float(norms.median()) / HE_FILTER_NORM, 0.25), 5.0)


def guard_step(
    optimizer: torch.optim.Optimizer, max_norm: float | None, loss_scale: Tensor | float
) -> Tensor:
    """Have the next step clip the gradients, or do nothing if they are not finite. Returns their norm.

    Fused kernels read `grad_scale` and `found_inf` on the device, which is how a GradScaler steers them too.
    """
    gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
    norm = nn.utils.get_total_norm(gradients) / loss_scale
    controls = {"found_inf": (~norm.isfinite()).float()}
    if max_norm is not None:
        controls["grad_scale"] = (norm / max_norm).clamp(min=1)
    vars(optimizer).update(controls)
    return norm
