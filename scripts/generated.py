"""Datasets for the benchmarks, in COCO's format: blurred noise with boxes at random."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

OBJECTS_PER_IMAGE = 7  # COCO's mean


def write_split(
    folder: Path, images: int, size: tuple[int, int], classes: int, objects: int = OBJECTS_PER_IMAGE
) -> None:
    """Objects are 3% to 70% of the image's side, evenly spread on a log scale, and their masks fill their boxes.

    Only the first eight files differ; the others are links to them.
    """
    folder.mkdir(parents=True)
    rng, (height, width) = np.random.default_rng(0), size
    for index in range(images):
        if index < 8:
            noise = rng.integers(256, size=(height // 8, width // 8, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((width, height)).save(folder / f"{index}.jpg", quality=90)
        else:
            (folder / f"{index}.jpg").hardlink_to(folder / f"{index % 8}.jpg")
    count = images * objects
    sides = (
        0.03 * (0.7 / 0.03) ** rng.random((count, 1)) * rng.uniform(0.7, 1.3, (count, 2)) * (width, height)
    )
    starts = ((width, height) - sides) * rng.random((count, 2))
    content = {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "height": height, "width": width} for i in range(images)
        ],
        "categories": [{"id": 1 + label, "name": f"class{label}"} for label in range(classes)],
        "annotations": [
            {"id": i, "image_id": i // objects, "category_id": 1 + i % classes, "iscrowd": 0, "area": w * h}
            | {"bbox": [x, y, w, h], "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}
            for i, (x, y, w, h) in enumerate(np.hstack([starts, sides]).round(1).tolist())
        ],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(content))


def write_dataset(folder: Path, images: int, size: tuple[int, int], classes: int, **options: int) -> None:
    write_split(folder / "train", images, size, classes, **options)
    write_split(folder / "valid", 4, size, classes, **options)
