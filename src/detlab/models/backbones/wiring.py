"""How a network that we did not write is wired, read from the autograd graph of one small forward pass.

Layer names and their order differ between families of networks; the graph does not lie about either.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

PROBE_SHAPE = (1, 3, 64, 96)
# timm reports no output for a stem that cuts the image into patches, so that one is found by name.
STEM = re.compile(r"(model\.)*(stem|patch_embed|pos_embed|cls_token|reg_token)")

Node = Any  # of the autograd graph


class Entry(NamedTuple):
    """A place where the whole signal passes: the input of a module, or else its output."""

    module: str
    at_input: bool

    def add(self, network: nn.Module, extra: Tensor) -> RemovableHandle:
        """Add `extra` to the signal, until the handle is removed."""
        module = network.get_submodule(self.module)
        if self.at_input:
            return module.register_forward_pre_hook(lambda _, inputs: (inputs[0] + extra, *inputs[1:]))
        return module.register_forward_hook(lambda _, inputs, output: output + extra)


@dataclass(frozen=True)
class Wiring:
    norm_after: dict[nn.Module, nn.BatchNorm2d]  # convolutions whose output goes to one norm and nowhere else
    parameters_behind: list[set[Tensor]]  # for the stem and each stage, all that its output depends on
    entries: list[Entry | None]  # for each output, the first place in its stage that has its shape
    has_batch_norm: bool


@dataclass
class _Call:
    name: str
    module: nn.Module
    source: Node
    source_shape: torch.Size
    result: Node = None


def read_wiring(network: nn.Module) -> Wiring:
    """`network` maps an image to a list of tensors."""
    calls, outputs = _trace(network)
    readers = _count_readers(output.grad_fn for output in outputs)
    convs = {call.result: call.module for call in calls if type(call.module) is nn.Conv2d}
    norms = [call for call in calls if isinstance(call.module, nn.BatchNorm2d)]
    norm_after: dict[nn.Module, Any] = {
        convs[norm.source]: norm.module
        for norm in norms
        if norm.source in convs and readers[norm.source] == 1
    }
    parameters = set(network.parameters())
    behind = [
        {node.variable for node in _count_readers([output.grad_fn]) if hasattr(node, "variable")} & parameters
        for output in outputs
    ]
    stem = behind[0] & {parameter for name, parameter in network.named_parameters() if STEM.match(name)}
    stem_apart = stem and stem != behind[0] and 4 * outputs[0].shape[2] <= PROBE_SHAPE[2]
    # Norms are replaced later, and their insides with them.
    inside_norms = {module for norm in norms for module in norm.module.modules()}
    lasting = [call for call in calls if call.module not in inside_norms]
    ends = [None, *(output.grad_fn for output in outputs)]
    return Wiring(
        norm_after,
        [stem, *behind] if stem_apart else behind,
        [_entry(lasting, start, output) for start, output in zip(ends, outputs, strict=False)],
        any(isinstance(module, nn.BatchNorm2d) for module in network.modules()),
    )


def _trace(network: nn.Module) -> tuple[list[_Call], list[Tensor]]:
    """The calls of the modules that run exactly once, as they begin, and the network's outputs."""
    names = {module: name for name, module in network.named_modules()}
    calls: dict[nn.Module, _Call] = {}
    counts: Counter[nn.Module] = Counter()

    def begin(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        counts[module] += 1
        if inputs and isinstance(inputs[0], Tensor):
            calls[module] = _Call(names[module], module, inputs[0].grad_fn, inputs[0].shape)

    def end(module: nn.Module, _: Any, output: Any) -> None:
        if module in calls:
            calls[module].result = getattr(output, "grad_fn", None)

    with ExitStack() as hooks, torch.enable_grad():
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(begin))
            hooks.enter_context(module.register_forward_hook(end))
        outputs = network.eval()(torch.zeros(PROBE_SHAPE, requires_grad=True).clone())
    network.train()
    return [call for module, call in calls.items() if counts[module] == 1], list(outputs)


def _entry(calls: list[_Call], start: Node, output: Tensor) -> Entry | None:
    trunk = _trunk(start, output.grad_fn, calls[0].source)
    for call in calls:
        spans = call.source in trunk and call.result in trunk and call.source is not call.result
        if spans and call.source_shape == output.shape:
            return Entry(call.name, at_input=True)
    last = [call for call in calls if call.result is output.grad_fn]
    return Entry(last[0].name, at_input=False) if last else None


def _trunk(start: Node, end: Node, image: Node) -> set[Node]:
    """The nodes after `start` that lie on every path from the image to `end`."""
    readers = _count_readers([end])
    # Each node comes before all that it reads.
    order = [end]
    for node in order:
        for source in _sources(node):
            readers[source] -= 1
            if not readers[source]:
                order.append(source)
    signal = {image}
    for node in reversed(order):
        if not signal.isdisjoint(_sources(node)):
            signal.add(node)
    trunk, frontier = set(), {end}
    for node in order:
        if node is start:
            break
        if frontier == {node}:
            trunk.add(node)
        frontier = frontier - {node} | signal.intersection(_sources(node))
    return trunk


def _sources(node: Node) -> list[Node]:
    return [source for source, _ in node.next_functions if source is not None]


def _count_readers(outputs: Iterable[Node]) -> Counter[Node]:
    readers = Counter(outputs)
    unvisited = list(readers)
    while unvisited:
        for source in _sources(unvisited.pop()):
            if source not in readers:
                unvisited.append(source)
            readers[source] += 1
    return readers
