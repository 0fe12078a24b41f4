"""Time the training step of a model, or of each in turn, ours and the peer's alternating.

    python scripts/benchmark_training.py [--model faster_rcnn] [--size 512 512] [--batch 4] [--precision 32|16]
    python scripts/benchmark_training.py --model detr --predict --batch 1

The peer is torchvision, or transformers for DETR. Only DETR's prediction is timed, since it alone costs the same
with random weights as with trained ones.

Both get the same images and objects, 80 classes, frozen norms, a frozen stem and first stage, and SGD with
momentum. SSD differs: it trains the whole of VGG16, at 300 x 300.
Each lives in a process of its own, so neither's allocator settings or peak memory touch the other.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from torchvision.models import resnet50
from torchvision.models.detection import FCOS, FasterRCNN, MaskRCNN, RetinaNet, ssd300_vgg16
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detlab.inference.stopwatch import describe_device, synchronize
from detlab.models.detector import Detector
from detlab.models.parts import build_detector
from detlab.models.query.set_loss import Objects
from detlab.ops.tuning import half_precision, tune_process
from detlab.structures import Batch, PackedMasks, Targets
from detlab.training.optimizers import build_optimizer
from detlab.training.schedule import Schedule

CLASSES = 80
OBJECTS_PER_IMAGE = 7  # COCO's mean
LEARNING_RATE = 1e-6  # the weights are random, and must stay finite
RETINANET_R50 = {
    "model": {"name": "retinanet", "anchors": "fixed"},
    "backbone": {"name": "timm", "network": "resnet50", "frozen_stages": 2, "norm": "frozen"},
    "neck": {"name": "fpn", "extra_levels_from": "neck"},
    "loss": {"name": "focal"},
    "box_loss": {"name": "smooth_l1", "beta": 0},
    "assigner": {"name": "iou"},
    "nms": {"name": "hard"},
}
FASTER_RCNN_R50 = RETINANET_R50 | {  # with torchvision's numbers of proposals and samples
    "model": {"name": "region", "samples": 512},
    "loss": {"name": "cross_entropy"},
    "box_loss": {"name": "smooth_l1"},
    "assigner": {"name": "none"},
    "proposals": {"name": "rpn", "training_candidates": 2000, "training_count": 2000},
    "roi": {"name": "align"},
}
DETR_R50 = {
    "model": {"name": "detr", "score_threshold": 0},
    "backbone": RETINANET_R50["backbone"],
    "loss": {"name": "cross_entropy", "negatives_per_positive": "all"},
    "box_loss": {"name": "giou"},
}
SSD300 = {
    "model": {"name": "ssd", "anchors": "fixed"},
    "backbone": {"name": "vgg", "depth": 16, "atrous_fc": True, "frozen_stages": 0},
    "neck": {"name": "ssd_extra", "tail": "ssd300"},
    "loss": {"name": "cross_entropy"},
    "box_loss": {"name": "smooth_l1"},
    "assigner": {"name": "iou"},
    "nms": {"name": "hard"},
}
ARCHITECTURES = {
    "retinanet": RETINANET_R50,
    "faster_rcnn": FASTER_RCNN_R50,
    "mask_rcnn": FASTER_RCNN_R50 | {"model": {"name": "region_masks", "samples": 512}},
    "fcos": RETINANET_R50
    | {"model": {"name": "fcos"}, "box_loss": {"name": "giou"}, "assigner": {"name": "centre"}},
    "ssd": SSD300,
    "detr": DETR_R50,
}


@dataclass(frozen=True)
class Work:
    device: str
    batch: int = 4
    size: tuple[int, int] = (512, 512)
    half: bool = False
    model: str = "retinanet"
    predict: bool = False


Contender = tuple[Callable[[Batch], Any], torch.optim.Optimizer]
"""What gives a batch's loss terms, or under `predict` its detections; and the optimiser."""


