"""`data.batch_size=auto`: the largest power of two for each GPU that fits its memory and suits the dataset.

The memory is worked out from the tensors that a step keeps for its backward pass, and not found by running out of it.
So it does not depend on what else is on the card just then, and all ranks with the same card agree.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from detlab.data.pipeline.resize import padded
from detlab.datamodules.base import DetectionDataModule
from detlab.models.detector import Detector
from detlab.structures import Batch

ON_A_CPU = 4  # for each rank; more are no quicker there
MOST_FOR_A_DEVICE = 64
FEWEST_STEPS_AN_EPOCH = 16  # a larger batch would leave a small dataset too few steps to learn in
COPIES_OF_THE_WEIGHTS = 5  # themselves, their gradient, Adam's two moments and the moving average
SHARE_FOR_ACTIVATIONS = (
    0.45  # of what is left; the rest is for gradients in passing, workspace and the allocator
)


def kept_bytes(detector: Detector, batch: Batch) -> int:
    """What the loss of this batch keeps for its backward pass."""
    storages: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> Tensor:
        if not tensor.is_sparse:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        detector.loss(batch)
    return sum(storage.nbytes() for storage in storages.values())


def images_that_fit(detector: Detector, batch: Batch, memory: int) -> int:
    """How many images like this batch's a step can take in `memory` bytes. The detector's statistics change."""
    twice = batch.map(lambda values: torch.cat([values, values]))
    small, large = kept_bytes(detector, batch), kept_bytes(detector, twice)
    weights = sum(parameter.nbytes for parameter in detector.parameters())
    room = SHARE_FOR_ACTIVATIONS * (memory - COPIES_OF_THE_WEIGHTS * weights) - (2 * small - large)
    return int(room * len(batch.images) / max(1, large - small))


def batch_size_for(fitting: int, images: int, passes: int) -> int:
    """The global batch, for a dataset of `images`. A step makes `passes` forward passes over all its devices."""
    most = min(fitting, MOST_FOR_A_DEVICE, max(ON_A_CPU, images // (FEWEST_STEPS_AN_EPOCH * passes)))
    return passes << max(1, most).bit_length() - 1


def find_batch_size(
    detector: Detector, data: DetectionDataModule, device: torch.device, half: torch.dtype | None, passes: int
) -> int:
    """`detector` is a copy that may be changed."""
    if device.type == "cpu":
        return ON_A_CPU * passes
    with torch.autocast(device.type, half, enabled=half is not None):
        memory = torch.cuda.get_device_properties(device).total_memory
        fitting = images_that_fit(detector.to(device), largest_batch(data).to(device), memory)
    return batch_size_for(fitting, len(data.train), passes)


def largest_batch(data: DetectionDataModule) -> Batch:
    """One real image, padded to the largest shape that training can bring."""
    rule = replace(data.settings.resize_rule, size=int(np.ceil(data.sizes.largest)))
    sides = rule(data.train.sizes).max(0)
    return data.training_batch().padded_to(
        *padded(np.full(2, sides.max()) if data.augment.square else sides, rule.multiple).tolist()
    )
