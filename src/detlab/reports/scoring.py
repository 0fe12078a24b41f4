"""`detlab eval` once there are predictions, wherever they came from: the figures and the report."""

import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.evaluation.predictions import Predictions, read_predictions
from detlab.evaluation.scores import score, warn_if_crowded
from detlab.runs import RunFolder
from detlab.settings import Settings

DEFAULT_MAX_DETS = 100


class EvalConfig(Settings):
    command: Literal["eval"]
    choices: dict[str, str]
    weights: Path | None
    predictions: Path | None
    max_dets: PositiveInt | None
    protocol: str | None
    iou: float
    proposals: bool
    ignore_unknown: bool
    backend: Literal["hotcoco", "pycocotools"]
    report: bool
    data: dict[str, Any]  # only what the user gave; a checkpoint has the rest
    trainer: dict[str, Any]


def evaluate_file(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    config = EvalConfig.parse(values)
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
    truth = load_val(source)
    # A subset of the classes or images leaves detections over by design.
    ignore_unknown = config.ignore_unknown or bool(source.classes or source.limit_val)
    predictions = read_predictions(
        config.predictions, truth, proposals=config.proposals, ignore_unknown=ignore_unknown
    )
    if not (run.predictions.exists() and run.predictions.samefile(config.predictions)):
        shutil.copyfile(config.predictions, run.predictions)
    results = score_and_report(truth, predictions, config, config.max_dets or DEFAULT_MAX_DETS, run)
    return results | {"dataset": {"val": describe_split(truth, source.limit_val)}}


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
        write_report(run.report, truth, predictions, scores, title=scored.name)
    return scores.as_dict()


def describe_split(table: Annotations, limit: int | None) -> dict[str, Any]:
    """What a comparison of runs must know of their data. Equal fingerprints mean equal labels."""
    return {"images": len(table), "fingerprint": table.fingerprint(), "subset": limit is not None}
