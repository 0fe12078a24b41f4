"""R-CNN's last two stages of training (Girshick et al., 2014, section 2.3 and appendix C).

An SVM's positives are the labelled boxes alone, and its negatives the proposals that overlap its class by under 0.3.
Those are too many to hold, so one pass over the images keeps only the ones inside the margin, and solves again as
they mount up. The box regression learns from proposals that overlap an object by 0.6.

Each rank reads its own images, and all solve the same problems.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

import torch
from torch import Tensor

from detlab.models.dense.priors import Grid
from detlab.models.region.sampling import paired
from detlab.models.region.svms import SVMDetector
from detlab.ops.boxes import iou
from detlab.structures import Batch, Regions
from detlab.training.ranks import from_every_rank
from detlab.training.solvers import MinedSVM
from detlab.training.stopping import stop_requested

log = logging.getLogger(__name__)

NEGATIVE_IOU, REGRESSION_IOU = 0.3, 0.6
MEAN_NORM = 20  # that features are scaled to, which the SVM's cost and the ridge assume
IMAGES_PER_EXCHANGE = 4
MOST_POOLED_VALUES = 2**31  # that the regression's samples may hold over all classes: 4 GB

type Autocast = Callable[[], AbstractContextManager[Any]]


def ridge_regression(features: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """[N, P] and [N, 4] -> [P + 1, 4], the unpenalised bias last. It is solved in the smaller of N and P."""
    if not len(features):
        return torch.zeros(features.shape[1] + 1, 4)
    scale, centre = _scale_of(features), features.mean(0)
    x, y = (features - centre) * scale, targets - targets.mean(0)
    gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
    gram.diagonal().add_(ridge)
    weights = scale * (
        x.T @ torch.linalg.solve(gram, y) if len(x) < x.shape[1] else torch.linalg.solve(gram, x.T @ y)
    )
    return torch.cat([weights, (targets.mean(0) - centre @ weights)[None]])


def _scale_of(features: Tensor) -> float:
    return MEAN_NORM / max(float(features.norm(dim=1).mean()), 1e-6) if len(features) else 1.0


class _Findings(NamedTuple):
    """What one image gives each class."""

    negatives: list[Tensor]
    near: list[tuple[Tensor, Tensor]]  # pooled features, and the offsets to their objects


def fit_svms(
    detector: SVMDetector, batches: Callable[[], Iterable[Batch]], autocast: Autocast, deadline: float
) -> None:
    """`batches` gives this rank's images one at a time. Mining ends early once `monotonic` passes the `deadline`.

    An interruption leaves the detector unfitted.
    """
    log.info("Fitting the SVMs and the box regression.")
    svms = _unsolved_svms(
        detector, _from_all_ranks(_objects(detector, batch, autocast) for batch in batches())
    )
    if not svms:
        return
    width = detector.regressors.shape[1] - 1
    samples = min(detector.ridge_samples, MOST_POOLED_VALUES / (len(svms) * width))
    per_object = samples / torch.tensor([max(1, len(svm.positives)) for svm in svms])
    near = [[(torch.zeros(0, width, dtype=torch.bfloat16), torch.zeros(0, 4))] for _ in svms]
    findings = (_findings(detector, batch, autocast, svms, per_object) for batch in batches())
    for found in _from_all_ranks(findings, deadline):
        for svm, negatives, kept, pair in zip(svms, found.negatives, near, found.near, strict=True):
            svm.add(negatives)
            kept += [pair] * bool(len(pair[0]))
    if any(from_every_rank(stop_requested())):
        return
    for label, (svm, kept) in enumerate(zip(svms, near, strict=True)):
        svm.solve()
        pooled, offsets = map(torch.cat, zip(*kept, strict=True))
        detector.svms[label] = svm.weights
        detector.regressors[label] = ridge_regression(pooled.float(), offsets, detector.ridge)
    detector.fitted.fill_(True)


def _unsolved_svms(detector: SVMDetector, objects: Iterable[tuple[Tensor, Tensor]]) -> list[MinedSVM]:
    if not (listed := list(objects)):
        return []
    hidden, labels = map(torch.cat, zip(*listed, strict=True))
    scale = _scale_of(hidden)
    return [
        MinedSVM(hidden[labels == label], scale, detector.svm_cost) for label in range(len(detector.svms))
    ]


def _from_all_ranks(own: Iterator[Any], deadline: float = math.inf) -> Iterator[Any]:
    """Every rank's items in one order, a few at a time, until none has any left, or one is late or told to stop."""
    while True:
        share = list(islice(own, IMAGES_PER_EXCHANGE))
        shares, stops = zip(
            *from_every_rank((share, stop_requested() or monotonic() > deadline)), strict=True
        )
        yield from (item for each in shares for item in each)
        if any(stops) or not any(shares):
            return


def _objects(detector: SVMDetector, batch: Batch, autocast: Autocast) -> tuple[Tensor, Tensor]:
    targets = batch.targets
    with autocast():
        pool = detector.extractor.over(detector.scene(batch))
        hidden = detector.features(pool, targets.boxes[0], targets.labels.new_zeros(1)).hidden
    return hidden[targets.valid[0]].cpu(), targets.labels[targets.valid].cpu()


def _findings(
    detector: SVMDetector, batch: Batch, autocast: Autocast, svms: list[MinedSVM], per_object: Tensor
) -> _Findings:
    with autocast():
        scene = detector.scene(batch)
        regions: Regions = detector.proposals(
            batch, scene.levels, detector.proposal_count, learning=False
        ).regions
        features = detector.features(
            detector.extractor.over(scene), regions.boxes[0], batch.sizes.new_zeros(1)
        )
    hidden, regions, targets = features.hidden.cpu(), regions.to("cpu"), batch.targets.to("cpu")
    overlap, slots, may_be_background = (each[0] for each in paired(regions, targets))
    boxes, objects, labels = regions.boxes[0], targets.boxes[0], targets.labels[0]
    generator, found = torch.Generator().manual_seed(batch.rows[0]), _Findings([], [])
    for label, svm in enumerate(svms):
        own = targets.valid[0] & (labels == label)
        apart = (iou(boxes[:, None], objects[own]) < NEGATIVE_IOU).all(1)
        found.negatives.append(svm.hardest(hidden[apart & may_be_background]))
        rows = ((overlap >= REGRESSION_IOU) & own[slots]).nonzero().flatten()
        share = int(per_object[label] * own.sum() + torch.rand((), generator=generator))
        rows = rows[torch.randperm(len(rows), generator=generator)[:share]]
        pooled = features.pooled[rows].to("cpu", torch.bfloat16)
        found.near.append((pooled, detector.coder.encode(objects[slots[rows]], Grid.of(boxes[rows]))))
    return found
