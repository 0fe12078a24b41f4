"""torchvision's RetinaNet, FCOS, SSD, SSDLite, Faster R-CNN and Mask R-CNN, from their state dicts.

The published files are older than torchvision's present names for some layers, so the tables take both.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import torch

from detlab.weights.published.catalogue import CATALOGUE
from detlab.weights.published.conversion import (
    RESNET,
    Conversion,
    Renames,
    Tensors,
    Unfit,
    coco_or_numbered,
    with_our_epsilon,
    with_our_names,
)

RESNET_FPN: Renames = [
    (r"backbone\.body", "backbone.network"),
    *RESNET,
    (r"backbone\.fpn\.inner_blocks\.(\d)(\.0)?", r"neck.laterals.\1"),
    (r"backbone\.fpn\.layer_blocks\.(\d)(\.0)?", r"neck.outputs.\1"),
    (r"backbone\.fpn\.extra_blocks\.p6", "neck.adapter.extras.0"),
    (r"backbone\.fpn\.extra_blocks\.p7", "neck.adapter.extras.1"),
]
HEADS: Renames = [("classification_head", "classes"), ("regression_head", "boxes")]
TOWERS: Renames = [*RESNET_FPN, *HEADS, ("cls_logits|bbox_reg", "output")]
RETINANET: Renames = [
    *TOWERS,
    (r"\.conv\.(\d)\.0\.", r".hidden.\1."),
    (r"\.conv\.([0246])\.", lambda found: f".hidden.{int(found[1]) // 2}."),
]
FCOS: Renames = [
    *TOWERS,
    (r"boxes\.bbox_ctrness", "quality"),
    (r"\.conv\.(\d+)", lambda found: f".hidden.{int(found[1]) // 3}" + ".norm" * (int(found[1]) % 3)),
]
RCNN: Renames = [
    *RESNET_FPN,
    (r"rpn\.head\.conv(\.0\.0)?", "proposals.hidden"),
    (r"roi_heads\.box_head\.fc6", "stages.0.head.first.0"),
    (r"roi_heads\.box_head\.fc7", "stages.0.head.later.0"),
    (r"mask_head\.mask_fcn(\d)", lambda found: f"mask_head.{int(found[1]) - 1}.0"),
    (r"roi_heads\.mask_head\.0\.0", "mask_head.first.0"),
    (r"roi_heads\.mask_head\.(\d)\.0", lambda found: f"mask_head.later.{int(found[1]) - 1}"),
    (r"roi_heads\.mask_predictor\.conv5_mask", "mask_head.enlarge"),
    (r"roi_heads\.mask_predictor\.mask_fcn_logits", "mask_head.output"),
]
SSD: Renames = [
    (r"backbone\.scale_weight", "neck.norm.scale"),
    (r"backbone\.features\.(\d+)", lambda found: _in_stage(int(found[1]), starts=(0, 4, 9, 16))),
    (r"backbone\.extra\.0\.7", "backbone.network.5"),
    (r"backbone\.extra\.0\.", "backbone.network.4."),
    (r"backbone\.extra\.(\d)\.0", lambda found: f"neck.extras.{int(found[1]) - 1}.reduce"),
    (r"backbone\.extra\.(\d)\.2", lambda found: f"neck.extras.{int(found[1]) - 1}.shrink"),
    *HEADS,
    (r"\.module_list", ""),
]
SSDLITE: Renames = [
    (
        r"(features\.\d\.\d+(\.block)?(\.\d)?|extra\.\d\.\d|module_list\.\d\.0)\.1\.(?=[wbrn][a-z_]+$)",
        r"\1.0.norm.",
    ),
    (r"backbone\.features\.0\.(\d+)", lambda found: _in_stage(int(found[1]), starts=(0, 2, 4, 7))),
    (r"backbone\.features\.1\.0\.(\d)", lambda found: f"backbone.network.4.0.{int(found[1]) - 1}"),
    (r"backbone\.features\.1", "backbone.network.4"),
    (r"backbone\.extra", "neck.extras"),
    *HEADS,
    (r"\.module_list", ""),
]

# These were trained by Detectron's rule, with no epsilon in their norms.
WITHOUT_EPSILON = [
    str(CATALOGUE[f"{name}_resnet50_fpn"].url).rpartition("/")[2]
    for name in ("retinanet", "fasterrcnn", "maskrcnn")
]
ON_PYRAMID = {"size": 800, "resize": "shortest", "max_size": 1333, "convention": "torchvision"}
FROZEN = {"norm": "frozen", "frozen_stages": 2}
RESNET50 = {"name": "timm", "network": "resnet50.tv_in1k", **FROZEN}


def _in_stage(layer: int, starts: Sequence[int]) -> str:
    """Their layers are one list, which ours cut into stages."""
    stage = bisect_right(starts, layer) - 1
    return f"backbone.network.{stage}.{layer - starts[stage]}"


def is_torchvision(tensors: Tensors) -> bool:
    return any(name.startswith(("head.classification_head.", "roi_heads.")) for name in tensors)


def convert_torchvision(tensors: Tensors, file_name: str) -> Conversion:
    if file_name in WITHOUT_EPSILON:
        tensors = with_our_epsilon(tensors, theirs=0)
    for mark, convert in (
        ("roi_heads.box_predictor.cls_score.bias", _rcnn),
        ("head.regression_head.bbox_ctrness.bias", _fcos),
        ("head.regression_head.bbox_reg.bias", _retinanet),
        ("backbone.scale_weight", _ssd),
        ("head.regression_head.module_list.0.1.bias", _ssdlite),
    ):
        if mark in tensors:
            return convert(tensors)
    raise Unfit("it has none of the heads of torchvision's detectors")


def _parts(
    loss: str, box_loss: str, assigner: str, nms_iou: float, **others: Any
) -> dict[str, dict[str, Any]]:
    chosen = {"loss": loss, "box_loss": box_loss, "assigner": assigner}
    return (
        {kind: {"name": name} for kind, name in chosen.items()}
        | {"nms": {"name": "hard", "iou": nms_iou}}
        | others
    )


def _towers(model: dict[str, Any], tensors: Tensors, per_cell: int, **parts: Any) -> Conversion:
    """Their sigmoids have a column for id 0, which nothing was ever labelled as."""
    neck = {"name": "fpn", "extra_levels_from": "neck"}
    return Conversion(
        {"model": model["name"], "backbone": "resnet50", "neck": "fpn"},
        _parts("focal", model=model, backbone=RESNET50, neck=neck, **parts),
        tensors,
        coco_or_numbered(0, len(tensors["head.classes.output.bias"]) // per_cell),
        ON_PYRAMID,
    )


def _retinanet(tensors: Tensors) -> Conversion:
    model = {
        "name": "retinanet",
        "anchors": "fixed",
        "anchor_convention": "torchvision",
        "score_threshold": 0.05,
    }
    return _towers(
        model, with_our_names(tensors, RETINANET), 9, box_loss="smooth_l1", assigner="iou", nms_iou=0.5
    )


def _fcos(tensors: Tensors) -> Conversion:
    model = {"name": "fcos", "point_convention": "torchvision", "score_threshold": 0.2}
    return _towers(model, with_our_names(tensors, FCOS), 1, box_loss="giou", assigner="centre", nms_iou=0.6)


def _ssd(tensors: Tensors) -> Conversion:
    sizes = [0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05]
    architecture = _parts(
        *("cross_entropy", "smooth_l1", "iou", 0.45),
        model={"name": "ssd", "anchors": "fixed", "anchor_sizes": sizes, "clip_anchors": True},
        backbone={"name": "vgg", "depth": 16, "atrous_fc": True},
        neck={"name": "ssd_extra", "tail": "ssd300"},
    )
    ours = with_our_names(tensors, SSD)
    return Conversion(
        {"model": "ssd", "backbone": "vgg16", "neck": "ssd_extra"},
        architecture,
        ours,
        coco_or_numbered(1, len(ours["head.classes.0.bias"]) // 4 - 1),
        {"size": 300, "resize": "stretch", "convention": "torchvision"},
        mean=(0.48235, 0.45882, 0.40784),
        std=(1 / 255,) * 3,
    )


def _ssdlite(tensors: Tensors) -> Conversion:
    ours = with_our_epsilon(with_our_names(tensors, SSDLITE), theirs=1e-3)
    reduced = len(ours["backbone.network.4.3.0.weight"]) == 480
    architecture = _parts(
        *("cross_entropy", "smooth_l1", "iou", 0.55),
        model={"name": "ssdlite", "anchors": "fixed", "score_threshold": 0.001},
        backbone={"name": "mobilenet_ssd", "reduced_tail": reduced, **FROZEN},
        neck={"name": "ssdlite_extra"},
    )
    return Conversion(
        {"model": "ssdlite", "backbone": "mobilenet_ssd", "neck": "ssdlite_extra"},
        architecture,
        ours,
        coco_or_numbered(1, len(ours["head.classes.0.1.bias"]) // 6 - 1),
        {"size": 320, "resize": "stretch", "convention": "torchvision"},
        mean=(0.5,) * 3,
        std=(0.5,) * 3,
    )


def rcnn_tensors(tensors: Tensors) -> Tensors:
    """We join each head's output layers, and flatten a region bin by bin."""
    ours = with_our_names(tensors, RCNN)
    for kind in ("weight", "bias"):
        boxes, logits = (ours.pop(f"rpn.head.{layer}.{kind}") for layer in ("bbox_pred", "cls_logits"))
        ours[f"proposals.output.{kind}"] = torch.cat(
            [boxes.unflatten(0, (-1, 4)), logits[:, None]], 1
        ).flatten(0, 1)
        layers = [ours.pop(f"roi_heads.box_predictor.{layer}.{kind}") for layer in ("cls_score", "bbox_pred")]
        ours[f"stages.0.head.output.{kind}"] = torch.cat(layers)
    first = "stages.0.head.first.0.weight"
    ours[first] = ours[first].unflatten(1, (-1, 49)).mT.flatten(1)
    if "mask_head.output.weight" in ours:
        ours["mask_head.output.weight"] = ours["mask_head.output.weight"].flatten(1)
    return ours


def _rcnn(tensors: Tensors) -> Conversion:
    ours = rcnn_tensors(tensors)
    masks = "mask_head.output.weight" in ours
    model = {"name": "region_masks", "mask_convention": "torchvision"} if masks else {"name": "region"}
    architecture = _parts(
        *("cross_entropy", "smooth_l1", "none", 0.5),
        model=model | {"score_threshold": 0.05},
        backbone=RESNET50,
        neck={"name": "fpn"},
        proposals={"name": "rpn", "count": 1000, "anchors": "fixed", "anchor_convention": "torchvision"},
        roi={"name": "align", "half_pixel": False},
    )
    return Conversion(
        {"model": "mask_rcnn" if masks else "faster_rcnn", "backbone": "resnet50", "neck": "fpn"},
        architecture,
        ours,
        coco_or_numbered(1, len(tensors["roi_heads.box_predictor.cls_score.bias"]) - 1),
        ON_PYRAMID,
    )
