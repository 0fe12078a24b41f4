"""Time HOG and Viola-Jones beside OpenCV's detectors, and HOG beside scikit-image's, on images of 640 x 480.

    python scripts/benchmark_classical.py FOLDER [--images 12]

Ours are given OpenCV's own pedestrian and face models, and the same windows, strides and scales.
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import torch
from skimage.feature import hog

from detlab.data.images import IMAGE_SUFFIXES, decode
from detlab.data.pipeline.samples import resample
from detlab.inference.stopwatch import describe_device
from detlab.models.classical.engine import Window
from detlab.models.parts import build_detector
from detlab.ops.haar import TAPS
from detlab.ops.hog import block_histograms
from detlab.ops.tuning import tune_process

HOG_SCALE_STEP, CASCADE_SCALE_STEP = 1.2, 1.25
CASCADE_LEVELS = 4  # OpenCV's stride is 2 on these, and 1 on coarser ones
FACES = cv2.data.haarcascades + "haarcascade_frontalface_default.xml"


def bare(name: str, **settings: Any) -> Any:
    model = {"name": name, "overhang": 0, "score_threshold": 0.5, **settings}
    return build_detector({"model": model, "nms": {"name": "hard"}}, 1)


def our_pedestrians() -> Any:
    detector, window = bare("hog_svm", scale_step=HOG_SCALE_STEP), Window(0, 128, 64, 64, 128, 1)
    detector.set_windows([window])
    *weights, bias = torch.from_numpy(cv2.HOGDescriptor.getDefaultPeopleDetector()).flatten()
    detector.filters[0] = torch.stack(weights).view(7, 15, 36).permute(2, 1, 0)
    detector.biases[0] = bias
    return detector


def our_faces() -> Any:
    detector = bare("viola_jones", scale_step=CASCADE_SCALE_STEP, step=2)
    detector.set_windows([Window(0, 24, 24, 24, 24, 1)])
    cascade, features = ElementTree.parse(FACES).find("cascade"), []
    for feature in cascade.find("features"):
        taps: Counter[tuple[int, int]] = Counter()
        for x, y, width, height, weight in (map(float, rect.text.split()) for rect in feature.find("rects")):
            for down, across in ((0, 0), (0, 1), (1, 0), (1, 1)):
                taps[y + down * height, x + across * width] += weight * (-1) ** (down + across)
        features.append(
            [(*place, weight) for place, weight in taps.items()] + [(0, 0, 0)] * (TAPS - len(taps))
        )
    for stage in cascade.find("stages"):
        stumps = [
            [*map(float, (each.findtext("internalNodes") + each.findtext("leafValues")).split()[2:])]
            for each in stage.find("weakClassifiers")
        ]
        indices, cuts, below, above = torch.tensor(stumps).T
        quorum = float(stage.findtext("stageThreshold")) - float(below.sum())
        detector.add_stage(
            0, torch.tensor(features).int()[indices.long()], cuts * 22 * 22, above - below, quorum
        )
    whole = detector.pyramid
    detector.pyramid = lambda pixels: whole(pixels, CASCADE_LEVELS)
    return detector


def race(
    name: str, images: Sequence[np.ndarray], ours: Callable[..., Any], peer: str, theirs: Callable[..., Any]
) -> None:
    times: list[list[float]] = [[], []]
    for image in [images[0], *images]:
        for own, contender in zip(times, (ours, theirs), strict=True):
            start = time.perf_counter()
            contender(image)
            own.append(1000 * (time.perf_counter() - start))
    mine, other = (statistics.median(own[1:]) for own in times)
    print(f"{name:16} detlab {mine:6.1f} ms, {peer} {other:6.1f} ms: {other / mine:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=12)
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    images = [resample(decode(path), 480, 640).contiguous().numpy() for path in paths[: arguments.images]]
    tune_process()
    cv2.setNumThreads(torch.get_num_threads())
    print(describe_device(torch.device("cpu")))

    def detecting(detector: Any) -> Callable[[np.ndarray], Any]:
        return lambda image: detector.detect(detector.as_read(torch.from_numpy(image).permute(2, 0, 1)))

    people, faces = cv2.HOGDescriptor(), cv2.CascadeClassifier(FACES)
    people.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    largest = (round(24 * CASCADE_SCALE_STEP ** (CASCADE_LEVELS - 1)),) * 2
    with torch.inference_mode():
        race(
            *("HOG detector", images, detecting(our_pedestrians()), "OpenCV"),
            lambda image: people.detectMultiScale(image, winStride=(8, 8), scale=HOG_SCALE_STEP),
        )
        race(
            *("Viola-Jones", images, detecting(our_faces()), "OpenCV"),
            lambda image: faces.detectMultiScale(image, CASCADE_SCALE_STEP, maxSize=largest),
        )
        race(
            *(
                "HOG features",
                images,
                lambda image: block_histograms(torch.from_numpy(image).permute(2, 0, 1)[None]),
            ),
            *(
                "scikit-image",
                lambda image: hog(image, cells_per_block=(2, 2), transform_sqrt=True, channel_axis=2),
            ),
        )


if __name__ == "__main__":
    main()
