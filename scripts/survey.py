"""Time everything once, small and large and with 3 and 600 classes, to find what is slower than it should be.

    python scripts/survey.py [models] [necks] [readers] [commands] [--only NAME ...] [KEY=VALUE ...]

Models and necks have a ResNet-18 with random weights, which flood NMS, so prediction shows its worst case. Beside each
time stands the share of it outside convolutions and matrix products: a large share of a large time is a gap.
`benchmark_augment.py` times the augmentations. Run it in a clone, as the readers' files come from the tests' writers.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch
from generated import write_dataset
from words import detector_of

from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.datamodules.base import DetectionDataModule
from detlab.models.detector import Detector
from detlab.ops.tuning import tune_process
from detlab.options import CONF
from detlab.structures import Batch, Regions

sys.path.append(str(Path(__file__).parents[1]))
from tests.data import writers

SIDES, CLASSES = (128, 384), (3, 600)
MODELS = (
    *("retinanet", "ssd", "ssdlite", "fcos", "compact", "efficientdet", "centernet"),
    *("yolov1", "fast_yolo", "yolov2", "yolo9000", "yolov3", "yolov5"),
    *("rcnn", "sppnet", "fast_rcnn", "faster_rcnn", "faster_rcnn_c4", "rfcn", "cascade_rcnn", "mask_rcnn"),
    *("detectors", "cornernet", "cornernet_squeeze", "cornernet_saccade", "detr", "rtdetr"),
)
ARITHMETIC = ("conv", "mm", "linear", "attention", "Convolution")

type Rows = Iterator[tuple[str, list[str]]]


def batch_of(side: int, classes: int, folder: Path) -> Batch:
    """One image, with masks and with proposals, for the models that want them."""
    write_dataset(root := folder / f"{side}_{classes}", 100, (side, side), classes)
    data = DetectionDataModule(root=root, size=side, batch_size=1, workers=0)
    data.setup("fit")
    data.ask_for_masks()
    batch, corners = data.training_batch(), torch.rand(1, 300, 2, 2).mul(side).sort(2).values
    return replace(batch, targets=replace(batch.targets, proposals=Regions.of(corners.flatten(2))))


def profiled(work: Callable[[], object]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
    events = [event for event in profile.key_averages() if any(word in event.key for word in ARITHMETIC)]
    inside = sum(event.self_cpu_time_total for event in events) / 1e6
    return f"{1000 * seconds:.0f} ({1 - inside / seconds:.0%})"


def step_and_prediction(detector: Detector, batch: Batch) -> list[str]:
    step = profiled(lambda: sum(detector.train().loss(batch).values()).backward())
    return [step, profiled(lambda: detector.eval().predict(batch))]


def detectors(choices: dict[str, list[str]], classes: tuple[int, ...], folder: Path) -> Rows:
    batches = {(count, side): batch_of(side, count, folder) for count, side in product(classes, SIDES)}
    yield "ms", [f"{work} {side}/{count}" for count, side in batches for work in ("step", "pred")]
    for name, words in choices.items():
        cells = []
        for count in classes:
            detector = detector_of(count, "backbone=resnet18", "backbone.pretrained=false", *words)
            sum(detector.loss(batches[count, SIDES[0]]).values()).backward()  # to warm up
            cells += [cell for side in SIDES for cell in step_and_prediction(detector, batches[count, side])]
        yield name, cells


def models(options: argparse.Namespace, folder: Path) -> Rows:
    choices = {name: [f"model={name}", *options.overrides] for name in options.only or MODELS}
    return detectors(choices, CLASSES, folder)


def necks(options: argparse.Namespace, folder: Path) -> Rows:
    names = options.only or sorted(path.stem for path in (CONF / "neck").glob("*.yaml"))
    choices = {name: ["model=compact", f"neck={name}", *options.overrides] for name in names}
    return detectors(choices, CLASSES[:1], folder)


def readers(options: argparse.Namespace, folder: Path) -> Rows:
    cases = list(product(CLASSES, (200, 2000)))
    yield "ms", [f"{images} images/{count}" for count, images in cases]
    for name in options.only or writers.WRITERS:
        cells = []
        for count, images in cases:
            splits = writers.random_splits(train=images)
            if count > len(writers.CLASSES) and name != "cityscapes":  # whose classes are fixed
                for index, sample in enumerate(splits["train"][1:], 1):
                    objects = [
                        (f"c{(4 * index + i) % count}", box) for i, (_, box) in enumerate(sample.objects)
                    ]
                    splits["train"][index] = replace(sample, objects=tuple(objects))
            writers.WRITERS[name](root := folder / f"{name}_{count}_{images}", splits)
            start = time.perf_counter()
            load_splits(Source(format=name, root=root))
            cells.append(f"{1000 * (time.perf_counter() - start):.0f}")
        yield name, cells


def commands(options: argparse.Namespace, folder: Path) -> Rows:
    cases = [(20, CLASSES[0]), (200, CLASSES[1])]
    for images, count in cases:
        write_dataset(folder / str(images) / "data", images, (96, 128), count)
    lines = {
        "--help": "--help",
        "list": "list",
        "check": "check data.root=data",
        "train": "train model=compact backbone.pretrained=false data.root=data data.size=128 trainer.max_steps=2"
        " logger=none hydra.run.dir=run",
        "eval": "eval weights=run data.val=train",
        "predict": "predict weights=run source=data/train",
        "bench": "bench weights=run",
        "export": "export weights=run format=onnx",
        "compare": "compare run",
    }
    yield "seconds", [f"{images} images/{count}" for images, count in cases]
    for name, line in lines.items():
        cells = []
        for images, _ in cases:
            start, program = time.perf_counter(), [sys.executable, "-m", "detlab", *line.split()]
            done = subprocess.run(program, cwd=folder / str(images), capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            cells.append(f"{time.perf_counter() - start:.1f}")
        yield name, cells


def main() -> None:
    parts = {part.__name__: part for part in (models, necks, readers, commands)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="the parts, by default all, and overrides for the detectors")
    parser.add_argument("--only", nargs="+", help="these rows alone")
    options = parser.parse_args()
    options.overrides = [word for word in options.words if word not in parts]
    logging.disable(logging.WARNING)
    tune_process()
    for name in [word for word in options.words if word in parts] or parts:
        with tempfile.TemporaryDirectory() as folder:
            for row, cells in parts[name](options, Path(folder)):
                print(f"{row:18}", *(f"{cell:>15}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
