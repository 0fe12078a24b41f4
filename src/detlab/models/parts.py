"""The one table from stable names to code, and the building of a detector from names and plain values.

Configs and checkpoints name parts, never import paths. Other packages add parts through the entry-point
group of each kind, such as `detlab.model` or `detlab.neck`. A part's
positional parameters come from the parts around it; its keyword-only parameters are the user's settings.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

import torch

from detlab.errors import DetlabError, MeaninglessCombination, suggest
from detlab.models.backbones.base import Backbone
from detlab.models.detector import Detector
from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.necks.base import Neck, SameWidth, strides_to_read
from detlab.models.suppression import Suppression
from detlab.settings import checked_options, settings_of

Architecture = Mapping[str, Mapping[str, Any]]
"""For each kind of part, its `name` and its settings."""

BUILT_IN = {
    "model": {
        "retinanet": "dense.retinanet:retinanet",
        "ssd": "dense.ssd:ssd",
        "ssdlite": "dense.ssdlite:ssdlite",
        "efficientdet": "dense.efficientdet:efficientdet",
        "fcos": "dense.fcos:fcos",
        "compact": "dense.compact:compact",
        "centernet": "dense.centernet:centernet",
        "yolov1": "dense.yolo.v1:yolov1",
        "yolov2": "dense.yolo.v2:yolov2",
        "yolo9000": "dense.yolo.yolo9000:yolo9000",
        "yolov3": "dense.yolo.v3:yolov3",
        "yolov5": "dense.yolo.v5:yolov5",
        "region": "region.detector:RegionDetector",
        "region_masks": "region.masks:MaskDetector",
        "region_svms": "region.svms:SVMDetector",
        "proposer": "region.proposer:Proposer",
        "cornernet": "corner.cornernet:CornerNet",
        "cornernet_saccade": "corner.saccade:CornerNetSaccade",
        "detr": "query.detr:DETR",
        "rtdetr": "query.rtdetr:RTDETR",
        "template": "classical.template:TemplateMatcher",
        "viola_jones": "classical.viola_jones:ViolaJones",
        "hog_svm": "classical.hog:HOG",
        "dpm": "classical.dpm:DPM",
        "sliding_cnn": "classical.cnn:sliding_cnn",
    },
    "backbone": {
        "timm": "backbones.timm:TimmBackbone",
        "vgg": "backbones.vgg:VGG",
        "alexnet": "backbones.alexnet:AlexNet",
        "zfnet": "backbones.alexnet:ZFNet",
        "googlenet": "backbones.googlenet:GoogLeNet",
        "squeezenet": "backbones.squeezenet:SqueezeNet",
        "yolov1": "backbones.yolov1:YOLOv1Network",
        "fast_yolo": "backbones.yolov1:FastYOLONetwork",
        "darknet19": "backbones.darknet:Darknet19",
        "darknet53": "backbones.darknet:Darknet53",
        "cspdarknet": "backbones.cspdarknet:CSPDarknet",
        "resnet_vd": "backbones.resnet_vd:ResNetVD",
        "mobilenet_ssd": "backbones.mobilenet_ssd:MobileNetSSD",
        "hourglass": "backbones.hourglass:HourglassBackbone",
    },
    "neck": {
        "none": "necks.base:NoNeck",
        "own_widths": "necks.base:OwnWidths",
        "single": "necks.single:SingleMap",
        "image_pyramid": "necks.image_pyramid:ImagePyramid",
        "fpn": "necks.fpn:FPN",
        "panet": "necks.panet:PANet",
        "bifpn": "necks.bifpn:BiFPN",
        "nasfpn": "necks.nasfpn:NASFPN",
        "augfpn": "necks.augfpn:AugFPN",
        "rfp": "necks.rfp:RecursiveFPN",
        "ssd_extra": "necks.ssd:SSDExtraLayers",
        "ssdlite_extra": "necks.ssd:SSDLiteExtraLayers",
        "upsampling": "necks.upsampling:Upsampling",
        "passthrough": "necks.passthrough:Passthrough",
        "yolov3": "necks.yolov3:YOLOv3Neck",
        "csp_pan": "necks.csp_pan:CSPPAN",
        "hybrid": "necks.hybrid:HybridEncoder",
    },
    "loss": {
        "cross_entropy": "losses.cross_entropy:CrossEntropy",
        "bce": "losses.sigmoid:BinaryCrossEntropy",
        "focal": "losses.focal:FocalLoss",
        "quality_focal": "losses.focal:QualityFocalLoss",
        "varifocal": "losses.focal:VarifocalLoss",
        "squared_error": "losses.squared_error:SquaredError",
        "wordtree": "losses.wordtree:WordTree",
    },
    "box_loss": {
        "smooth_l1": "losses.box:SmoothL1Loss",
        "l2": "losses.box:L2Loss",
        "iou": "losses.box:IoULoss",
        "giou": "losses.box:GIoULoss",
        "diou": "losses.box:DIoULoss",
        "ciou": "losses.box:CIoULoss",
    },
    "assigner": {
        "iou": "dense.assigners.iou:IoUAssigner",
        "centre": "dense.assigners.centre:CentreAssigner",
        "atss": "dense.assigners.atss:ATSSAssigner",
        "task_aligned": "dense.assigners.task_aligned:TaskAlignedAssigner",
        "peak": "dense.assigners.peak:PeakAssigner",
        "responsible": "dense.assigners.responsible:ResponsibleAssigner",
        "shape": "dense.assigners.shape:ShapeAssigner",
        "side_ratio": "dense.assigners.side_ratio:SideRatioAssigner",
    },
    "proposals": {
        "rpn": "region.proposals.rpn:RPN",
        "selective_search": "region.proposals.unlearned:SelectiveSearch",
        "edge_boxes": "region.proposals.unlearned:EdgeBoxes",
    },
    "roi": {
        "align": "region.extractors:RoIAlign",
        "pool": "region.extractors:RoIPool",
        "spp": "region.extractors:SpatialPyramidPooling",
        "position_sensitive": "region.extractors:PositionSensitivePooling",
        "deformable": "region.extractors:DeformablePooling",
        "warp": "region.warping:WarpedCrops",
    },
    "nms": {
        "hard": "suppression:HardNMS",
        "cover": "suppression:CoverNMS",
        "soft_linear": "suppression:LinearSoftNMS",
        "soft_gaussian": "suppression:GaussianSoftNMS",
        "none": "suppression:NoSuppression",
    },
}


NONE = "none"
"""Of a kind that a model has no use for. Only for a neck and for NMS is it a part too."""


def _no_part() -> None:
    """Stands for `NONE`, which takes no settings."""


def find_part(kind: str, name: str) -> Any:
    if name in BUILT_IN[kind]:
        return EntryPoint(name, f"detlab.models.{BUILT_IN[kind][name]}", kind).load()
    if name == NONE:
        return _no_part
    installed = entry_points(group=f"detlab.{kind}")
    if name not in installed.names:
        raise DetlabError(
            f"There is no {kind} named '{name}'; {suggest(name, [*BUILT_IN[kind], *installed.names])}"
        )
    return installed[name].load()


def complete_architecture(architecture: Architecture) -> dict[str, dict[str, Any]]:
    """Check every setting and spell out the defaults, so that a checkpoint outlives a change of default."""
    complete = {}
    for kind in BUILT_IN:
        options = dict(architecture.get(kind, {"name": NONE}))
        name = str(options.pop("name", None))
        part = find_part(kind, name)
        defaults = {key: setting.default for key, setting in settings_of(part).items()}
        complete[kind] = {"name": name, **defaults, **checked_options(part, options, kind)}
    return complete


def with_flat_classes(architecture: Architecture) -> Architecture:
    """Without a hierarchy, so that it can be built for any number of classes."""
    loss = {key: value for key, value in architecture["loss"].items() if key != "hierarchy"}
    return {**architecture, "loss": loss}


@dataclass(frozen=True)
class Parts:
    """Handed to a model's constructor, which says what it needs and gets the parts that the user chose."""

    architecture: Architecture
    num_classes: int
    fetch_weights: Callable[[str], Path] | None
    used: set[str] = field(default_factory=set)  # the kinds that have been built

    def name(self, kind: str) -> str:
        return self.architecture[kind]["name"]

    def has(self, kind: str) -> bool:
        return self.name(kind) != NONE

    def features(
        self, strides: Sequence[int], width: int | Literal["backbone"], any_width: bool = False
    ) -> tuple[Backbone, Neck]:
        """The neck's levels have these strides, and `width` channels unless the model's head takes `any_width`.

        The backbone's width is that of its map nearest the finest level.
        """
        settings = self.architecture["neck"]
        read = strides_to_read(find_part("neck", settings["name"]), strides, settings)
        make_backbone = partial(self.build, "backbone", read, self.fetch_weights)
        backbone = make_backbone()
        if width == "backbone":
            width = int(min(backbone.levels, key=lambda level: abs(level.stride - strides[0])).channels)
        neck = self.build("neck", backbone.levels, strides, width)
        neck.attach(make_backbone)
        fits = any_width or all(level.channels == width for level in neck.levels)
        return backbone, neck if fits else SameWidth(neck, width)

    def class_loss(self, background: bool = True) -> ClassificationLoss:
        return self.build("loss", self.num_classes, background)

    def suppression(self) -> Suppression:
        return self.build("nms")

    def box_loss(self) -> BoxLoss:
        return self.build("box_loss")

    def build(self, kind: str, *context: Any, **changes: Any) -> Any:
        options = {**self.architecture[kind], **changes}
        part = find_part(kind, options.pop("name"))
        if part is _no_part:
            raise MeaninglessCombination(
                f"This model can't do with {kind}=none; {suggest('', BUILT_IN[kind])}"
            )
        self.used.add(kind)
        return part(*context, **options)


def build_detector(
    architecture: Architecture, num_classes: int, fetch_weights: Callable[[str], Path] | None = None
) -> Detector:
    """`fetch_weights` finds a network's ImageNet weights. Without it, nothing is loaded or downloaded."""
    parts = Parts(complete_architecture(architecture), num_classes, fetch_weights)
    detector = parts.build("model", parts)
    for kind in BUILT_IN:
        if parts.has(kind) and kind not in parts.used:
            raise MeaninglessCombination(
                f"This model has no use for {kind}={parts.name(kind)}; set {kind}=none."
            )
    return detector.to(memory_format=torch.channels_last)
