"""Time and memory to read label files of the largest public sizes, and loader workers' memory over an epoch.

    python scripts/benchmark_annotations.py [coco] [open_images] [workers] [--folder KEEP_HERE]

The files are generated, in a temporary folder unless one is given. Each load runs in a fresh process, and
includes finding every image; the images are hard links to a few small files. Needs Linux and 3 GB of disk.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from detlab.data.source import Source
from detlab.data.splits import load_val

COCO = (118_000, 860_000)
OPEN_IMAGES = (1_743_000, 14_600_000)
WORKERS = 4


def link_images(folder, names, size):
    folder.mkdir(parents=True)
    paths = [f"{folder}/{name}" for name in names]
    for start in range(0, len(paths), 50_000):  # filesystems limit the links to one file
        Image.new("RGB", size).save(paths[start])
        for path in paths[start + 1 : start + 50_000]:
            os.link(paths[start], path)


def write_coco(root, images, objects):
    rng = np.random.default_rng(0)
    link_images(root / "val2017", (f"{n:012d}.jpg" for n in range(images)), (640, 480))
    # train2017 is 448 MB, which is about 28 points to a polygon.
    polygons = [rng.uniform(0, 480, 2 * points).round(2).tolist() for points in rng.integers(6, 51, 997)]
    polygons = [str(polygon).replace(" ", "") for polygon in polygons]
    image_of, boxes = (
        rng.integers(images, size=objects).tolist(),
        rng.uniform(1, 240, (objects, 4)).round(2).tolist(),
    )
    entries = {
        "images": (
            f'{{"license":1,"file_name":"{n:012d}.jpg","coco_url":"val2017/{n:012d}.jpg","height":480,'
            f'"width":640,"date_captured":"2013-11-14 11:18:45","id":{n}}}'
            for n in range(images)
        ),
        "annotations": (
            f'{{"segmentation":[{polygons[n % 997]}],"area":{box[2] * box[3]},"iscrowd":0,'
            f'"image_id":{image},"bbox":{box},"category_id":{n % 80 + 1},"id":{n + 1}}}'
            for n, (image, box) in enumerate(zip(image_of, boxes, strict=True))
        ),
        "categories": (f'{{"id":{n},"name":"class {n}"}}' for n in range(1, 81)),
    }
    text = ",".join(f'"{key}":[{",".join(items)}]' for key, items in entries.items())
    (root / "instances_val2017.json").write_text(f"{{{text}}}")


def write_open_images(root, images, objects):
    rng = np.random.default_rng(0)
    ids = [f"{n * 0x9E3779B97F4A7C15 % 2**64:016x}" for n in range(images)]
    link_images(root / "validation", (f"{each}.jpg" for each in ids), (64, 48))
    (root / "class-descriptions-boxable.csv").write_text("".join(f"/m/0{n},Class {n}\n" for n in range(600)))
    rests = [
        f",xclick,/m/0{n % 600},1,{x:.6f},{x + 0.5:.6f},{y:.6f},{y + 0.5:.6f},0,1,0,0,0\n"
        for n, (x, y) in enumerate(rng.uniform(0, 0.5, (9973, 2)))
    ]
    with (root / "validation-annotations-bbox.csv").open("w") as file:
        file.write("ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,")
        file.write("IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside\n")
        file.writelines(ids[n * images // objects] + rests[n % 9973] for n in range(objects))


def dataset(folder, write, size, divisor=1):
    root = folder / f"{write.__name__.removeprefix('write_')}_{size[1] // divisor}"
    if not root.exists():
        write(root.with_suffix(".partial"), size[0] // divisor, size[1] // divisor)
        root.with_suffix(".partial").rename(root)
    return root


def megabytes(file, *keys):
    lines = Path("/proc/self", file).read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(keys)) / 1024


def with_detlab(root):
    return len(load_val(Source(root=root)).labels)


def with_pycocotools(root):
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        return len(COCO(root / "instances_val2017.json").anns)


def timed(load, root):
    start = time.perf_counter()
    return load(root), time.perf_counter() - start, megabytes("status", "VmHWM")


def report(load, root):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        boxes, seconds, peak = pool.submit(timed, load, root).result()
    name = load.__name__.removeprefix("with_")
    print(f"{root.name:22} {name:12} {boxes:>11,} boxes {seconds:6.1f} s {peak:7,.0f} MB at peak", flush=True)


def touch_every_row(table, worker, growth):
    before = megabytes("smaps_rollup", "Private_Dirty")
    for image in range(worker, len(table), WORKERS):
        rows = table.objects_of(image)
        table.images.name(image), table.boxes[rows].copy(), table.labels[rows].copy(), table.crowd[rows].any()
        if rows.start < rows.stop:
            table.masks.rle(rows.start, *table.sizes[image])
    growth.put(megabytes("smaps_rollup", "Private_Dirty") - before)


def report_workers(root):
    table, context = load_val(Source(root=root)), multiprocessing.get_context("fork")
    growth = context.Queue()
    workers = [context.Process(target=touch_every_row, args=(table, n, growth)) for n in range(WORKERS)]
    for worker in workers:
        worker.start()
    most = max(growth.get() for _ in workers)
    print(f"{WORKERS} workers, one pass over {len(table.labels):,} boxes: each grew by at most {most:.1f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["coco", "open_images", "workers"])
    parser.add_argument("--folder", type=Path, help="keep the generated files here, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for divisor in (10, 1):
            if "coco" in arguments.parts:
                for load in (with_detlab, with_pycocotools):
                    report(load, dataset(folder, write_coco, COCO, divisor))
            if "open_images" in arguments.parts:
                report(with_detlab, dataset(folder, write_open_images, OPEN_IMAGES, divisor))
        if "workers" in arguments.parts:
            report_workers(dataset(folder, write_coco, COCO))


if __name__ == "__main__":
    main()
