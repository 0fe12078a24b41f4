"""The `data` settings that say where a dataset is and which part of it to use."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, NonNegativeInt, PositiveInt, field_validator

from detlab.settings import Settings


class Source(Settings):
    """Keys beyond these fields are options of the format's reader, which checks them."""

    model_config = ConfigDict(extra="allow")

    format: str = "auto"
    root: Path | None = None
    train: str | None = None  # a split's name, several joined by +, or `all`; None finds the usual one
    val: str | None = None
    images: Path | None = None
    annotations: Path | None = None
    classes: tuple[str, ...] | None = None
    limit_train: PositiveInt | None = None
    limit_val: PositiveInt | None = None
    split_seed: NonNegativeInt = 0  # apart from the run's seed, so that repeats of a run share one val split
    pixel_range: tuple[float, float] | None = None  # black and white in images of more than 8 bits
    skip_unreadable: bool = False  # train without the images that are missing or damaged

    @field_validator("root", "images", "annotations", mode="before")
    @classmethod
    def _as_path(cls, value: Any) -> Any:
        # Shells leave the tilde in `data.root=~/cats` alone, and Hydra reads the folder 2024 as a number.
        return Path(str(value)).expanduser() if isinstance(value, str | int | Path) else value

    @field_validator("train", "val", mode="before")
    @classmethod
    def _join_names(cls, value: Any) -> Any:
        return "+".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("classes", mode="before")
    @classmethod
    def _list_classes(cls, value: Any) -> Any:
        if value in ([], ()):
            raise ValueError("it should name at least one class")
        return [value] if isinstance(value, str | int) else value

    @field_validator("pixel_range")
    @classmethod
    def _ascend(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value and value[0] >= value[1]:
            raise ValueError("it should be [black,white], the lower value first")
        return value
