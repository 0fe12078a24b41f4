"""Time a trained RetinaNet-R50 from JPEG bytes to boxes: in torchvision, in detlab, and as detlab's exports.

    python scripts/benchmark_prediction.py RUN [EXPORT ...] [--images 12]

RUN is one of `detlab train model=retinanet backbone=resnet50 data.root=PATH`. torchvision's model gets its weights,
anchors and thresholds. All take the same validation images in turn, each in a process of its own,
in float32 unless an export is INT8.
"""

import argparse
import io
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision.models import resnet50
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms.functional import pil_to_tensor

import detlab
from detlab.inference.examples import spread_rows, validation_images
from detlab.inference.stopwatch import describe_device
from detlab.ops.boxes import iou
from detlab.ops.tuning import tune_process
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.published.conversion import renamed
from detlab.weights.published.torchvision import RETINANET


def in_torchvision(run: Path) -> Callable[[bytes], torch.Tensor]:
    checkpoint = Checkpoint.load(run)
    ours, size = checkpoint.detector(), checkpoint.resize.size
    trunk, extra = resnet50(norm_layer=FrozenBatchNorm2d), LastLevelP6P7(2048, 256)
    backbone = _resnet_fpn_extractor(trunk, 3, returned_layers=[2, 3, 4], extra_blocks=extra)
    model = RetinaNet(backbone, len(checkpoint.class_names), size, size, score_thresh=ours.score_threshold)
    model.load_state_dict({name: checkpoint.weights[renamed(name, RETINANET)] for name in model.state_dict()})
    model.detections_per_img = checkpoint.max_dets
    levels = zip(ours.priors.shapes.split(ours.priors.per_cell), ours.priors.strides, strict=True)
    model.anchor_generator.cell_anchors = [(torch.cat([-own, own], 1) + stride) / 2 for own, stride in levels]
    model.eval()

    @torch.inference_mode()
    def detect(file: bytes) -> torch.Tensor:
        return model([pil_to_tensor(Image.open(io.BytesIO(file)).convert("RGB")) / 255])[0]["boxes"]

    return detect


def in_detlab(weights: Path) -> Callable[[bytes], torch.Tensor]:
    tune_process()  # as `detlab predict` does
    predictor = detlab.load(weights, device="cpu", precision=32, threshold=0)
    return lambda file: torch.from_numpy(predictor(file).boxes)


@cache
def loaded(make: Callable[[Path], Any], weights: Path) -> Any:
    return make(weights)


def timed(make: Callable[[Path], Any], weights: Path, file: bytes) -> tuple[float, list[list[float]]]:
    detect = loaded(make, weights)
    start, boxes = time.perf_counter(), detect(file)
    return 1000 * (time.perf_counter() - start), boxes.tolist()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path)
    parser.add_argument("exports", nargs="*", type=Path)
    parser.add_argument("--images", type=int, default=12)
    arguments = parser.parse_args()
    table, _ = validation_images(Checkpoint.load(arguments.run), {})
    files = [Path(table.images.name(row)).read_bytes() for row in spread_rows(table, arguments.images)]
    contenders = {"torchvision": (in_torchvision, arguments.run)}
    contenders |= {str(weights): (in_detlab, weights) for weights in (arguments.run, *arguments.exports)}

    times, overlaps = ({name: [] for name in contenders} for _ in range(2))
    processes = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in contenders}
    for file in [files[0], *files]:
        found = {}
        for name, contender in contenders.items():
            ms, boxes = processes[name].submit(timed, *contender, file).result()
            found[name] = torch.tensor(boxes)
            times[name].append(ms)
            time.sleep(0.05)  # until its threads have stopped spinning
            overlaps[name] += iou(found["torchvision"][:10, None], found[name]).amax(1).tolist()
    print(describe_device(torch.device("cpu")))
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    for name, ms in medians.items():
        speed, overlap = medians["torchvision"] / ms, statistics.median(overlaps[name])
        print(f"{ms:7.1f} ms  {speed:.2f} times as fast  IoU {overlap:.3f} with its best boxes  {name}")


if __name__ == "__main__":
    main()
