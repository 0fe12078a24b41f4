"""Real images for calibrating, checking and timing a model: those of its own dataset, if that is still there."""

import logging
from typing import Any

import numpy as np

from detlab.data.dataset import open_dataset
from detlab.data.inheriting import inherited_settings
from detlab.data.settings import DataSettings
from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def spread_rows(table: Annotations, count: int) -> list[int]:
    return np.unique(np.linspace(0, len(table) - 1, count).astype(int)).tolist()


def validation_images(checkpoint: Checkpoint, given: dict[str, Any]) -> tuple[Annotations, bool]:
    """And whether they are real, or else a stand-in."""
    try:
        return load_val(_source(checkpoint, given)), True
    except DetlabError as error:
        if given:
            raise
        log.warning("Generated shapes stand in for real images. %s", error)
        return load_val(Source(format="shapes")), False


def training_images(checkpoint: Checkpoint, given: dict[str, Any]) -> Annotations:
    source = _source(checkpoint, given)
    if open_dataset(source).train_names():
        return load_splits(source).train
    log.warning(
        "The dataset has no training split, so its validation images calibrate, and scores on them flatter."
    )
    return load_val(source)


def _source(checkpoint: Checkpoint, given: dict[str, Any]) -> Source:
    if unused := given.keys() & DataSettings.model_fields.keys() - Source.model_fields.keys():
        raise DetlabError(f"data.{min(unused)} comes with the weights here; leave it out.")
    if not given and "format" not in checkpoint.data:
        raise DetlabError("These weights come with no dataset; add data.root=PATH.")
    # Without `classes`, which other images need not have.
    stored = checkpoint.data | ({"classes": None} if "root" in given else {})
    return DataSettings.parse(inherited_settings(stored, given), "data")
