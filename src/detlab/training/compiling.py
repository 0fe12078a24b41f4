"""`torch.compile` for training, over a bounded set of shapes.

Kernels for fixed shapes are the quickest, and CUDA graphs need them, but each shape takes a minute or so to compile.
So a batch is padded to a shape that has been compiled already wherever that wastes little.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from detlab.models.detector import Detector
from detlab.structures import Batch, Targets

type Shape = tuple[int, int]

MOST_SHAPES = 6  # a batch that suits none of them runs uncompiled
MOST_PADDING = 1.3  # of a batch's pixels
FEWEST_SLOTS = 16


class Shapes:
    """The heights and widths that are compiled, which are the first that come and suit no earlier one."""

    def __init__(self) -> None:
        self.known: list[Shape] = []

    def holding(self, height: int, width: int) -> Shape | None:
        suitable = [
            (rows, columns)
            for rows, columns in self.known
            if rows >= height and columns >= width and rows * columns <= MOST_PADDING * height * width
        ]
        if not suitable and len(self.known) < MOST_SHAPES:
            self.known += (suitable := [(height, width)])
        return min(suitable, key=lambda shape: shape[0] * shape[1], default=None)


class CompiledLoss:
    """`detector.loss`, with its `static_methods` compiled. Any other use of the detector stays as it was."""

    def __init__(self, detector: Detector, **options: Any) -> None:
        """`options` are those of `torch.compile`."""
        self.detector, self.shapes = detector, Shapes()
        self._methods: list[tuple[object, str, Callable[..., Any]]] = []
        for path in detector.static_methods:
            place, _, name = path.rpartition(".")
            owner = attrgetter(place)(detector) if place else detector
            self._methods.append((owner, name, torch.compile(getattr(owner, name), dynamic=False, **options)))

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        if not (shape := self.shapes.holding(*batch.images.shape[2:])):
            return self.detector.loss(batch)
        targets = _with_any_number_of_slots(batch.targets)
        torch.compiler.cudagraph_mark_step_begin()
        with self._in_place():
            terms = self.detector.loss(Batch(batch.padded_to(*shape).images, batch.sizes, targets))
        return {name: term.clone() for name, term in terms.items()}  # a graph overwrites its outputs

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        for owner, name, compiled in self._methods:
            vars(owner)[name] = compiled
        try:
            yield
        finally:
            for owner, name, _ in self._methods:
                del vars(owner)[name]


def _with_any_number_of_slots(targets: Targets) -> Targets:
    """One program serves every number. It is rounded up to a power of two, as each needs a CUDA graph of its own."""
    count = targets.valid.shape[1]
    added = max(FEWEST_SLOTS, 1 << (count - 1).bit_length()) - count

    def padded(values: Tensor, fill: int = 0) -> Tensor:
        return F.pad(values, (0, 0) * (values.ndim - 2) + (0, added), value=fill)

    boxes = torch.cat([padded(targets.boxes[..., :2]), padded(targets.boxes[..., 2:], 1)], dim=2)
    slots = {"boxes": boxes} | {
        name: padded(getattr(targets, name)) for name in ("labels", "valid", "ignore")
    }
    for tensor in slots.values():
        torch._dynamo.maybe_mark_dynamic(tensor, 1)
    masks = targets.masks and replace(
        targets.masks, starts=padded(targets.masks.starts), windows=padded(targets.masks.windows)
    )
    return replace(targets, **slots, masks=masks)  # type: ignore[arg-type]
