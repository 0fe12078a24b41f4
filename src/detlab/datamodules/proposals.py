"""Finding slow proposals once, on every core, and keeping them by the image's content, outside the dataset."""

import hashlib
import logging
import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from torch.utils.data import DataLoader, Dataset

from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import load_sample
from detlab.data.progress import unseen
from detlab.data.table import Annotations, Packed, StoredProposals
from detlab.datamodules.workers import worker_options
from detlab.errors import DetlabError
from detlab.files import atomic_write
from detlab.ops.grouping import BoxFinder, opencv
from detlab.reports.progress import shown_progress

log = logging.getLogger(__name__)

BYTES_PER_BOX = 8


def cache_folder() -> Path:
    return (
        Path(os.environ.get("DETLAB_CACHE") or platformdirs.user_cache_dir("detlab")).expanduser()
        / "proposals"
    )


@dataclass(frozen=True)
class _Finding(Dataset[bytes | DetlabError]):
    """Item `row` is that image's boxes, found in the very pixels that validation shows the network."""

    table: Annotations
    resize: Resize
    finder: BoxFinder
    folder: Path

    def __getitem__(self, row: int) -> bytes | DetlabError:
        try:
            pixels = load_sample(self.table, row, *self.resize(self.table.sizes[row]).tolist()).image.numpy()
        except DetlabError as error:
            return DetlabError(str(error))
        method = f"{self.finder!r} {opencv().__version__} {pixels.shape}"
        key = hashlib.sha256(method.encode() + pixels.tobytes()).hexdigest()
        path = self.folder / key[:2] / f"{key[2:]}.npy"
        with suppress(OSError, ValueError, EOFError):  # not there yet, or damaged
            return np.load(path).tobytes()
        boxes = self.finder(pixels)
        try:
            with atomic_write(path) as file:
                np.save(file, boxes)
        except OSError as error:
            return DetlabError(
                f"Could not keep proposals in {self.folder} ({error.strerror}); set DETLAB_CACHE to another folder."
            )
        return boxes.tobytes()


def with_proposals(
    table: Annotations, resize: Resize, finder: BoxFinder, count: int, workers: int
) -> Annotations:
    # In an order of its own, so that the ranks and jobs that start together do each other's work.
    rows = np.random.default_rng().permutation(len(table)).tolist()
    workers = min(workers, len(rows) // 4)
    loader = DataLoader(
        _Finding(table, resize, finder, cache_folder()),
        batch_size=None,
        sampler=rows,
        prefetch_factor=8 if workers else None,  # or all would wait for each slow image
        collate_fn=_as_it_is,
        **worker_options(workers),
    )
    found: dict[int, bytes] = {}
    with shown_progress() if log.isEnabledFor(logging.INFO) else nullcontext(unseen) as progress:
        for row, boxes in zip(rows, loader, strict=True):
            if isinstance(boxes, DetlabError):
                raise boxes
            found[row] = boxes[: count * BYTES_PER_BOX]
            progress(f"Finding proposals in {len(rows):,} images", len(found), len(rows))
    stored = StoredProposals(Packed.of(found.pop(row) for row in range(len(table))), resize(table.sizes))
    return replace(table, proposals=stored)


def _as_it_is(item: Any) -> Any:
    return item
