"""`detlab predict`: from files to predictions.json, drawn pictures and videos, and labels."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from detlab.errors import DetlabError
from detlab.files import json_list
from detlab.inference.frames import Frame, read_inputs
from detlab.inference.labelling import WRITERS, coco_objects
from detlab.inference.predictor import HELPERS, Predictor, PredictorSettings
from detlab.inference.result import Result
from detlab.inference.sources import InputFile, find_inputs
from detlab.ops.tuning import tune_process
from detlab.reports.progress import shown_progress
from detlab.runs import RunFolder
from detlab.structures import Detections
from detlab.weights.opening import open_weights

log = logging.getLogger(__name__)

LONGEST_JPEG_SIDE = 65_500


class PredictConfig(PredictorSettings):
    command: Literal["predict"]
    choices: dict[str, str]
    weights: str
    source: str
    draw: bool
    labels: Literal["coco", "voc", "yolo"] | None


def predict(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    config = PredictConfig.parse({key: value for key, value in values.items() if value or key != "data"})
    files = find_inputs(config.source)
    tune_process()
    predictor = Predictor(open_weights(config.weights), config)
    unreadable, counts, images = [], Counter(dict.fromkeys(predictor.class_names, 0)), 0

    def note(file: InputFile, error: DetlabError) -> None:
        log.warning("%s", error)
        unreadable.append({"file": str(file.path), "message": str(error)})

    def finished(pair: tuple[Frame, Detections]) -> tuple[Frame, Result, Image.Image | None]:
        """On a helper's thread. A video's pictures are returned, since they must be encoded in order."""
        frame, found = pair
        result = predictor.result(frame.pixels, found)
        picture = result.draw() if config.draw else None
        if picture and not frame.moment:
            suffix = ".jpg" if max(picture.size) <= LONGEST_JPEG_SIDE else ".png"
            picture.save(run.pictures / (frame.id + suffix), quality=90)
        return frame, result, picture if frame.moment else None

    start, places = time.perf_counter(), {file: place for place, file in enumerate(files)}
    with ExitStack() as stack:
        if config.draw:
            run.pictures.mkdir(exist_ok=True)
        add_row = stack.enter_context(json_list(stack.enter_context(run.predictions.open("wb"))))
        add_picture, progress = (
            stack.enter_context(_videos(run.pictures)),
            stack.enter_context(shown_progress()),
        )
        writer = WRITERS[config.labels](run.dataset, predictor.classes) if config.labels else None
        label = stack.enter_context(writer) if writer else None
        pool = stack.enter_context(ThreadPoolExecutor(HELPERS))
        frames = read_inputs(files, predictor.pixel_range, pool, 2 * HELPERS, note)
        found = predictor.searcher.each(frames, lambda frame: frame.pixels)
        for frame, result, picture in pool.map(finished, found, buffersize=2 * HELPERS):
            for row in _rows(frame, result, predictor):
                add_row(row)
            if picture:
                add_picture(frame, picture)
            if label:
                label(frame, result)
            images += 1
            counts.update(result.names)
            if moment := frame.moment:
                progress(frame.file.relative, moment.index + 1, max(moment.frames, moment.index + 1))
            else:
                progress(f"Predicting on {len(files):,} files", places[frame.file] + 1, len(files))
    return {
        "files": len(files),
        "images": images,
        "detections": counts.total(),
        "per_class_detections": dict(counts),
        "thresholds": predictor.thresholds,
        "unreadable": unreadable,
        "seconds": time.perf_counter() - start,
    }


def _rows(frame: Frame, result: Result, predictor: Predictor) -> Iterator[dict[str, Any]]:
    where: dict[str, Any] = {"image_id": frame.id, "file_name": frame.file.relative}
    if frame.moment:
        where |= {"frame": frame.moment.index, "seconds": round(frame.moment.seconds, 6)}
    for each, label, score in zip(coco_objects(result), result.labels, result.scores.tolist(), strict=True):
        yield where | {"category_id": predictor.classes.ids[label], "score": score} | each


@contextmanager
def _videos(folder: Path) -> Iterator[Callable[[Frame, Image.Image], None]]:
    """Takes the drawn frames of one video after another."""
    writer = None

    def add(frame: Frame, picture: Image.Image) -> None:
        from detlab.inference.video import VideoWriter  # slow to load

        nonlocal writer
        assert frame.moment
        if not writer or not frame.moment.index:
            current.close()
            writer = VideoWriter(folder / f"{frame.file.name}.mp4", picture.size, frame.moment.rate)
            current.callback(writer.close)
        writer.add(picture, frame.moment.seconds)

    with ExitStack() as current:
        yield add
