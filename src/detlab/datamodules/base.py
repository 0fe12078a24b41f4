"""The LightningDataModule that every format shares."""

import logging
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from detlab.data.class_map import ClassMap
from detlab.data.classes import relabel
from detlab.data.labelled import join_labelled_images
from detlab.data.pipeline.augment import Augment, Augmenter
from detlab.data.pipeline.batches import TrainingBatches, ValidationBatches
from detlab.data.pipeline.colour import recoloured
from detlab.data.pipeline.resize import MIN_SIDE
from detlab.data.pipeline.sampling import TrainingOrder, TrainingSizes, validation_batches
from detlab.data.settings import DataSettings
from detlab.data.splits import Part, load_splits, load_val
from detlab.data.table import Annotations
from detlab.datamodules.proposals import with_proposals
from detlab.datamodules.workers import cores, worker_options
from detlab.errors import DetlabError, MeaninglessCombination
from detlab.models.detector import Detector
from detlab.structures import Batch

log = logging.getLogger(__name__)


class DetectionDataModule(LightningDataModule):
    """Takes the keys of the config's `data` section. With no `format`, it recognises the one at `root`.

    The training loader is one endless stream, from `first_step` on. So a run can resume at any step, and
    workers never drain at the end of an epoch, which a few hundred images would reach every few seconds.
    """

    format: ClassVar[str] = "auto"
    train: Annotations
    val: Annotations
    image_labels: NDArray[np.int64] | None = None  # of each training image; -1 where it has boxes

    def __init__(self, augment: Augment | None = None, seed: int = 0, **data: Any) -> None:
        super().__init__()
        self.settings = DataSettings.parse({"format": self.format} | data, "data")
        self.augment, self.seed, self.first_step = augment or Augment(), seed, 0
        self.sizes, self._with_masks = _training_sizes(self.settings, self.augment), False

    def setup(self, stage: str) -> None:
        if not hasattr(self, "val"):
            self.read_splits() if stage == "fit" else self.read_val()

    def read_splits(self, learned: NDArray[np.int64] | None = None) -> None:
        splits = load_splits(self.settings, learned)
        self.train, self.val = splits.train, splits.val
        self.kept_for_training = splits.kept_for_training
        self.settings = self.settings.model_copy(update={"format": splits.format})
        self._boxed = len(self.train)
        if folder := self.settings.labelled_images:
            joined = join_labelled_images(self.train, folder, self.settings)
            self.train, self.image_labels = joined.table, joined.image_labels
            self.val = relabel(self.val, self.train.classes)
        self.use_batch_size(self.settings.batch_size)

    def use_batch_size(self, batch_size: int) -> None:
        self.settings = self.settings.model_copy(update={"batch_size": batch_size})
        threshold = self.settings.repeat_threshold * (self._boxed / len(self.train))  # a share of the boxed
        self.order = TrainingOrder(self.train, self.settings.batch_size, self.seed, threshold)
        if self.image_labels is not None:
            self.order.mix_in(self.image_labels >= 0, self.settings.labelled_ratio)

    def ask_for_masks(self) -> None:
        """Have the training batches carry masks, which cost more to make than all the rest."""
        if self.train.masks is None:
            raise MeaninglessCombination(
                "The training data has no masks; choose a model that learns boxes alone."
            )
        self._with_masks = True

    def find_proposals(self, detector: Detector, training: bool, devices: int = 1) -> None:
        """Have the batches carry the detector's slow proposals, if it has any, which are then found only once."""
        if slow := detector.slow_proposals():
            workers = cores() // devices if self.settings.workers == "auto" else self.settings.workers
            self.val = with_proposals(self.val, self.settings.resize_rule, *slow, workers)
            if training:
                self.train = with_proposals(self.train, self.settings.resize_rule, *slow, workers)

    def read_val(self, classes: ClassMap | None = None, part: Part | None = None) -> None:
        self.val = load_val(self.settings, classes, part)

    def object_sizes(self) -> Tensor:
        """The widths and heights [M, 2] of the training objects, in input pixels."""
        return self.objects()[0]

    def objects(self) -> tuple[Tensor, NDArray[np.bool_]]:
        """`object_sizes`, and which of the table's objects those are: no crowds, and none under a pixel."""
        table = self.train
        scales = (self.settings.resize_rule(table.sizes) / table.sizes)[table.image_of_each_object(), ::-1]
        sizes = (table.boxes[:, 2:] - table.boxes[:, :2]) * scales
        usable = (sizes >= MIN_SIDE).all(1) & ~table.crowd
        if not usable.any():
            raise DetlabError(
                f"Every training box is under one pixel at data.size={self.settings.size_range[1]}; "
                "raise it, or run `detlab check` to see whether the labels are in the right units."
            )
        return torch.from_numpy(sizes[usable]), usable

    def train_dataloader(self) -> DataLoader[Any]:
        rank, ranks = self._place()
        pieces = self.trainer.accumulate_grad_batches if self.trainer else 1
        share = split_batch(self.settings.batch_size, ranks, pieces)
        slots = [range(start, start + share) for start in range(0, self.settings.batch_size, share)]
        batches = self._training_batches(leaves_colour=self._device() != "cpu")
        return self._loader(batches, _Steps(self.first_step, slots[rank::ranks]))

    def training_batch(self) -> Batch:
        """The first training image alone."""
        if isinstance(batch := self._training_batches(leaves_colour=False)[0, range(1)], DetlabError):
            raise batch
        return batch

    def _training_batches(self, leaves_colour: bool) -> TrainingBatches:
        augmenter = Augmenter(self.augment, self.train, self._boxed, self._with_masks, leaves_colour)
        return TrainingBatches(
            self.order, self.sizes, self.settings.resize_rule, augmenter, self.image_labels
        )

    def val_dataloader(self) -> DataLoader[Any]:
        rank, ranks = self._place()
        resize = self.settings.resize_rule
        # Whole batches are dealt out, so no image is repeated. Lightning needs an item on every rank.
        own = validation_batches(resize(self.val.sizes))[rank::ranks] or [[]]
        return self._loader(ValidationBatches(self.val, resize), own)

    def unaugmented_loader(self, rows: Iterable[int]) -> DataLoader[Any]:
        """These training images one at a time, as validation would show them."""
        return self._loader(ValidationBatches(self.train, self.settings.resize_rule), [[row] for row in rows])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Batch | None:
        if isinstance(batch, DetlabError):
            raise batch
        return batch and recoloured(batch.to(device))

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _device(self) -> str:
        return self.trainer.strategy.root_device.type if self.trainer else "cpu"

    def _loader(self, batches: Dataset[Any], keys: Iterable[Any]) -> DataLoader[Any]:
        device, workers = self._device(), self.settings.workers
        if workers == "auto":
            own = cores() // (self.trainer.num_devices if self.trainer else 1)
            # On a CPU, a core does more good in the network than in a worker.
            workers = own // 8 if device == "cpu" else max(1, min(8, own - 1))
        return DataLoader(
            batches,
            batch_size=None,
            sampler=keys,
            persistent_workers=workers > 0,
            pin_memory=device == "cuda",
            generator=torch.Generator(),  # or starting a loader would draw from the network's random stream
            **worker_options(workers),
        )


