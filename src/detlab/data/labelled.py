"""Images that have a class but no boxes, in a folder for each class, as YOLO9000 trains on beside boxed ones."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detlab.data.classes import relabel
from detlab.data.folders import DatasetFiles
from detlab.data.images import IMAGE_SUFFIXES, ImageFiles, Size, decode, upright_size
from detlab.data.problems import ImageError
from detlab.data.rows import concatenate, take_objects
from detlab.data.source import Source
from detlab.data.table import Annotations, Classes
from detlab.errors import DetlabError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Joined:
    table: Annotations  # the boxed images, then the labelled ones, with the classes of both
    image_labels: NDArray[np.int64]  # [N] -1 for a boxed image


def join_labelled_images(boxed: Annotations, folder: Path, source: Source) -> Joined:
    """An image's id is its path in the folder, so the table's fingerprint changes with any image's class."""
    if not folder.is_dir():
        raise DetlabError(f"data.labelled_images={folder} is not a folder; check the path.")
    files = DatasetFiles(Source(root=folder))
    sizes = _sizes(files.companions(*IMAGE_SUFFIXES), source.skip_unreadable)
    parts = [files.parts(path) for path in sizes]
    if loose := [own[0] for own in parts if len(own) == 1]:
        raise DetlabError(
            f"The image {folder / loose[0]} has no class; move it into a folder named after one."
        )
    if not parts:
        raise DetlabError(
            f"data.labelled_images={folder} holds no images; it needs a folder of them for each class."
        )

    classes, label_of = _with_classes(boxed.classes, sorted({own[0] for own in parts}))
    log.info(
        "%d images of %d classes, %d of them new, have a label but no boxes.",
        *(len(parts), len({label_of[own[0]] for own in parts}), len(classes) - len(boxed.classes)),
    )
    boxed = relabel(boxed, classes)
    image_sizes = np.array(list(sizes.values()), np.int32)
    labelled = replace(
        take_objects(boxed, np.zeros(0, np.int64)),
        image_ids=tuple("/".join(own) for own in parts),
        images=ImageFiles.of(sizes, image_sizes, source.pixel_range),
        sizes=image_sizes,
        offsets=np.zeros(len(parts) + 1, np.int64),
        verified=None,
        blacklist=None,
        problems=(),
    )
    labels = np.array([-1] * len(boxed) + [label_of[own[0]] for own in parts], np.int64)
    return Joined(concatenate([boxed, labelled]), labels)


def _with_classes(known: Classes, folders: list[str]) -> tuple[Classes, dict[str, int]]:
    """The classes with those of the folders, and each folder's label. A folder has a class's name or its text id."""
    keys = [*enumerate(known.ids), *enumerate(known.names)]
    label_of = {key: label for label, key in keys if isinstance(key, str)}
    new = [name for name in folders if name not in label_of]
    label_of |= {name: label for label, name in enumerate(new, len(known))}
    # Where ids are numbers, so are the new ones, since tools that read COCO's results expect that.
    numbers = [key for key in known.ids if isinstance(key, int)]
    ids = range(max(numbers) + 1, max(numbers) + 1 + len(new)) if numbers else new
    return Classes((*known.names, *new), (*known.ids, *ids)), label_of


def _sizes(paths: list[str], skip_unreadable: bool) -> dict[str, Size]:
    sizes, skipped = {}, []
    for path in paths:
        try:
            if skip_unreadable:
                decode(path, at_least=(1, 1))
            sizes[path] = upright_size(path)
        except ImageError:
            if not skip_unreadable:
                raise
            skipped.append(path)
    if skipped:
        log.warning("Skipping %d unreadable images that have a label, such as %s.", len(skipped), skipped[0])
    return sizes
