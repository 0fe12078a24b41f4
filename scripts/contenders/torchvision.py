"""torchvision's detectors."""

import torch
from torchvision.models import resnet50
from torchvision.models.detection import FCOS, FasterRCNN, MaskRCNN, RetinaNet, ssd300_vgg16
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from contenders.turns import CLASSES, Turns


def build(name: str, size: tuple[int, int]) -> torch.nn.Module:
    if name == "ssd":
        return ssd300_vgg16(weights_backbone=None, num_classes=1 + CLASSES)
    trunk, sizes = resnet50(norm_layer=FrozenBatchNorm2d), {"min_size": min(size), "max_size": max(size)}
    if two_stage := {"faster_rcnn": FasterRCNN, "mask_rcnn": MaskRCNN}.get(name):
        return two_stage(_resnet_fpn_extractor(trunk, 3), 1 + CLASSES, **sizes)
    backbone = _resnet_fpn_extractor(
        trunk, 3, returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)
    )
    return {"retinanet": RetinaNet, "fcos": FCOS}[name](backbone, CLASSES, **sizes)


def prepare(examples):
    background = int(not isinstance(model, RetinaNet | FCOS))
    targets = [vars(each) | {"labels": each.labels + background} for each in examples]
    return [target.pop("image") / 255 for target in targets], targets


turns = Turns()
model = build(turns.work.model, turns.work.size).to(turns.work.device)
turns.train(model, prepare, lambda batch: sum(model(*batch).values()))
