"""Time `detlab eval` on a file of predictions, the whole command with its report off, against a pycocotools script.

    python scripts/benchmark_scoring.py [against_pycocotools] [stages] [--images 5000]

The files are generated to the shape of COCO val2017: 80 classes, about 7 objects and 100 detections an image.
`stages` times each part of an evaluation, at that size and at a tenth of it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.evaluation.bootstrap import load_matches, paired_bootstrap, save_matches
from detlab.evaluation.predictions import read_predictions, write_predictions
from detlab.evaluation.protocols import PROTOCOLS, protocol_metrics
from detlab.evaluation.scores import score
from detlab.reports.evaluation import write_report

CLASSES, OBJECTS_PER_IMAGE, DETECTIONS_PER_IMAGE = 80, 7.3, 100

OURS = """
import json
from detlab.cli.main import main
try:
    main("eval predictions=results.json data=coco data.annotations=truth.json report=false hydra.run.dir=out".split())
finally:
    print(json.load(open("out/results.json"))["mAP"])
"""
PYCOCOTOOLS = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO("truth.json")
evaluator = COCOeval(truth, truth.loadRes("results.json"), "bbox")
evaluator.evaluate()
evaluator.accumulate()
evaluator.summarize()
print(evaluator.stats[0])
"""


def write_files(folder, images):
    """A third of the detections lie near objects, the closer the more confident. The rest are noise."""
    rng = np.random.default_rng(0)

    def scatter(count):
        sides = np.exp(rng.uniform(np.log(8), np.log(300), (count, 1))) * rng.uniform(0.6, 1.4, (count, 2))
        boxes = np.hstack([rng.random((count, 2)) * ([640, 480] - sides), sides])
        return rng.integers(images, size=count), (CLASSES * rng.random(count) ** 3).astype(int) + 1, boxes

    def records(**columns):
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    objects, detections = round(OBJECTS_PER_IMAGE * images), DETECTIONS_PER_IMAGE * images
    true_images, true_labels, true_boxes = scatter(objects)
    truth = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, CLASSES + 1)],
        "annotations": records(
            id=np.arange(objects) + 1,
            image_id=true_images,
            category_id=true_labels,
            bbox=true_boxes.round(2),
            area=true_boxes[:, 2:].prod(1),
            iscrowd=(rng.random(objects) < 0.01).astype(int),
        ),
    }
    where, labels, boxes = scatter(detections)
    scores = rng.random(detections) * 0.3
    near, sloppiness = rng.integers(objects, size=detections // 3), rng.random(detections // 3)
    error = rng.normal(size=(len(near), 4)) * 0.4 * sloppiness[:, None] * np.tile(true_boxes[near, 2:], 2)
    where[: len(near)], labels[: len(near)] = true_images[near], true_labels[near]
    boxes[: len(near)], scores[: len(near)] = np.abs(true_boxes[near] + error), (1 - sloppiness) ** 4
    results = records(image_id=where, category_id=labels, bbox=boxes.round(2), score=scores.round(5))
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(sorted(results, key=lambda result: result["image_id"])))


def run(script, folder):
    """Seconds, and the mAP that the script printed last."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def against_pycocotools(folder, images):
    write_files(folder, images)
    times, figures = zip(*(run(OURS, folder) for _ in range(3)), strict=True)
    ours = statistics.median(times)
    print(
        f"detlab       {ours:6.2f} s ({min(times):.2f} to {max(times):.2f})  mAP {figures[0]:.12f}",
        flush=True,
    )
    theirs, figure = run(PYCOCOTOOLS, folder)
    print(f"pycocotools  {theirs:6.2f} s  mAP {figure:.12f}\n{theirs / ours:.1f} times as fast")


def stages(folder, images):
    def timed(name, function, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        print(f"  {name:20} {time.perf_counter() - start:6.2f} s", flush=True)
        return result

    for count in images // 10, images:
        print(f"{count} images")
        write_files(folder, count)
        truth = timed("read labels", load_val, Source(format="coco", annotations=folder / "truth.json"))
        predictions = timed("read predictions", read_predictions, folder / "results.json", truth)
        timed("write predictions", write_predictions, folder / "written.json", predictions, truth)
        scores = timed("coco", score, truth, predictions)
        for name in PROTOCOLS:
            timed(name, protocol_metrics, truth, predictions, name, 0.5)
        timed("proposals", score, truth, predictions, proposals=True)
        timed("report", write_report, folder / "report.html", truth, predictions, scores, "Benchmark")
        timed("save matches", save_matches, folder / "matches.npz", truth, predictions, 100)
        first, second = ([load_matches(folder / "matches.npz")] for _ in range(2))
        timed("bootstrap two runs", paired_bootstrap, first, second)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (against_pycocotools, stages)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=" or ".join(parts))
    parser.add_argument("--images", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.parts or parts:
            parts[name](Path(temporary), arguments.images)
