"""The EfficientDets of the effdet package, from their state dicts. Those named tf_ are the authors' own, ported."""

import re
from typing import Any

import torch
from torch import Tensor

from detlab.models.dense.efficientdet import ANCHOR_SCALES, WIDTHS
from detlab.weights.published.conversion import (
    Conversion,
    Renames,
    Tensors,
    Unfit,
    coco_or_numbered,
    count,
    with_our_names,
)

SIZES = (512, 640, 768, 896, 1024, 1280, 1280, 1536)
ASPECTS = ((1.0, 1.0), (1.4, 0.7), (0.7, 1.4))
OCTAVES, STRIDES = 3, (8, 16, 32, 64, 128)


def _node(found: re.Match[str]) -> str:
    index = int(found[2])
    return f"neck.layers.{found[1]}." + (f"top_down.{index}" if index < 4 else f"bottom_up.{index - 4}")


RENAMES: Renames = [
    (r"^backbone\.bn1", "backbone.conv_stem.norm"),
    # The first stage's blocks have no expansion.
    (r"(blocks\.0\.\d+)\.bn1", r"\1.conv_dw.norm"),
    (r"(blocks\.0\.\d+)\.bn2", r"\1.conv_pw.norm"),
    (r"\bbn1", "conv_pw.norm"),
    (r"\bbn2", "conv_dw.norm"),
    (r"\bbn3", "conv_pwl.norm"),
    (r"^backbone", "backbone.network"),
    (r"fpn\.resample\.3\.conv", "neck.extras.0"),
    (r"fpn\.cell\.(\d)\.fnode\.(\d)", _node),
    (r"combine\.edge_weights", "fusion.weights"),
    (r"combine\.resample\.\d\.conv", "projections.0"),
    (r"after_combine\.conv\.bn", "norm"),
    (r"after_combine\.", ""),
    (r"(extras|projections)\.0\.conv", r"\1.0"),
    (r"(extras|projections)\.0\.bn", r"\1.0.norm"),
    (r"class_net", "head.classes"),
    (r"box_net", "head.boxes"),
    (r"conv_rep", "hidden"),
    (r"bn_rep\.(\d)\.(\d)\.bn", r"norms.\2.\1"),
    (r"predict", "output"),
    (r"^((?:neck|head)\..*)conv_dw", r"\g<1>0"),
    (r"^((?:neck|head)\..*)conv_pw", r"\g<1>1"),
]
AFTER_PADDING: Renames = [
    (r"(conv_stem|conv_dw)\.1\.", r"\1.")
]  # where ours have TensorFlow's padding before them

NORM_AFTER: Renames = [
    (r"((?:extras|projections)\.0)\.bias$", r"\1.norm.running_mean"),
    (r"conv\.1\.bias$", "norm.running_mean"),
    (r"hidden\.(\d)\.1\.bias$", r"norms.{level}.\1.running_mean"),
]
"""From a bias that a norm cancels, which we leave out, to that norm's mean."""


def is_effdet(tensors: Tensors) -> bool:
    return "class_net.predict.conv_pw.bias" in tensors


def _biases_folded(tensors: Tensors) -> Tensors:
    folded = dict(tensors)
    for name in tensors:
        for pattern, replacement in NORM_AFTER:
            if (mean := re.sub(pattern, replacement, name)) != name:
                bias = folded.pop(name)
                for own in {mean.format(level=level) for level in range(len(STRIDES))}:
                    folded[own] = folded[own] - bias
    return folded


def _anchors(scale: float) -> Tensor:
    """In effdet's order: by level, then octave, then aspect."""
    sides = scale * torch.tensor(STRIDES)[:, None] * 2 ** (torch.arange(OCTAVES) / OCTAVES)
    return (sides[..., None, None] * torch.tensor(ASPECTS)).flatten(0, 2)


def _compound(width: int, file_name: str) -> int:
    if width not in WIDTHS:
        raise Unfit(f"no EfficientDet from D0 to D7 is {width} wide")
    fitting = [compound for compound, own in enumerate(WIDTHS) if own == width]
    named = [compound for compound in fitting if f"d{compound}" in file_name.lower()]
    if len(fitting) > 1 and len(named) != 1:
        raise Unfit("D6 and D7 have the same tensors, and its name has neither d6 nor d7")
    return (named or fitting)[0]


def convert_effdet(tensors: Tensors, file_name: str) -> Conversion:
    if re.search(r"_d\d_ap", file_name):
        raise Unfit("effdet's AdvProp models have a preprocessing of their own")
    ported = "class_net.conv_rep.0.conv_pw.bias" in tensors
    ours = _biases_folded(with_our_names(tensors, RENAMES))
    for kind in ("weight", "bias"):  # theirs are y, x, height and width
        name = f"head.boxes.output.1.{kind}"
        ours[name] = ours[name].unflatten(0, (-1, 4))[:, [1, 0, 3, 2]].flatten(0, 1)
    compound = _compound(len(ours["head.boxes.output.0.weight"]), file_name)
    ours["priors.shapes"] = _anchors(ANCHOR_SCALES[compound])
    network = f"efficientnet_b{min(compound, 6)}"
    architecture: dict[str, dict[str, Any]] = {
        "model": {"name": "efficientdet", "compound": compound, "anchors": "fixed", "score_threshold": 0.001},
        "backbone": {
            "name": "timm",
            "network": "tf_" * ported + network,
            "norm": "frozen",
            "frozen_stages": 2,
        },
        "neck": {
            "name": "bifpn",
            "repeats": count(ours, r"neck\.layers\.(\d+)"),
            "fusion": "fast" if "neck.layers.0.top_down.0.fusion.weights" in ours else "sum",
            "activation": "before",
            "padding": "same" if ported else "centred",
        },
        "loss": {"name": "focal"},
        "box_loss": {"name": "smooth_l1"},
        "assigner": {"name": "iou"},
        "nms": {"name": "hard", "iou": 0.5},
    }
    return Conversion(
        {"model": f"efficientdet_d{compound}", "backbone": "efficientnet", "neck": "bifpn", "nms": "hard"},
        architecture,
        ours,
        coco_or_numbered(1, len(ours["head.classes.output.1.bias"]) // (OCTAVES * len(ASPECTS))),
        {"size": SIZES[compound], "resize": "longest", "convention": "effdet"},
        own_names=AFTER_PADDING,
    )
