"""Fused optimisers, and clipping and skipping their steps without waiting for the device."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.ops.deformable import STEERS
from detlab.training.muon import Muon, suits_muon
from detlab.training.schedule import Schedule

HE_FILTER_NORM = 2**0.5
STEERING_FACTOR = 0.03
"""Of the rate. Adam moves all of a steering layer's weights at once, and with frozen norms SAC then diverges."""


def build_optimizer(detector: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Each group's `full_lr` is its rate before warm-up and decay."""
    grouped: dict[tuple[bool, bool, bool], list[Tensor]] = {}
    backbones = [module for module in detector.modules() if isinstance(module, Backbone)]
    in_backbones = {parameter for backbone in backbones for parameter in backbone.parameters()}
    steering = {
        p for layer in detector.modules() if getattr(layer, STEERS, False) for p in layer.parameters()
    }
    for parameter in detector.parameters():
        if parameter.requires_grad:
            grouped.setdefault(
                (parameter in in_backbones, parameter.ndim > 1, parameter in steering), []
            ).append(parameter)
    groups: list[dict[str, Any]] = []
    for (in_backbone, are_weights, steers), parameters in grouped.items():
        factor = schedule.backbone_lr_factor if in_backbone else 1.0
        if factor == "auto":
            factor = _relative_scale(parameters) if are_weights and backbones[0].pretrained else 1.0
        if steers and schedule.optimizer != "sgd":
            factor *= STEERING_FACTOR
        decay = schedule.weight_decay if are_weights or schedule.decays_biases else 0.0
        lr = schedule.lr * factor
        groups.append({"params": parameters, "lr": lr, "full_lr": lr, "weight_decay": decay})
    if schedule.optimizer == "muon":
        # A pretrained backbone's wide layers would cost much to orthogonalise, and have little left to learn.
        def by_muon(weight: Tensor) -> bool:
            return suits_muon(weight) and weight not in steering and weight not in in_backbones

        groups = [
            group | {"params": chosen, "muon": muon}
            for group in groups
            for muon in (True, False)
            if (chosen := [weight for weight in group["params"] if by_muon(weight) == muon])
        ]
        return Muon(groups, betas=(schedule.momentum, schedule.beta2), fused=True)
    if schedule.optimizer != "sgd":
        adam = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
        return adam(groups, betas=(schedule.momentum, schedule.beta2), fused=True)
    optimizer = torch.optim.SGD(groups, momentum=schedule.momentum, nesterov=schedule.nesterov, fused=True)
    if schedule.momentum:
        # The fused kernel fills these at its first step, and leaves them uninitialised if that step is skipped.
        for tensor in chain.from_iterable(grouped.values()):
            optimizer.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return optimizer


def set_rates(optimizer: torch.optim.Optimizer, lr_factor: float, momentum: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["full_lr"] * lr_factor
        group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})


def _relative_scale(weights: list[Tensor]) -> float:
    """How much larger than freshly initialised filters these are.

    Adam moves a weight by about the rate whatever its size, and a norm layer leaves that size free: published
    ImageNet weights of one network differ eightfold in it.
    """
    norms = torch.stack([weight.detach().flatten(1).norm(dim=1).mean() for weight in weights])
    norms = norms[norms > 0]  # DCN and SAC add weights that start at zero
    return min(max(float(norms.median()) / HE_FILTER_NORM, 0.25), 5.0) if len(norms) else 1.0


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
