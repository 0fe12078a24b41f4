"""`detlab.load`: trained weights as a function from images to results."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any, Literal, overload

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from detlab.data.table import Classes
from detlab.errors import DetlabError, suggest
from detlab.evaluation.thresholds import for_recall
from detlab.inference.arrays import Picture, as_it_is_now, as_pixels
from detlab.inference.coordinates import BOX_DIGITS, SCORE_DIGITS
from detlab.inference.pasting import pasted
from detlab.inference.result import Result
from detlab.inference.searcher import Pixels, Searcher
from detlab.inference.views import Search
from detlab.ops.tuning import half_precision
from detlab.settings import Share
from detlab.structures import Detections
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.opening import open_weights

log = logging.getLogger(__name__)

UNVALIDATED_THRESHOLD = 0.5
HELPERS = min(4, max(1, (os.process_cpu_count() or 1) // 2))  # threads that decode or draw beside the network


class PredictorSettings(Search):
    device: str = "auto"
    precision: Literal["auto", 32, "32", "bf16", 16, "16"] = "auto"
    threshold: Share | dict[str, Share] | None = None
    recall: Annotated[float, Field(gt=0, le=1)] | None = None
    max_dets: PositiveInt | None = None


class Predictor:
    """Call it with a path, a PIL image, an RGB array [H, W, 3] or a tensor [3, H, W], or with a list of them."""

    def __init__(self, checkpoint: Checkpoint, settings: PredictorSettings) -> None:
        detector = checkpoint.detector()
        detector.max_dets = checkpoint.cap(settings.max_dets, tiled=bool(settings.tile))
        self.device = _device(settings.device, detector.cpu_only)
        half = None if detector.cpu_only else _half(settings, checkpoint, self.device)
        self.classes = checkpoint.classes if detector.has_classes else Classes(("object",), ("object",))
        self.pixel_range = checkpoint.data.get("pixel_range")
        self._thresholds = thresholds_for(checkpoint, self.classes.names, settings, detector.has_classes)
        detector.to(self.device).requires_grad_(False)
        self.searcher = Searcher(
            detector, checkpoint.resize, self.device, half, settings, bool(settings.max_dets)
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names

    @property
    def thresholds(self) -> dict[str, float]:
        """The least score that is kept, by class."""
        return dict(zip(self.class_names, self._thresholds.tolist(), strict=True))

    @overload
    def __call__(self, images: Picture) -> Result: ...

    @overload
    def __call__(self, images: list[Any] | tuple[Picture, ...]) -> list[Result]: ...

    def __call__(self, images: Picture | Sequence[Picture]) -> Result | list[Result]:
        if isinstance(images, list | tuple):
            return list(self.stream(images))
        pixels = as_pixels(images, self.pixel_range)  # type: ignore[arg-type]
        return self.result(pixels, self.searcher(pixels))

    def stream(self, images: Iterable[Picture]) -> Iterator[Result]:
        """A result for each, in order. It reads a batch ahead, so there may be any number."""
        own = map(as_it_is_now, images)
        with ThreadPoolExecutor(HELPERS) as pool:
            decoded = pool.map(partial(as_pixels, pixel_range=self.pixel_range), own, buffersize=2 * HELPERS)
            for pixels, found in self.searcher.each(decoded, lambda same: same):
                yield self.result(pixels, found)

    def result(self, pixels: Pixels, found: Detections) -> Result:
        """Of the searcher's detections, those that reach their thresholds."""
        scores, labels = found.scores.double().numpy().round(SCORE_DIGITS), found.labels.numpy()
        kept = np.flatnonzero(scores >= self._thresholds[labels])
        boxes, masks = found.boxes.numpy()[kept], None
        if found.masks is not None:
            each = zip(found.masks.float().numpy()[kept], boxes, strict=True)
            masks = [pasted(mask, box, *pixels.shape[:2]) for mask, box in each]
        return Result(boxes.round(BOX_DIGITS), scores[kept], labels[kept], self.class_names, pixels, masks)


def load(
    weights: str | os.PathLike[str],
    *,
    device: str | torch.device = "auto",
    precision: Literal["auto", 32, "bf16", 16] = "auto",
    threshold: float | Mapping[str, float] | None = None,
    recall: float | None = None,
    max_dets: int | None = None,
    tile: int | None = None,
    tile_overlap: float = 0.25,
    flip: bool = False,
    scales: Sequence[float] = (1.0,),
) -> Predictor:
    """A predictor from a run folder, a checkpoint or published weights. The settings are those of `detlab predict`."""
    options = {name: value for name, value in locals().items() if name != "weights"}
    settings = PredictorSettings.parse(options | {"device": str(device)})
    return Predictor(open_weights(os.path.expanduser(weights)), settings)  # noqa: PTH111 (it may be a hub's name)


def _device(name: str, cpu_only: bool) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() and not cpu_only else "cpu")
    gpus = [] if cpu_only else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in (usable := ["cpu", *["cuda"] * bool(gpus), *gpus]):
        raise DetlabError(f"This model cannot run on device={name} here; choose from {', '.join(usable)}.")
    return torch.device(name)


def _half(settings: PredictorSettings, checkpoint: Checkpoint, device: torch.device) -> torch.dtype | None:
    if str(settings.precision) == "16" and device.type == "cpu":
        raise DetlabError("precision=16 needs a GPU; on a CPU choose bf16 or 32.")
    # Weights that were scored in float32 predict so too, on any device.
    usual = half_precision(device.type) if checkpoint.mixed_precision else None
    return {"auto": usual, "32": None, "bf16": torch.bfloat16, "16": torch.float16}[str(settings.precision)]


def thresholds_for(
    checkpoint: Checkpoint, names: Sequence[str], settings: PredictorSettings, has_classes: bool
) -> NDArray[np.float64]:
    stored, given = checkpoint.scores.get("thresholds", {}), settings.threshold
    if settings.recall and isinstance(given, float):
        raise DetlabError("threshold= and recall= both set every threshold; give one of them.")
    if settings.recall and not stored:
        raise DetlabError(
            "These weights hold no validation scores to find a recall in; give threshold= instead."
        )
    if isinstance(given, float):
        return np.full(len(names), given)
    unvalidated = UNVALIDATED_THRESHOLD if has_classes else 0.0
    chosen = dict(stored["best_f1"]) if stored else dict.fromkeys(names, unvalidated)
    if has_classes and not stored and not checkpoint.published:
        log.warning("These weights were never validated, so scores count from %g.", unvalidated)
    if stored and (unfound := [name for name, own in stored["by_recall"].items() if not own]):
        log.warning("Validation found no object of %s, so those thresholds are guesses.", ", ".join(unfound))
    if settings.recall:
        reaching, short = for_recall(stored, settings.recall)
        chosen |= reaching
        if short:
            log.warning("Validation never reached a recall of %g for %s.", settings.recall, ", ".join(short))
    for name in given or {}:
        if name not in chosen:
            raise DetlabError(
                f"threshold names '{name}', which is not a class of the model; {suggest(name, names)}"
            )
    chosen |= given or {}
    return np.array([chosen[name] for name in names])
