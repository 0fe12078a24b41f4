"""How a network that we did not write is wired, read from the autograd graph of one small forward pass.

Layer names and their order differ between families of networks; the graph does not lie about either.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Wiring:
    norm_after: dict[nn.Module, nn.BatchNorm2d]  # convolutions whose output goes to one norm and nowhere else
    parameters_behind: list[set[Tensor]]  # for each output, all that it depends on


def read_wiring(network: nn.Module) -> Wiring:
    """`network` maps an image to a list of tensors."""
    conv_of_node: dict[Any, nn.Module] = {}
    node_before: dict[nn.BatchNorm2d, Any] = {}
    calls: Counter[nn.Module] = Counter()

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[layer] += 1
        if isinstance(layer, nn.BatchNorm2d):
            node_before[layer] = inputs[0].grad_fn
        else:
            conv_of_node[output.grad_fn] = layer

    layers = [m for m in network.modules() if type(m) is nn.Conv2d or isinstance(m, nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    with torch.enable_grad():
        outputs = [output.grad_fn for output in network.eval()(torch.zeros(1, 3, 64, 64))]
    network.train()
    for hook in hooks:
        hook.remove()

    readers = _count_readers(outputs)
    pairs = {
        conv_of_node[n]: norm for norm, n in node_before.items() if n in conv_of_node and readers[n] == 1
    }
    return Wiring(
        {conv: norm for conv, norm in pairs.items() if calls[conv] == calls[norm] == 1},
        [
            {node.variable for node in _count_readers([output]) if hasattr(node, "variable")}
            for output in outputs
        ],
    )


def _count_readers(outputs: Iterable[Any]) -> Counter[Any]:
    readers = Counter(outputs)
    unvisited = list(readers)
    while unvisited:
        for source, _ in unvisited.pop().next_functions:
            if source is not None:
                if source not in readers:
                    unvisited.append(source)
                readers[source] += 1
    return readers
