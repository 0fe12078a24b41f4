"""The one evaluator: predictions and annotations in, named figures out."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.errors import DetlabError, suggest
from detlab.evaluation.coco import BACKENDS, SIZES, Tables, coco_tables
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.proposals import proposal_recall
from detlab.evaluation.protocols import PROTOCOLS, protocol_metrics, wanted_by_coco

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """Figures are fractions, and an undefined one is absent. Those by class are COCO's, for boxes."""

    metrics: dict[str, float]
    per_class: dict[str, float]
    class_objects: dict[str, int]  # without crowds and difficult objects; every class is listed
    pr_curves: dict[str, list[float]]  # precision at recall 0, 0.01 ... 1, at IoU 0.5
    max_dets: int
    protocol: str
    protocol_iou: float  # the threshold of any protocol but COCO's, which has ten

    @property
    def per_class_ap50(self) -> dict[str, float]:
        return {name: float(np.mean(curve)) for name, curve in self.pr_curves.items()}

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.metrics,
            "per_class": self.per_class,
            "per_class_AP50": self.per_class_ap50,
            "per_class_objects": self.class_objects,
            "max_dets": self.max_dets,
            **({"protocol_iou": self.protocol_iou} if self.protocol in PROTOCOLS else {}),
        }


def score(
    truth: Annotations,
    predictions: Predictions,
    *,
    max_dets: int = 100,
    backend: str = "hotcoco",
    protocol: str | None = None,
    iou: float = 0.5,
    proposals: bool = False,
) -> Scores:
    """COCO's figures for boxes, and for masks where both sides have them.

    Beside them come the figures of `protocol`, by default the data's own, at the threshold `iou`.
    `proposals` have no classes, and so get figures of recall instead of all these.
    """
    if proposals and (protocol or iou != 0.5):
        raise DetlabError("Proposals are scored by rules of their own; leave out protocol and iou.")
    protocol = protocol or truth.protocol
    _check_choices(truth, backend, protocol, iou)
    if not predictions.is_finite().all():
        raise DetlabError(
            "The model predicts numbers that are not finite, so it has diverged; lower schedule.lr."
        )
    if proposals:
        return Scores(proposal_recall(truth, predictions, max_dets), {}, {}, {}, max_dets, "proposals", iou)
    caps = _caps(max_dets)
    tables = coco_tables(truth, predictions, caps, backend, masks=False)
    metrics = _summary(tables, caps)
    if truth.masks is not None and predictions.masks is not None:
        of_masks = _summary(coco_tables(truth, predictions, caps, backend, masks=True), caps)
        metrics |= {f"mask/{name}": value for name, value in of_masks.items()}
    if protocol != "coco":
        metrics |= protocol_metrics(truth, predictions, protocol, iou)

    names = truth.classes.names
    counts = np.bincount(truth.labels[wanted_by_coco(truth)], minlength=len(names))
    precision = {names[label]: tables.precision[:, :, label, 0] for label in np.flatnonzero(counts)}
    return Scores(
        metrics=metrics,
        per_class={name: float(table.mean()) for name, table in precision.items()},
        class_objects=dict(zip(names, counts.tolist(), strict=True)),
        pr_curves={name: table[0].tolist() for name, table in precision.items()},
        max_dets=max_dets,
        protocol=protocol,
        protocol_iou=iou,
    )


def metric_names(truth: Annotations, max_dets: int, masks: bool = True, proposals: bool = False) -> list[str]:
    """The figures that this data defines, for a model that predicts `masks` too, or only `proposals`."""
    nothing = Predictions(np.zeros(0, np.int64), np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int32))
    names = list(score(truth, nothing, max_dets=max_dets, proposals=proposals).metrics)
    return names + [f"mask/{name}" for name in names if "/" not in name and masks and truth.masks is not None]


def warn_if_crowded(truth: Annotations, max_dets: int) -> None:
    """Say so if an image has more objects than a model may report, since no model can then score 1."""
    counts = np.bincount(truth.image_of_each_object()[wanted_by_coco(truth)], minlength=1)
    if crowded := int((counts > max_dets).sum()):
        log.warning(
            f"{crowded} of {len(truth)} images hold more than max_dets={max_dets} objects, and those past "
            f"the cap count as missed; set max_dets={counts.max()} or more."
        )


def _check_choices(truth: Annotations, backend: str, protocol: str, iou: float) -> None:
    if not truth.labelled:
        raise DetlabError("This split has no labels to score against; choose another with data.val=NAME.")
    if backend not in BACKENDS:
        raise DetlabError(f"'{backend}' is not a scoring backend; {suggest(backend, BACKENDS)}")
    if protocol not in (known := ["coco", *PROTOCOLS]):
        raise DetlabError(f"'{protocol}' is not a scoring protocol; {suggest(protocol, known)}")
    if not 0 < iou < 1:
        raise DetlabError(f"iou={iou} is not an overlap; give a fraction between 0 and 1.")
    if protocol == "coco" and iou != 0.5:
        raise DetlabError(
            f"COCO's rules fix their own thresholds, so iou={iou} does nothing; add protocol=voc."
        )


def _caps(max_dets: int) -> list[int]:
    return [cap for cap in (1, 10) if cap < max_dets] + [max_dets]


def _summary(tables: Tables, caps: list[int]) -> dict[str, float]:
    precision, recall = tables.precision, tables.recall
    sizes = list(enumerate(SIZES))[1:]
    parts: dict[str, NDArray[np.float64]] = {
        "mAP": precision[..., 0],
        "AP50": precision[0, ..., 0],
        "AP75": precision[5, ..., 0],
        **{f"AP_{size}": precision[..., column] for column, size in sizes},
        **{f"AR{cap}": recall[:, :, 0, column] for column, cap in enumerate(caps)},
        **{f"AR_{size}": recall[:, :, column, -1] for column, size in sizes},
    }
    return {name: float(np.nanmean(part)) for name, part in parts.items() if not np.isnan(part).all()}