def _training_sizes(data: DataSettings, augment: Augment) -> TrainingSizes:
    smallest, largest = data.size_range
    grid = augment.size_multiple, augment.size_every
    if augment.multiscale and smallest == largest:
        return TrainingSizes(largest * min(augment.multiscale), largest * max(augment.multiscale), *grid)
    if augment.multiscale:
        log.info(
            "data.size=[%d,%d] sets the training sizes, in place of augment.multiscale.", smallest, largest
        )
    elif smallest == largest and grid != (1, 1):
        raise DetlabError(
            "augment.size_multiple and augment.size_every do nothing at a single size; "
            "set both to 1, or give a range as augment.multiscale or data.size."
        )
    return TrainingSizes(smallest, largest, *grid)


def split_batch(batch_size: int, ranks: int, pieces: int) -> int:
    """The images in one forward pass, when a global batch is shared by devices and accumulated in pieces."""
    if batch_size % (ranks * pieces):
        raise DetlabError(
            f"data.batch_size={batch_size} does not divide among {ranks} device(s) with "
            f"trainer.accumulate_grad_batches={pieces}; make it a multiple of {ranks * pieces}."
        )
    return batch_size // (ranks * pieces)


class _Steps:
    def __init__(self, first: int, slots: list[range]) -> None:
        self.first, self.slots = first, slots

    def __iter__(self) -> Iterator[tuple[int, range]]:
        return ((step, piece) for step in count(self.first) for piece in self.slots)
