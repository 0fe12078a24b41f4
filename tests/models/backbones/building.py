import timm
import torch
from safetensors.torch import save_file
from torch import nn

from detlab.models.parts import find_part
from detlab.settings import checked_options
from tests import options


def backbone(option, strides=(8, 32), weights=None, **settings):
    """A backbone from its conf file, or else timm's network of that name."""
    listed = option in options.options("backbone")
    config = (
        options.option("backbone", option) if listed else {"name": "timm", "network": option}
    ) | settings
    part = find_part("backbone", config.pop("name"))
    torch.manual_seed(0)
    return part(strides, weights and (lambda _: weights), **checked_options(part, config, "backbone"))


def published(network, folder):
    """The network with norms that are not the identity, and a file of its weights, sorted by name as the hub's."""
    torch.manual_seed(1)
    network = timm.create_model(network) if isinstance(network, str) else network
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1.2)
            layer.running_mean.normal_(std=0.2)
    save_file(network.state_dict(), folder / "weights.safetensors")
    return network.eval(), folder / "weights.safetensors"


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())