def random_batch(work: Work, seed: int) -> Batch:
    """Objects from 3% to 70% of the image's side, evenly spread on a log scale."""
    generator = torch.Generator().manual_seed(seed)
    shape, extent = (work.batch, OBJECTS_PER_IMAGE), torch.tensor(work.size[::-1])
    sides = 0.03 * (0.7 / 0.03) ** torch.rand(*shape, 1, generator=generator)
    sizes = extent * sides * (0.7 + 0.6 * torch.rand(*shape, 2, generator=generator))
    starts = (extent - sizes) * torch.rand(*shape, 2, generator=generator)
    everything = torch.ones(shape, dtype=torch.bool)
    labels = torch.randint(CLASSES, shape, generator=generator)
    boxes, masks = torch.cat([starts, starts + sizes], -1), None
    if work.model == "mask_rcnn":  # each fills its box, so all can read one run of true pixels
        pixels = torch.arange(1 + work.size[0] * work.size[1]) > 0
        masks = PackedMasks(pixels, torch.ones_like(labels), boxes.round().long())
    targets = Targets(boxes, labels, everything, ~everything, masks=masks)
    images = torch.randint(256, (work.batch, *work.size, 3), generator=generator, dtype=torch.uint8)
    return Batch(images.permute(0, 3, 1, 2), torch.tensor([work.size] * work.batch), targets)


def varied_detector(model: str = "retinanet") -> Detector:
    detector = build_detector(ARCHITECTURES[model], CLASSES)
    # timm starts each residual branch at zero, which would hand us gradients of zero to skip.
    for name, value in detector.named_buffers():
        if name.endswith("norm.weight"):
            value.fill_(0.5)
    return detector


def detlab(work: Work) -> Contender:
    tune_process()
    detector = varied_detector(work.model).to(work.device)
    run = detector.eval().predict if work.predict else detector.loss
    return run, build_optimizer(detector, Schedule(optimizer="sgd", lr=LEARNING_RATE))


def torchvision_model(work: Work) -> torch.nn.Module:
    if work.model == "ssd":
        return ssd300_vgg16(weights_backbone=None, num_classes=1 + CLASSES)
    trunk = resnet50(norm_layer=FrozenBatchNorm2d)
    for name, value in trunk.named_buffers():  # as in `varied_detector`
        if name.endswith(".weight"):
            value.fill_(0.5)
    sizes = {"min_size": min(work.size), "max_size": max(work.size)}
    if two_stage := {"faster_rcnn": FasterRCNN, "mask_rcnn": MaskRCNN}.get(work.model):
        return two_stage(_resnet_fpn_extractor(trunk, 3), 1 + CLASSES, **sizes)
    backbone = _resnet_fpn_extractor(
        trunk, 3, returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)
    )
    return {"retinanet": RetinaNet, "fcos": FCOS}[work.model](backbone, CLASSES, **sizes)


def torchvision(work: Work) -> Contender:
    model = torchvision_model(work).to(work.device)
    background = int(not isinstance(model, RetinaNet | FCOS))

    def loss(batch: Batch) -> dict[str, torch.Tensor]:
        objects = zip(batch.targets.boxes, batch.targets.labels + background, strict=True)
        targets = [{"boxes": boxes, "labels": labels} for boxes, labels in objects]
        if batch.targets.masks is not None:
            ys, xs = (torch.arange(side, device=work.device) for side in work.size)
            for target, windows in zip(targets, batch.targets.masks.windows, strict=True):
                left, top, right, bottom = windows.T[..., None, None]
                inside = ((ys[:, None] >= top) & (ys[:, None] < bottom)) & ((xs >= left) & (xs < right))
                target["masks"] = inside.byte()
        return model(list(batch.images / 255), targets)

    return loss, plain_sgd(model)


