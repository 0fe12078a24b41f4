"""Starting a detector from another's weights, for classes that may differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detlab.errors import MeaninglessCombination
from detlab.models.detector import Detector
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.parts import Architecture, build_detector, with_flat_classes
from detlab.structures import BACKGROUND

COUNTER = "num_batches_tracked"


@dataclass(frozen=True)
class Transfer:
    weights: dict[str, Tensor]  # for the new detector: the source's, and its own where those don't serve
    by_class: list[str]  # the tensors that have rows for each class
    fresh: list[str]  # those that the source has nothing for


def transfer(
    source: Detector, target: Detector, architecture: Architecture, origins: Sequence[int | None]
) -> Transfer:
    """`architecture` is the target's, and `origins` holds the source's label for each of its classes, if any."""
    given, weights, blocks = source.state_dict(), dict(target.state_dict()), _blocks(architecture)
    rows = _classes_of_rows(source, blocks), _classes_of_rows(target, blocks)
    by_class, fresh = [], []
    for name, own in weights.items():
        value = given.get(name)
        if value is not None and name in rows[1] and name in rows[0]:
            value = _rows_taken(value, own, rows[0][name], rows[1][name], origins)
            by_class += [name] * (value is not None)
        elif value is not None and name in target.open_ended and value.shape[1:] == own.shape[1:]:
            value = torch.cat([value[: len(own)], own[len(value) :]])
        if value is not None and value.shape == own.shape:
            weights[name] = value
        elif not name.endswith(COUNTER):
            if value is not None and name.startswith("backbone."):
                raise MeaninglessCombination(
                    "These backbone settings change its layers, so weights= no longer fits; leave one or the other out."
                )
            fresh.append(name)
    return Transfer(weights, by_class, fresh)


def _blocks(architecture: Architecture) -> dict[str, int]:
    """The tensors that grow with the classes, and by how many rows for each."""
    with torch.device("meta"):
        two, three = (build_detector(with_flat_classes(architecture), count).state_dict() for count in (2, 3))
    return {
        name: len(three[name]) - len(value) for name, value in two.items() if value.shape != three[name].shape
    }


def _classes_of_rows(detector: Detector, blocks: dict[str, int]) -> dict[str, Tensor]:
    declared, tensors = detector.classes_of_rows(), detector.state_dict()
    columns = _class_loss(detector).labels_of_columns()
    # A block holds whatever all classes share, such as a box, and then the loss's columns.
    return {
        name: declared[name]
        if name in declared
        else F.pad(columns, (len(tensors[name]) // count - len(columns), 0), value=BACKGROUND).repeat(count)
        for name, count in blocks.items()
        if name in tensors
    }


def _class_loss(detector: nn.Module) -> ClassificationLoss:
    losses = [part for part in detector.modules() if isinstance(part, ClassificationLoss)]
    return getattr(detector, "class_loss", losses[0])


def _rows_taken(
    given: Tensor, own: Tensor, given_labels: Tensor, own_labels: Tensor, origins: Sequence[int | None]
) -> Tensor | None:
    """None where the two are laid out differently, as under a softmax and a sigmoid."""
    if given.shape[1:] != own.shape[1:] or len(given_labels) != len(given):
        return None
    if torch.equal(given_labels, own_labels) and list(origins) == list(range(len(origins))):
        return given  # with the rows that are no class's, such as WordTree's groups
    taken = own.clone()
    for label, origin in [(BACKGROUND, BACKGROUND), *enumerate(origins)]:
        if origin is not None:
            into, rows = own_labels == label, given_labels == origin
            if into.sum() != rows.sum():
                return None
            taken[into] = given[rows]
    return taken
