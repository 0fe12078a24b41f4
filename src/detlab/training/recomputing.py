"""Activation checkpointing: a block keeps only its input, and runs again in the backward pass.

Chen et al., "Training Deep Nets with Sublinear Memory Cost", 2016.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from detlab.models.backbones.base import Backbone

LAYERS_IN_A_BLOCK = range(2, 9)  # with weights; one alone would save nothing


def recompute_backbones(detector: nn.Module) -> int:
    """Returns the number of blocks. The weights keep their names, so checkpoints are the same either way."""
    backbones = [module for module in detector.modules() if isinstance(module, Backbone)]
    blocks = {block for backbone in backbones for part in backbone.children() for block in _blocks(part)}
    for block in blocks:
        vars(block)["forward"] = partial(_recomputed, block, block.forward)
    return len(blocks)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The largest modules that are small enough, and that learn."""
    layers = sum(isinstance(layer, nn.Conv2d | nn.Linear) for layer in module.modules())
    if layers in LAYERS_IN_A_BLOCK and not isinstance(module, nn.ModuleList):
        if any(parameter.requires_grad for parameter in module.parameters()):
            yield module
    else:
        for child in module.children():
            yield from _blocks(child)


def _recomputed(block: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    # A recursive neck's feedback comes through hooks, which would be gone by the second run.
    hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in block.modules())
    if hooked or not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    if torch.compiler.is_compiling():  # a compiled program changes each buffer once anyway
        return checkpoint(forward, *args, use_reentrant=False, **kwargs)
    contexts = lambda: (nullcontext(), _statistics_kept(block))  # noqa: E731
    return checkpoint(forward, *args, use_reentrant=False, context_fn=contexts, **kwargs)


@contextmanager
def _statistics_kept(block: nn.Module) -> Iterator[None]:
    """Batch norms must not count the same batch twice."""
    norms = {layer: layer.momentum for layer in block.modules() if isinstance(layer, _BatchNorm)}
    for norm in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
