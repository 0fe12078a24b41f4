"""Datasets whose items are whole batches, for a DataLoader to make ahead of time.

A bad image comes back as an item, not as a raised error, which a worker would bury in a traceback.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch.utils.data import Dataset

from detlab.data.pipeline.augment import Augment
from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import collate, load_sample
from detlab.data.pipeline.sampling import TrainingOrder
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.structures import Batch


@dataclass(frozen=True)
class TrainingBatches(Dataset[Batch | DetlabError]):
    """Item (step, slots) is that part of the step's global batch. Its draws depend on nothing else."""

    table: Annotations
    order: TrainingOrder
    resize: Resize
    smallest_size: int  # each step draws its size from here to `resize.size`
    augment: Augment

    def __getitem__(self, key: tuple[int, range]) -> Batch | DetlabError:
        step, slots = key
        size = self._rng(step).integers(self.smallest_size, self.resize.size, endpoint=True)
        rows = self.order.rows(step)[slots]
        sizes = replace(self.resize, size=int(size))(self.table.sizes[rows]).tolist()
        try:
            samples = [
                self.augment.sample(self.table, row, height, width, self._rng(step, slot))
                for slot, row, (height, width) in zip(slots, rows, sizes, strict=True)
            ]
        except DetlabError as error:
            return DetlabError(str(error))
        return collate(samples, rows.tolist())

    def _rng(self, *place: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.order.seed, spawn_key=place))


@dataclass(frozen=True)
class ValidationBatches(Dataset[Batch | DetlabError | None]):
    """Item `rows` is those images, resized and nothing more. No rows give None."""

    table: Annotations
    resize: Resize

    def __getitem__(self, rows: list[int]) -> Batch | DetlabError | None:
        sizes = self.resize(self.table.sizes[rows]).tolist()
        try:
            samples = [load_sample(self.table, row, *size) for row, size in zip(rows, sizes, strict=True)]
        except DetlabError as error:
            return DetlabError(str(error))
        return collate(samples, rows) if rows else None