def transformers(work: Work) -> Contender:
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor

    config = DetrConfig(num_labels=CLASSES, auxiliary_loss=not work.predict)
    model, processor = (
        DetrForObjectDetection(config).to(work.device).train(not work.predict),
        DetrImageProcessor(),
    )

    def loss(batch: Batch) -> dict[str, torch.Tensor]:
        objects = Objects.of(batch)
        labels = [{"boxes": b, "class_labels": k} for b, k in zip(objects.boxes, objects.labels, strict=True)]
        return {"loss": model((batch.images / 128 - 1).contiguous(), labels=labels).loss}

    @torch.no_grad()
    def predict(batch: Batch) -> Any:
        outputs = model((batch.images / 128 - 1).contiguous())
        return processor.post_process_object_detection(outputs, threshold=0, target_sizes=batch.sizes)

    return predict if work.predict else loss, plain_sgd(model)


def plain_sgd(model: torch.nn.Module) -> torch.optim.Optimizer:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.SGD(trainable, LEARNING_RATE, momentum=0.9, weight_decay=1e-4)


def peak_memory(device: str) -> float:
    """In bytes; NaN on Windows' CPU, which has no `resource`."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def serve(contender: Callable[[Work], Contender], work: Work, requests: Connection) -> None:
    """For each seed received, take one step and answer with its seconds and the peak memory so far."""
    torch.manual_seed(0)
    run, optimizer = contender(work)
    half = half_precision(work.device) or torch.bfloat16
    while (seed := requests.recv()) is not None:
        batch = random_batch(work, seed).to(work.device)
        synchronize(torch.device(work.device))
        start = time.perf_counter()
        with torch.autocast(work.device, half, enabled=work.half):
            result = run(batch)
        total = torch.zeros(()) if work.predict else sum(result.values())
        if not work.predict:
            total.backward()
            optimizer.step()
            optimizer.zero_grad()
        synchronize(torch.device(work.device))
        seconds = time.perf_counter() - start
        assert total.isfinite(), f"{contender.__name__}'s loss is {total}"
        requests.send((seconds, peak_memory(work.device)))


def compare(work: Work, rounds: int, warm_up: int) -> None:
    context = multiprocessing.get_context("spawn")
    pipes, peer = {}, transformers if work.model == "detr" else torchvision
    for contender in (detlab, peer):
        pipes[contender.__name__], far_end = context.Pipe()
        context.Process(target=serve, args=(contender, work, far_end), daemon=True).start()
        far_end.close()
    steps: dict[str, list[tuple[float, float]]] = {name: [] for name in pipes}
    for seed in range(warm_up + rounds):
        for name, pipe in pipes.items():
            pipe.send(seed)
            steps[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(None)

    precision = "mixed precision" if work.half else "float32"
    print(
        f"{work.model}: {describe_device(torch.device(work.device))}, {precision}, {work.batch} images of {work.size}"
    )
    medians = {}
    for name, measured in steps.items():
        seconds = [step[0] for step in measured[warm_up:]]
        medians[name] = statistics.median(seconds)
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(
            f"{name:12} {medians[name]:.3f} s a step ({spread}), peak memory {measured[-1][1] / 1e9:.2f} GB"
        )
    memory = steps["detlab"][-1][1] / steps[peer.__name__][-1][1]
    print(
        f"detlab is {medians[peer.__name__] / medians['detlab']:.2f} times as fast, in {memory:.2f} times the memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"]
    )
    parser.add_argument(
        "--size", type=int, nargs=2, default=Work.size, help="height and width, multiples of 32"
    )
    parser.add_argument("--model", choices=ARCHITECTURES, help="by default every one")
    parser.add_argument("--batch", type=int, default=Work.batch)
    parser.add_argument("--precision", type=int, default=32, choices=[32, 16])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--predict", action="store_true", help="time DETR's prediction instead")
    arguments = parser.parse_args()
    if arguments.predict and arguments.model != "detr":
        parser.error("--predict needs --model detr")
    for model in [arguments.model] if arguments.model else ARCHITECTURES:
        size = (300, 300) if model == "ssd" else tuple(arguments.size)
        work = Work(
            arguments.device, arguments.batch, size, arguments.precision == 16, model, arguments.predict
        )
        compare(work, arguments.rounds, warm_up=1 if work.device == "cpu" else 10)


if __name__ == "__main__":
    main()
