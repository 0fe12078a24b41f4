"""Images a second from JPEG files, resized and flipped and with no cache, beside torchvision's loader.

    python scripts/benchmark_loading.py PHOTOS [--size 512] [--rounds 5]

The photos in that folder are stored again at 640 and at 4,000 px. Each side loads them with seven boxes each, on one
core: torchvision's `CocoDetection` with v2 transforms on uint8 tensors, and our training loader, which also batches.
"""

import argparse
import contextlib
import io
import logging
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import torch
from generated import write_dataset
from PIL import Image
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.transforms import v2

from detlab.data.pipeline.augment import Augment
from detlab.datamodules.base import DetectionDataModule
from detlab.ops.tuning import tune_process

IMAGES, BATCH = 8, 4


def ours(root: Path, size: int) -> Iterator[None]:
    data = DetectionDataModule(Augment(flip=0.5), root=root, size=size, batch_size=BATCH, workers=0)
    data.setup("fit")
    return (None for batch in data.train_dataloader() for _ in batch.rows)


def torchvision(root: Path, size: int) -> Iterator[object]:
    steps = v2.Compose([v2.ToImage(), v2.Resize(None, max_size=size), v2.RandomHorizontalFlip()])
    with contextlib.redirect_stdout(io.StringIO()):
        plain = CocoDetection(root / "train", root / "train/_annotations.coco.json", transforms=steps)
    dataset = wrap_dataset_for_transforms_v2(plain)
    return (dataset[index] for index in cycle(range(IMAGES)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    tune_process()  # as `detlab train` does; both sides gain from it
    torch.set_num_threads(1)
    for width, count in ((640, 12 * IMAGES), (4000, IMAGES)):
        with tempfile.TemporaryDirectory() as folder:
            write_dataset(root := Path(folder), IMAGES, (width * 3 // 4, width), classes=3)
            for index, photo in zip(range(IMAGES), cycle(sorted(options.photos.glob("*.jpg")))):
                resized = Image.open(photo).convert("RGB").resize((width, width * 3 // 4))
                resized.save(root / f"train/{index}.jpg", quality=90)
            streams = {"detlab": ours(root, options.size), "torchvision": torchvision(root, options.size)}
            rates: dict[str, list[float]] = {name: [] for name in streams}
            for name, stream in list(streams.items()) * (1 + options.rounds):
                start = time.perf_counter()
                rates[name].append(sum(1 for _ in islice(stream, count)) / (time.perf_counter() - start))
        medians = {name: statistics.median(each[1:]) for name, each in rates.items()}
        for name, (_, *each) in rates.items():
            print(f"{width} px  {name:12}{medians[name]:6.1f} images/s ({min(each):.1f} to {max(each):.1f})")
        print(f"{width} px  {medians['detlab'] / medians['torchvision']:.2f} times as fast")


if __name__ == "__main__":
    main()
