"""`detlab bench`: where a prediction's time goes, for a checkpoint or an export."""

import io
import statistics
import sys
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image

from detlab.data.images import ImageFiles
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.inference.arrays import as_pixels
from detlab.inference.examples import spread_rows, validation_images
from detlab.inference.measure import IMAGES, measure_size, typical_row
from detlab.inference.predictor import Predictor, PredictorSettings
from detlab.inference.stopwatch import ENOUGH_SECONDS, describe_device, synchronize, time_calls
from detlab.ops.tuning import tune_process
from detlab.runs import RunFolder
from detlab.weights.exported import Exported
from detlab.weights.opening import open_weights

CALLS = 20  # at least, so that the 95th percentile means something


class BenchConfig(PredictorSettings):
    command: Literal["bench"]
    choices: dict[str, str]
    weights: str
    data: dict[str, Any]


def bench(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    config = BenchConfig.parse(values)
    checkpoint = open_weights(config.weights)
    table, real = validation_images(checkpoint, config.data)
    tune_process()
    predictor = Predictor(checkpoint, config)
    searcher, device = predictor.searcher, predictor.device
    files = [_encoded(table, row) for row in spread_rows(table, IMAGES)]
    decoding = time_calls(lambda file: as_pixels(file, predictor.pixel_range), files, torch.device("cpu"))
    images = [as_pixels(file, predictor.pixel_range) for file in files]
    timing = time_calls(predictor, images, device, least_calls=CALLS)

    count, start = max(2 * IMAGES, round(ENOUGH_SECONDS * timing.fps)), time.perf_counter()
    for _ in predictor.stream(islice(cycle(files), count)):
        pass
    throughput, memory = count / (time.perf_counter() - start), _peak_memory(device)
    sizes = checkpoint.resize(table.sizes)
    exported = checkpoint.about if isinstance(checkpoint, Exported) else None
    return {
        "fps": timing.fps,
        "latency_ms": timing.latency_ms,
        "throughput": throughput,
        "stages_ms": {"decode": decoding.latency_ms} | _stages(predictor, images),
        **(
            {key: exported[key] for key in ("params", "gflops")}
            if exported
            else measure_size(searcher, table)
        ),
        **memory,
        "timing": {
            "runtime": exported["runtime"] if exported else "pytorch",
            "device": describe_device(device),
            "precision": "int8" if exported and exported["int8"] else str(searcher.half or torch.float32)[6:],
            "input_size": sizes[typical_row(sizes)].tolist(),
            "batch": 1,
            "stand_in_images": not real,
            "score_threshold": searcher.detector.score_threshold,
            "p95_ms": timing.p95_ms,
            "calls": timing.calls,
        },
    }


def _encoded(table: Annotations, row: int) -> bytes:
    if isinstance(table.images, ImageFiles):
        try:
            return Path(table.images.name(row)).read_bytes()
        except OSError as error:
            raise DetlabError(
                f"The image {error.filename} can't be read ({error.strerror}); restore it."
            ) from error
    Image.fromarray(table.images.read(row)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _stages(predictor: Predictor, images: list[Any]) -> dict[str, float]:
    """In a pass of its own, since waiting for the device between the stages slows the whole."""
    detector, marks, rows = predictor.searcher.detector, dict[str, list[float]](), []

    def now() -> float:
        synchronize(predictor.device)
        return 1000 * time.perf_counter()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, result = now(), function(*arguments)
            marks.setdefault(name, []).extend([start, now()])
            return result

        return call

    wrapped = [name for name in ("predict", "suppression") if hasattr(detector, name)]
    before = dict(vars(detector))
    vars(detector).update({name: timed(name, getattr(detector, name)) for name in wrapped})
    for image in images[:8]:
        marks.clear()
        start, _, end = now(), predictor(image), now()
        inside, suppressing = (
            sum(own[1::2]) - sum(own[::2]) for own in (marks["predict"], marks.get("suppression", []))
        )
        ahead = marks["predict"][0] - start
        rows.append((ahead, inside - suppressing, end - start - ahead - inside + suppressing))
    vars(detector).clear()
    vars(detector).update(before)
    return dict(
        zip(
            ("preprocess", "network", "postprocess"),
            map(statistics.median, zip(*rows, strict=True)),
            strict=True,
        )
    )


def _peak_memory(device: torch.device) -> dict[str, float]:
    peaks = (
        {"peak_gpu_memory_mb": torch.cuda.max_memory_allocated(device) / 1e6} if device.type == "cuda" else {}
    )
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["peak_memory_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    return peaks
