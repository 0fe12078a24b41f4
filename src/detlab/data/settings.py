"""The `data` section of the config: where the dataset is, and how its images become batches."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from detlab.data.pipeline.resize import Convention, Resize, ResizeMode
from detlab.data.source import Source
from detlab.errors import DetlabError

type Pixels = Annotated[int, Field(ge=16, le=16384)]

LABELLED_RATIO = 0.5  # YOLO9000's is 4, which would leave a short run few boxes to learn from


class DataSettings(Source):
    size: Pixels | tuple[Pixels, Pixels] = 512  # a range trains at many scales and validates at the largest
    resize: ResizeMode = "longest"
    max_size: Pixels | None = None
    convention: Convention = "detlab"
    batch_size: PositiveInt = 4  # of one optimiser step, over all devices
    workers: NonNegativeInt | Literal["auto"] = "auto"  # for each device
    repeat_threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    epochs: PositiveInt | None = None  # what `schedule.epochs=auto` means for this dataset
    labelled_images: Path | None = None  # a folder for each class, of images without boxes
    labelled_ratio: PositiveFloat = LABELLED_RATIO  # how many of those to each image with boxes

    @model_validator(mode="after")
    def _cap_applies(self) -> Self:
        if self.max_size and self.resize != "shortest":
            raise DetlabError(
                f"data.max_size does nothing with data.resize={self.resize}; "
                "set data.resize=shortest or data.max_size=null."
            )
        return self

    @model_validator(mode="after")
    def _ratio_applies(self) -> Self:
        if self.labelled_ratio != LABELLED_RATIO and not self.labelled_images:
            raise DetlabError(
                f"data.labelled_ratio={self.labelled_ratio:g} does nothing without data.labelled_images; "
                "set that to a folder with a subfolder of images for each class."
            )
        return self

    @property
    def size_range(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else (min(self.size), max(self.size))

    @property
    def resize_rule(self) -> Resize:
        return Resize(self.size_range[1], self.resize, self.max_size, self.convention)

    def as_plain(self) -> dict[str, Any]:
        """With absolute paths, so that it means the same from any folder."""
        paths = {name: getattr(self, name) for name in ("root", "images", "annotations", "labelled_images")}
        return self.model_dump(mode="json") | {
            name: str(path.absolute()) for name, path in paths.items() if path
        }
