"""Datasets whose items are whole batches, for a DataLoader to make ahead of time.

A bad image comes back as an item, not as a raised error, which a worker would bury in a traceback.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from detlab.data.pipeline.augment import Augmenter
from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import collate, load_sample
from detlab.data.pipeline.sampling import TrainingOrder, TrainingSizes, generator
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.structures import Batch


@dataclass(frozen=True)
class TrainingBatches(Dataset[Batch | DetlabError]):
    """Item (step, slots) is that part of the step's global batch. Its draws depend on nothing else."""

    order: TrainingOrder
    sizes: TrainingSizes
    resize: Resize
    augmenter: Augmenter
    image_labels: NDArray[np.int64] | None = None  # of each row

    def __getitem__(self, key: tuple[int, range]) -> Batch | DetlabError:
        (step, slots), seed = key, self.order.seed
        resize = replace(self.resize, size=self.sizes.at(step, seed))
        rows = self.order.rows(step)[slots].tolist()
        try:
            samples = [
                self.augmenter(row, resize, generator(seed, step, slot))
                for slot, row in zip(slots, rows, strict=True)
            ]
        except DetlabError as error:
            return DetlabError(str(error))
        labels = None if self.image_labels is None else self.image_labels[rows]
        return collate(samples, rows, resize.multiple, labels)


@dataclass(frozen=True)
class ValidationBatches(Dataset[Batch | DetlabError | None]):
    """Item `rows` is those images, resized and nothing more. No rows give None."""

    table: Annotations
    resize: Resize

    def __getitem__(self, rows: list[int]) -> Batch | DetlabError | None:
        sizes = self.resize(self.table.sizes[rows]).tolist()
        try:
            samples = [
                load_sample(self.table, row, height, width, self.resize.convention)
                for row, (height, width) in zip(rows, sizes, strict=True)
            ]
        except DetlabError as error:
            return DetlabError(str(error))
        return collate(samples, rows, self.resize.multiple) if rows else None
