"""`detlab eval` once there are predictions, wherever they came from: the figures and the report."""

import logging
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from detlab.data.holdout import hold_out
from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.evaluation.predictions import Predictions, names_only_images_of, read_predictions
from detlab.evaluation.scores import score, warn_if_crowded
from detlab.runs import RunFolder
from detlab.settings import Settings

log = logging.getLogger(__name__)

DEFAULT_MAX_DETS = 100


class EvalConfig(Settings):
    command: Literal["eval"]
    choices: dict[str, str]
    weights: str | None
    class_map: dict[str, str]
    predictions: Path | None
    max_dets: PositiveInt | None
    protocol: str | None
    iou: float
    proposals: bool
    ignore_unknown: bool
    backend: Literal["hotcoco", "pycocotools"]
    report: bool
    tile: Any  # these four are checked by `Search`
    tile_overlap: Any
    flip: Any
    scales: Any
    data: dict[str, Any]  # only what the user gave; a checkpoint has the rest
    trainer: dict[str, Any]


def evaluate_file(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    config = EvalConfig.parse(values)
    for key in ("class_map", "tile", "flip", "scales"):
        if values[key] not in ({}, None, False, [1]):
            raise DetlabError(f"{key} only affects weights=; leave it out.")
    if config.predictions is None:
        raise DetlabError("There is nothing to score; give weights=RUN or predictions=FILE.")
    if config.trainer:
        raise DetlabError(
            f"trainer.{next(iter(config.trainer))} does nothing for a file of predictions; leave it out."
        )
    if not config.data:
        raise DetlabError(
            "Predictions need labels to be scored against; give data.root=PATH or data.annotations=FILE."
        )
    source = Source.parse(config.data, "data")
    truth = load_val(source, part=partial(_predicted_part, config.predictions, source.split_seed))
    # A subset of the classes or images leaves detections over by design.
    ignore_unknown = config.ignore_unknown or bool(source.classes or source.limit_val)
    predictions = read_predictions(
        config.predictions, truth, proposals=config.proposals, ignore_unknown=ignore_unknown
    )
    if not (run.predictions.exists() and run.predictions.samefile(config.predictions)):
        shutil.copyfile(config.predictions, run.predictions)
    results = score_and_report(truth, predictions, config, config.max_dets or DEFAULT_MAX_DETS, run)
    return results | {"dataset": {"val": describe_split(truth, source.limit_val)}}


def _predicted_part(predictions: Path, seed: int, whole: Annotations) -> Annotations:
    """A run's own file covers only the images that it held out. Any other is for them all."""
    with suppress(DetlabError):  # too few images to hold any out; a broken file is named when it is read
        held = hold_out(whole, seed)[1]
        if names_only_images_of(predictions, held):
            log.info(
                "The file names only the %d images that a run holds out of these %d, so those are scored; "
                "data.val=all would use every image.",
                *(len(held), len(whole)),
            )
            return held
    return whole


def score_and_report(
    truth: Annotations, predictions: Predictions, config: EvalConfig, max_dets: int, run: RunFolder
) -> dict[str, Any]:
    warn_if_crowded(truth, max_dets)
    rules = config.model_dump(include={"backend", "protocol", "iou", "proposals"})
    scores = score(truth, predictions, max_dets=max_dets, **rules)
    if config.report:
        from detlab.reports.evaluation import write_report

        scored = config.weights or config.predictions
        assert scored is not None
        write_report(run.report, truth, predictions, scores, title=Path(scored).name)
    return scores.as_dict()


def describe_split(table: Annotations, limit: int | None) -> dict[str, Any]:
    """What a comparison of runs must know of their data. Equal fingerprints mean equal labels."""
    return {"images": len(table), "fingerprint": table.fingerprint(), "subset": limit is not None}
