"""Where a detector goes wrong, by COCO's rules at IoU 0.5.

The error types and their cost follow TIDE (Bolya et al., 2020): each type is corrected alone, and its cost
is the AP50 that this gains. The costs overlap, so they don't add up to all that is lost. Unlike
TIDE, a class that has no objects left once its misses are removed leaves the mean, as it would in COCO.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.evaluation.coco import RECALLS
from detlab.evaluation.curves import OperatingPoint, confident_from, operating_points
from detlab.evaluation.matching import NOBODY, Pairs, claim, find_pairs
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher, Matches, pairs_by_class

ERRORS = {
    "class": "The box fits an object of another class.",
    "location": "The class is right, but the overlap is between 0.1 and 0.5.",
    "both": "The class is wrong, and the overlap is between 0.1 and 0.5.",
    "duplicate": "The object was already found with a better score.",
    "background": "The box overlaps no object by 0.1.",
    "miss": "Nothing was detected there, not even with a poor box or the wrong class.",
}
_FITS, _TOUCHES = 0.5, 0.1
_NEIGHBOUR = 0.3  # in a crowded image, an unlabelled object overlaps labelled ones a little


@dataclass(frozen=True)
class Diagnosis:
    """A detection is confident if it reaches the score that gives its class the best F1."""

    matches: Matches
    costs: dict[str, float]  # the AP50 that correcting each of ERRORS gains
    counts: dict[str, int]  # of each of ERRORS, at any score
    best: dict[int, OperatingPoint]  # by label, for classes of which something was found
    confident: NDArray[np.bool_]  # [N]
    missed: NDArray[np.bool_]  # [M] objects that no confident detection found
    confusion: NDArray[np.int64]  # [C, 3] true label, detected label and count; NOBODY stands for none
    mistakes: NDArray[np.int64]  # [images] confident false positives plus missed objects
    suspects: NDArray[np.int64]  # confident detections where nothing is labelled, best first


def diagnose(truth: Annotations, predictions: Predictions, max_dets: int) -> Diagnosis:
    matches = CocoMatcher(truth, predictions, max_dets).match()
    found, outcomes = matches.detections, matches.outcomes(len(truth.classes))
    false = matches.counted & ~matches.hits
    true_images = truth.image_of_each_object()
    near = find_pairs(
        found.boxes, found.images, truth.boxes, true_images, np.zeros_like(truth.crowd), _TOUCHES
    )
    near = near[false[near.detections]]
    near_wanted = near[matches.wanted[near.objects]]
    costs, counts = _costs(matches, near_wanted, len(truth.classes))

    best = operating_points(outcomes)
    confident = matches.counted & (found.scores >= confident_from(outcomes)[found.labels])
    missed = matches.wanted.copy()
    missed[matches.objects[confident & matches.hits]] = False
    wrong_in = np.concatenate([found.images[confident & false], true_images[missed]])

    # A class of which nothing was found has no trustworthy detections.
    suspect = confident & false & np.isin(found.labels, list(best))
    suspect[near.detections[near.overlaps >= _NEIGHBOUR]] = False
    parts_of_objects = pairs_by_class(truth, found, np.ones_like(truth.crowd), _FITS)
    suspect[parts_of_objects.detections] = False
    return Diagnosis(
        matches=matches,
        costs=costs,
        counts=counts,
        best=best,
        confident=confident,
        missed=missed,
        confusion=_confusion(matches, near_wanted, confident, missed),
        mistakes=np.bincount(wrong_in, minlength=len(truth)),
        suspects=np.flatnonzero(suspect),
    )


def _costs(matches: Matches, near: Pairs, classes: int) -> tuple[dict[str, float], dict[str, int]]:
    base = matches.outcomes(classes).mean_ap(RECALLS)
    if base is None:
        return {}, {}
    kinds, targets = _classify(matches, near)
    free = matches.wanted.copy()
    free[matches.objects[matches.hits]] = False
    # Of the detections that could be mended into a hit on a free object, the best is. The rest are dropped.
    mended = claim(targets[free[targets.objects]], np.zeros_like(free))

    corrected, counts = {}, {}
    for kind, chosen in kinds.items():
        mend = mended[chosen[mended.detections]]
        objects, labels = matches.objects.copy(), matches.detections.labels.copy()
        objects[mend.detections], labels[mend.detections] = mend.objects, matches.true_labels[mend.objects]
        counted = matches.counted & (~chosen | (objects != NOBODY))
        detections = replace(matches.detections, labels=labels)
        corrected[kind] = replace(matches, detections=detections, objects=objects, counted=counted)
        counts[kind] = int(chosen.sum())
    free[mended.objects] = False
    corrected["miss"], counts["miss"] = replace(matches, wanted=matches.wanted & ~free), int(free.sum())

    gained = {kind: corrected[kind].outcomes(classes).mean_ap(RECALLS) for kind in ERRORS}
    # Where every object was missed, correcting that leaves nothing to be wrong about.
    return {kind: max((1.0 if ap is None else ap) - base, 0.0) for kind, ap in gained.items()}, counts


def _classify(matches: Matches, near: Pairs) -> tuple[dict[str, NDArray[np.bool_]], Pairs]:
    """Which false positives are of each kind, and the object that each class or location error meant."""
    same_class = matches.detections.labels[near.detections] == matches.true_labels[near.objects]
    own, other = near[same_class].favourites(), near[~same_class].favourites()
    evidence = {  # the first that applies names the error
        "location": own[own.overlaps < _FITS],
        "class": other[other.overlaps >= _FITS],
        "duplicate": own,
        "both": other,
    }
    left, kinds = matches.counted & ~matches.hits, {}
    for kind, pairs in evidence.items():
        evidence[kind] = pairs[left[pairs.detections]]
        kinds[kind] = evidence[kind].object_of_each(len(left)) != NOBODY
        left &= ~kinds[kind]
    return kinds | {"background": left}, evidence["location"] + evidence["class"]


def _confusion(
    matches: Matches, near: Pairs, confident: NDArray[np.bool_], missed: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Hits keep their objects. Then false positives take missed objects of other classes that they fit."""
    fitting = near[confident[near.detections] & missed[near.objects] & (near.overlaps >= _FITS)]
    confused = claim(fitting, np.zeros_like(missed))
    objects, unseen = matches.objects.copy(), missed.copy()
    objects[confused.detections], unseen[confused.objects] = confused.objects, False
    true_labels = np.pad(matches.true_labels, (0, 1), constant_values=NOBODY)
    detected = np.column_stack([true_labels[objects], matches.detections.labels])[confident]
    undetected = np.column_stack([matches.true_labels, np.full(len(unseen), NOBODY)])[unseen]
    return np.column_stack(np.unique(np.vstack([detected, undetected]), axis=0, return_counts=True))
