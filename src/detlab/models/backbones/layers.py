"""Freezing a classification network's early stages, and giving it our convolutions and the chosen norm."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

from torch import nn

from detlab.errors import DetlabError
from detlab.models.backbones.wiring import Wiring
from detlab.models.layers import BatchNorm
from detlab.ops.convolution import Conv2d, FrozenNorm

type NormKind = Literal["batch", "frozen", "sync", "group"]
type MakeConv = Callable[[nn.Conv2d, nn.Module | None], nn.Module]


def freeze_stages(network: nn.Module, wiring: Wiring, count: int) -> None:
    """Parameters that no output depends on are frozen too, since DDP expects a gradient for all others."""
    stages = wiring.parameters_behind
    if count > len(stages):
        raise DetlabError(f"backbone.frozen_stages={count} is too many; this backbone uses {len(stages)}.")
    trainable = set().union(*stages).difference(*stages[:count])
    for parameter in network.parameters():
        parameter.requires_grad_(parameter in trainable)


def spatial_convolutions(network: nn.Module, wiring: Wiring, last_stages: int) -> list[nn.Conv2d]:
    """The trainable 3x3 convolutions of the last stages, or the larger ones if there are none (ConvNeXt)."""
    stages = wiring.parameters_behind
    early = set().union(*stages[: len(stages) - last_stages])
    convs = [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and layer.weight.requires_grad
        and layer.weight not in early
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
        # Not 1x1 convolutions, nor those that cut an image into patches.
        and all(size % 2 and size > step for size, step in zip(layer.kernel_size, layer.stride, strict=True))
    ]
    return [conv for conv in convs if conv.kernel_size == (3, 3)] or convs


def convert_layers(
    network: nn.Module, wiring: Wiring, norm: NormKind, makers: Mapping[nn.Module, MakeConv]
) -> None:
    """`makers` says which convolutions become something other than a plain `Conv2d`."""
    absorbed = set(wiring.norm_after.values())
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d:
            after = wiring.norm_after.get(layer)
            make = makers.get(layer, Conv2d.like)
            network.set_submodule(name, make(layer, None if after is None else _convert(after, norm)))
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
        converted = BatchNorm(channels, layer.eps, layer.momentum)
    converted.load_state_dict({name: layer.state_dict()[name] for name in converted.state_dict()})
    return converted
