"""The annotation table: what every reader produces, and all that training and scoring know of a dataset.

Everything that loader workers touch is a flat array. Reading Python objects would write their reference
counts, and so copy the whole table into each worker.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from detlab.data.problems import Problem

type Id = int | str
"""An id as the user wrote it. Ids are opaque: only compared, and written back out."""


@dataclass(frozen=True)
class Packed:
    """Byte strings of any lengths in one buffer; item i is `buffer[offsets[i]:offsets[i + 1]]`."""

    buffer: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, items: Iterable[bytes]) -> Self:
        listed = list(items)
        offsets = np.cumsum([0, *map(len, listed)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(listed), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.buffer[self.offsets[index] : self.offsets[index + 1]].tobytes()


class Images(Protocol):
    """The pixels behind a table's rows."""

    def name(self, index: int) -> str:
        """What to call the image in a message: its path, where it has one."""

    def read(self, index: int, at_least: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        """Upright RGB pixels [H, W, 3]. Given `at_least` (height, width), they may come scaled down to it."""


class Masks(Protocol):
    """The masks behind a table's objects."""

    def rle(self, index: int, height: int, width: int) -> bytes | None:
        """COCO's compressed run-length counts for an object, or None where it has no mask."""


@dataclass(frozen=True)
class StoredProposals:
    """Each image's boxes as int16 corners, in the pixels of the resized image that they were found in."""

    boxes: Packed
    sizes: NDArray[np.int64]  # [N, 2] the height and width of those images

    def at(self, row: int, height: float, width: float) -> NDArray[np.float64]:
        """[K, 4], when the image has this size."""
        boxes = np.frombuffer(self.boxes[row], np.int16).reshape(-1, 4)
        return boxes * np.tile(np.array([width, height]) / self.sizes[row, ::-1], 2)


@dataclass(frozen=True)
class Classes:
    """Label k is called `names[k]`, and `ids[k]` in the user's files."""

    names: tuple[str, ...]
    ids: tuple[Id, ...]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Annotations:
    """One split: N images and M objects, the objects sorted by image."""

    classes: Classes
    image_ids: tuple[Id, ...]
    images: Images
    sizes: NDArray[np.int32]  # [N, 2] height and width, upright
    offsets: NDArray[np.int64]  # [N + 1] where each image's objects start
    boxes: NDArray[np.float64]  # [M, 4] x1, y1, x2, y2 in pixels from 0; unrepaired, as labelled
    labels: NDArray[np.int32]  # [M]
    areas: NDArray[np.float64]  # [M] the labelled area where it is valid, or else the box's
    crowd: NDArray[np.bool_]  # [M] a region of many objects: COCO's iscrowd, Open Images' group-of
    difficult: NDArray[np.bool_]  # [M] neither a miss nor a false positive when scored
    masks: Masks | None = None
    protocol: str = "coco"  # the data's own scoring rules: coco, voc, open_images or imagenet
    verified: NDArray[np.int32] | None = None  # [V, 3] image-level: image, label, 1 present or 0 absent
    ancestors: tuple[tuple[int, ...], ...] | None = None  # for each label, those above it in the hierarchy
    labelled: bool = True  # False where a split only lists images, as COCO test-dev does
    blacklist: NDArray[np.int32] | None = None  # [X, 2] image and label pairs that ImageNet does not score
    proposals: StoredProposals | None = None  # only for a model that has asked for them
    problems: tuple[Problem, ...] = ()  # what the reader found wrong, and all that it left out

    def __len__(self) -> int:
        return len(self.image_ids)

    def objects_of(self, image: int) -> slice:
        return slice(int(self.offsets[image]), int(self.offsets[image + 1]))

    def image_of_each_object(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def fingerprint(self) -> str:
        """A short hash of the labels and ids. It stays the same when the dataset moves."""
        digest = hashlib.sha256(repr((self.classes.names, self.image_ids)).encode())
        for column in (self.sizes, self.offsets, self.boxes, self.labels, self.crowd, self.difficult):
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()[:12]
