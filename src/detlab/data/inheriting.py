"""The data settings for using a trained model: those of its run, under any that the user gives."""

from pathlib import Path
from typing import Any

from detlab.data.dataset import open_dataset
from detlab.data.settings import DataSettings
from detlab.data.split_names import ALL
from detlab.errors import DetlabError

# The settings that belong to the model, and so hold on any dataset.
MODEL_BOUND = ("size", "resize", "max_size", "convention", "pixel_range", "classes", "split_seed")
TRAINING_ONLY = (
    "batch_size",
    "repeat_threshold",
    "epochs",
    "limit_train",
    "labelled_images",
    "labelled_ratio",
)


def inherited_settings(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if useless := [key for key in given if key in TRAINING_ONLY]:
        raise DetlabError(f"data.{useless[0]} only affects training; leave it out.")
    same_format = "format" in stored and given.get("format", "auto") in ("auto", stored["format"])
    same_place = same_format and all(
        _same_path(given[key], stored[key]) for key in ("root", "annotations") if key in given
    )
    kept = dict(stored) if same_place else {key: stored[key] for key in MODEL_BOUND if key in stored}
    if same_format and not same_place:
        if "root" not in given:  # other labels for the same images
            kept |= {key: stored[key] for key in ("root", "images")}
        # In a copy of a dataset that was trained on as trainval, the usual validation split has been seen.
        names = {key: stored[key] for key in ("train", "val") if stored[key] not in (None, ALL)}
        if names and _has_splits(kept | names | given):
            kept |= names
    if "val" in given:
        kept["limit_val"] = None
    if "resize" in given:
        kept["max_size"] = None
    if same_place:
        given = given | {"format": stored["format"]}
    return kept | {"workers": "auto"} | given


def _same_path(given: str | None, stored: str | None) -> bool:
    return given == stored or bool(given and stored and Path(given).resolve() == Path(stored).resolve())


def _has_splits(settings: dict[str, Any]) -> bool:
    try:
        dataset = open_dataset(DataSettings.parse(settings, "data"))
        return bool(dataset.val_names())
    except DetlabError:
        return False
