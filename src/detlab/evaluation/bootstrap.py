"""Is one run better than another, or did it only have luck with the validation images?

A run keeps the verdict on each of its detections. Drawing images with replacement then only reweights those
verdicts, so a comparison needs neither the dataset nor any matching.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.errors import DetlabError, suggest
from detlab.evaluation.coco import IOUS, RECALLS, SIZES
from detlab.evaluation.curves import average_precision
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher, wanted_by_coco
from detlab.files import atomic_write

RESAMPLES = 1000
METRICS = {  # each one's size range, and its IoU thresholds
    "mAP": (0, slice(None)),
    "AP50": (0, slice(0, 1)),
    "AP75": (0, slice(5, 6)),
    **{f"AP_{size}": (column, slice(None)) for column, size in enumerate(SIZES) if column},
}
_WEIGHTS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class StoredMatches:
    """COCO's verdicts on N detections, best first, against M objects."""

    fingerprint: NDArray[np.str_]  # of the labels; runs can be paired where it is the same
    image_count: NDArray[np.int64]
    images: NDArray[np.int32]  # [N]
    labels: NDArray[np.int32]  # [N]
    hits: NDArray[np.bool_]  # [SIZES, IOUS, N]
    counted: NDArray[np.bool_]  # [SIZES, IOUS, N] a hit or a false positive
    true_images: NDArray[np.int32]  # [M]
    true_labels: NDArray[np.int32]  # [M]
    wanted: NDArray[np.bool_]  # [SIZES, M]


@dataclass(frozen=True)
class Gap:
    """The first side's figure minus the second's, and its 95% interval."""

    gap: float
    low: float
    high: float


def save_matches(path: Path, truth: Annotations, predictions: Predictions, max_dets: int) -> None:
    """Write what `paired_bootstrap` needs of a run, as a compressed .npz of plain arrays."""
    matcher = CocoMatcher(truth, predictions, max_dets)
    hits, counted = np.empty((2, len(SIZES), len(IOUS), len(matcher.detections)), bool)
    for row, size in enumerate(SIZES):
        for column, iou in enumerate(IOUS):
            matches = matcher.match(iou, size)
            hits[row, column], counted[row, column] = matches.hits, matches.counted
    with atomic_write(path) as file:
        np.savez_compressed(
            file,
            fingerprint=truth.fingerprint(),
            image_count=len(truth),
            images=matcher.detections.images.astype(np.int32),
            labels=matcher.detections.labels,
            hits=np.packbits(hits, axis=-1),
            counted=np.packbits(counted, axis=-1),
            true_images=truth.image_of_each_object().astype(np.int32),
            true_labels=truth.labels,
            wanted=np.stack([wanted_by_coco(truth, size) for size in SIZES]),
        )


def load_matches(path: Path) -> StoredMatches:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        for name in "hits", "counted":
            arrays[name] = np.unpackbits(arrays[name], axis=-1, count=len(arrays["images"])).view(bool)
        return StoredMatches(**arrays)
    except (OSError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise DetlabError(f"{path} is missing or damaged ({error}); score that run again.") from None


def paired_bootstrap(
    first: Sequence[StoredMatches], second: Sequence[StoredMatches], metric: str = "mAP", seed: int = 0
) -> Gap:
    """The gap between the means of two sets of runs, all scored on the same draws of images.

    A side's runs, which are its seeds, are drawn with replacement too (Sellam et al., 2022). With one run
    a side, the interval says nothing about the luck of training.
    """
    if metric not in METRICS:
        raise DetlabError(f"There is no interval for '{metric}'; {suggest(metric, METRICS)}")
    if len({str(run.fingerprint) for run in (*first, *second)}) > 1:
        raise DetlabError(
            "These runs were scored on different images or labels; score them on the same split."
        )
    rng = np.random.default_rng([seed, 1])
    means = []
    for runs in first, second:
        values = np.stack([_resampled(run, metric, seed) for run in runs])
        drawn = rng.integers(len(runs), size=values.shape)
        drawn[:, 0] = np.arange(len(runs))
        means.append(np.take_along_axis(values, drawn, axis=0).mean(0))
    gaps = means[0] - means[1]
    if np.isnan(gaps[0]):
        raise DetlabError(f"This data has no objects that {metric} counts; choose another metric.")
    return Gap(float(gaps[0]), *np.nanpercentile(gaps[1:], [2.5, 97.5]).tolist())


@lru_cache(maxsize=16)  # a sweep compares every row with the same few runs
def _resampled(run: StoredMatches, metric: str, seed: int) -> NDArray[np.float64]:
    """The figure on the split as it is, and then on each draw; NaN where a draw has no objects."""
    count, (size, ious) = int(run.image_count), METRICS[metric]
    rng = np.random.default_rng(seed)
    weights = np.ones((RESAMPLES + 1, count), np.int32)
    for draw in weights[1:]:
        draw[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    total, classes = np.zeros((2, len(weights)))
    for label in np.unique(run.true_labels[run.wanted[size]]):
        holders = run.true_images[run.wanted[size] & (run.true_labels == label)]
        rows = np.flatnonzero(run.labels == label)
        verdicts = run.hits[size, ious][:, rows], run.counted[size, ious][:, rows]
        step = max(_WEIGHTS_AT_ONCE // max(len(rows), len(holders)), 1)
        for start in range(0, len(weights), step):
            draws = slice(start, start + step)
            objects = weights[draws].take(holders, axis=1).sum(1, keepdims=True)
            total[draws] += _class_ap(weights[draws], run.images[rows], *verdicts, np.maximum(objects, 1))
            classes[draws] += objects[:, 0] > 0
    return total / np.where(classes > 0, classes, np.nan)


def _class_ap(
    weights: NDArray[np.int32],
    images: NDArray[np.int32],
    hits: NDArray[np.bool_],
    counted: NDArray[np.bool_],
    objects: NDArray[Any],
) -> NDArray[np.float64]:
    """One class's AP under each draw's `weights` [draws, images]; verdicts are [thresholds, detections]."""

    def running_total(chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
        totals = np.zeros((len(weights), chosen.sum() + 1), np.int32)
        np.cumsum(weights.take(images[chosen], axis=1), axis=1, out=totals[:, 1:])
        return totals

    # Most detections count at every threshold, so those are added up once.
    always = np.asarray(counted.all(0))
    seen_always, always_so_far = running_total(always), always.cumsum()
    values = []
    for hit, sometimes in zip(hits, counted & ~always, strict=True):
        seen = seen_always.take(always_so_far[hit], axis=1)
        seen += running_total(sometimes).take(sometimes.cumsum()[hit], axis=1)
        values.append(average_precision(running_total(hit)[:, 1:], seen, objects, RECALLS))
    return np.mean(values, axis=0)
