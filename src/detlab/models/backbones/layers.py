"""Freezing a classification network's early stages, and giving it our convolutions and the chosen norm."""

import math
from typing import Literal

from torch import nn

from detlab.errors import DetlabError
from detlab.models.backbones.wiring import read_wiring
from detlab.ops.convolution import Conv2d, FrozenNorm

NormKind = Literal["batch", "frozen", "sync", "group"]


def adapt_layers(network: nn.Module, frozen_stages: int, norm: NormKind) -> None:
    """`network` returns the output of each stage, the stem's first."""
    wiring = read_wiring(network)
    stages = wiring.parameters_behind
    if frozen_stages > len(stages):
        raise DetlabError(
            f"backbone.frozen_stages={frozen_stages} is too many; this backbone uses {len(stages)}."
        )
    trainable = stages[-1] - stages[frozen_stages - 1] if frozen_stages else stages[-1]
    for parameter in network.parameters():
        parameter.requires_grad_(parameter in trainable)

    absorbed = set(wiring.norm_after.values())
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d:
            after = wiring.norm_after.get(layer)
            network.set_submodule(name, Conv2d.like(layer, None if after is None else _convert(after, norm)))
        elif isinstance(layer, nn.BatchNorm2d):
            # timm keeps the activation inside its norm layers.
            steps = [*([] if layer in absorbed else [_convert(layer, norm)]), *layer.children()]
            network.set_submodule(name, nn.Sequential(*steps))


def _convert(layer: nn.BatchNorm2d, kind: NormKind) -> nn.Module:
    if kind == "frozen" or not layer.weight.requires_grad:
        return FrozenNorm(layer)
    channels = layer.num_features
    converted: nn.Module
    if kind == "group":
        converted = nn.GroupNorm(math.gcd(32, channels), channels, layer.eps)
    else:
        # `sync` is batch normalisation too, until the trainer knows that there are several devices.
        converted = nn.BatchNorm2d(channels, layer.eps, layer.momentum)
    converted.load_state_dict({name: layer.state_dict()[name] for name in converted.state_dict()})
    return converted
