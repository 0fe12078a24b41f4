"""Seeded choices of images: a validation split for data that has none, and smaller subsets."""

import hashlib
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detlab.data.locating import name_of
from detlab.data.rows import image_names, take_images
from detlab.data.table import Annotations
from detlab.errors import DetlabError

VAL_SHARE = 0.2
MAX_VAL_IMAGES = 5000  # as many as COCO has; more would only slow each epoch


def subset(table: Annotations, limit: int | None, seed: int) -> Annotations:
    """At most `limit` images. A larger limit keeps those of a smaller one."""
    return table if limit is None else take_images(table, _shuffled(len(table), seed) < limit)


def hold_out(
    table: Annotations, seed: int, learned: NDArray[np.int64] | None = None
) -> tuple[Annotations, Annotations]:
    """Train and val, with each class in both where it can be, and copies of one image on the same side.

    Images whose `image_keys` a model has `learned` stay in training, and others take their place as far as they can.
    """
    group_of = _groups(image_names(table))
    if group_of.max(initial=0) == 0:
        raise DetlabError(
            "The dataset has no validation split and too few different images to make one; "
            "add images, or set data.val=all to validate on the training images."
        )
    share = min(VAL_SHARE, MAX_VAL_IMAGES / len(table))
    held = _stratify(table, group_of, share, seed)
    if learned is not None and len(learned):
        seen = np.bincount(group_of, np.isin(image_keys(table), learned)) > 0
        if seen.all():
            raise DetlabError(
                "The weights were trained on every image of this data; set data.val=all to validate on them anyway."
            )
        others = np.random.default_rng(seed).permutation(np.flatnonzero(~seen & ~held))
        held[others[: (held & seen).sum()]] = True
        held &= ~seen
    return take_images(table, ~held[group_of]), take_images(table, held[group_of])


def image_keys(table: Annotations) -> NDArray[np.int64]:
    """A hash of each image's name and length in bytes, which outlasts a move of the dataset and changes of labels."""
    texts = (f"{name_of(path)} {_bytes_in(path)}".encode(errors="replace") for path in image_names(table))
    return np.frombuffer(bytearray().join(hashlib.sha256(text).digest()[:8] for text in texts), "<i8")


def _bytes_in(path: str) -> int | None:
    return Path(path).stat().st_size if Path(path).is_file() else None


def _stratify(table: Annotations, group_of: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """Which groups to hold out: `share` of those with each rarest class, and never a class's last."""
    count, classes = int(group_of.max()) + 1, len(table.classes)
    pairs = np.unique(group_of[table.image_of_each_object()] * classes + table.labels)
    groups, labels = np.divmod(pairs, max(classes, 1))
    in_training = np.bincount(labels, minlength=classes)
    rarity = np.argsort(np.argsort(in_training, kind="stable"))
    stratum = np.full(count, classes)  # the last is for images without objects
    np.minimum.at(stratum, groups, rarity[labels])
    starts = np.searchsorted(groups, np.arange(count + 1))

    held = np.zeros(count, bool)
    in_val = np.zeros(classes, bool)
    order = np.lexsort((_shuffled(count, seed), stratum))
    owed = 0.5  # carried from one stratum to the next, so that small ones add up to the share
    for group in order.tolist():
        own = labels[starts[group] : starts[group + 1]]
        owed += share
        first_of_class = not in_val[own].all() and in_training[own].min() * share >= 0.5
        if (owed >= 1 or first_of_class) and (in_training[own] > 1).all():
            held[group], in_val[own] = True, True
            in_training[own] -= 1
            owed -= 1
    if not held.any():
        spare = (g for g in order if (in_training[labels[starts[g] : starts[g + 1]]] > 1).all())
        held[next(spare, order[-1])] = True
    return held


def _groups(paths: list[str]) -> NDArray[np.int64]:
    """One number for all the copies of an image."""
    sizes = list(map(_bytes_in, paths))
    files_of_size = Counter(sizes)
    first_with: dict[str | bytes, int] = {}
    leader = list(range(len(paths)))

    def leader_of(image: int) -> int:
        while leader[image] != image:
            image = leader[image]
        return image

    for image, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        # Roboflow names the augmented copies of a photograph PHOTOGRAPH.rf.HASH.jpg.
        photograph, marker, _ = name_of(path).partition(".rf.")
        keys: list[str | bytes] = [photograph if marker else path]
        if size and files_of_size[size] > 1:
            keys.append(hashlib.sha256(Path(path).read_bytes()).digest())
        for key in keys:
            leader[leader_of(image)] = leader_of(first_with.setdefault(key, image))
    return np.unique([leader_of(image) for image in range(len(paths))], return_inverse=True)[1]


def _shuffled(count: int, seed: int) -> NDArray[np.int64]:
    # RandomState's stream is frozen, so a split survives an upgrade of NumPy.
    return np.random.RandomState(seed % 2**32).permutation(count)
