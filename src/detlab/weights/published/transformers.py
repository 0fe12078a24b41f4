"""Hugging Face's DETR and RT-DETR, from their configs and tensors."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from detlab.data.table import Classes
from detlab.weights.published.conversion import (
    RESNET,
    Conversion,
    Renames,
    Tensors,
    Unfit,
    count,
    named_classes,
    with_our_names,
)

Config = Mapping[str, Any]


def _perceptron(found: re.Match[str]) -> str:
    return f"{found[1]}.{2 * int(found[2])}"  # ours count their activations


def _resnet(shortcut: str) -> Renames:
    """From the names of transformers' own ResNets to timm's, with our norms."""
    return [
        (r"encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
        (r"\.layer\.(\d)", lambda found: f".conv{int(found[1]) + 1}"),
        (r"shortcut(\.1)?", shortcut),
        (r"\.convolution", ""),
        (r"\.normalization", ".norm"),
    ]


LAYERS: Renames = [
    (r"self_attn_layer_norm", "self_attention.norm"),
    (r"encoder_attn_layer_norm", "cross_attention.norm"),
    (r"final_layer_norm", "feed_forward.norm"),
    (r"self_attn\.", "self_attention.layer."),
    (r"encoder_attn\.", "cross_attention.layer."),
    (r"(mlp\.)?fc1", "feed_forward.layer.0"),
    (r"(mlp\.)?fc2", "feed_forward.layer.2"),
    (r"\bq_proj", "query"),
    (r"\bk_proj", "key"),
    (r"\b(v|value)_proj", "value"),
    (r"\b(o|out|output)_proj", "output"),
    (r"^decoder\.layers", "decoder"),
]
DETR: Renames = [
    (r"^model\.", ""),
    (r"backbone\.(conv_encoder\.)?model", "backbone.network"),
    *RESNET,
    (r"embedder\.embedder", "conv1"),
    *_resnet(shortcut="downsample.0"),
    (r"input_projection", "neck.adapter.projections.0"),
    (r"query_position_embeddings\.weight", "queries"),
    (r"^encoder\.layers", "encoder"),
    (r"decoder\.layernorm", "norm"),
    *LAYERS,
    (r"class_labels_classifier", "classes"),
    (r"bbox_predictor", "boxes"),
    (r"(boxes)\.layers\.(\d)", _perceptron),
]
RTDETR: Renames = [
    (r"^model\.", ""),
    (r"backbone\.model", "backbone.network"),
    (r"embedder\.embedder\.(\d)", lambda found: f"conv1.{3 * int(found[1])}"),
    *_resnet(shortcut="downsample.1"),
    (r"encoder_input_proj", "neck.projections"),
    (r"decoder_input_proj", "projections"),
    (r"(projections\.\d)\.0", r"\1"),
    (r"(projections\.\d)\.1", r"\1.norm"),
    (r"^encoder\.(encoder|aifi)\.0\.layers", "neck.attention"),
    (r"^encoder\.lateral_convs\.(\d)", r"neck.laterals.\1.0"),
    (r"^encoder\.downsample_convs\.(\d)", r"neck.halvings.\1.0"),
    (r"^encoder\.fpn_blocks", "neck.top_down"),
    (r"^encoder\.pan_blocks", "neck.bottom_up"),
    (r"bottlenecks\.(\d)\.conv1", r"blocks.\1.wide"),
    (r"bottlenecks\.(\d)\.conv2", r"blocks.\1.narrow"),
    (r"^(neck\.\w+\.\d)\.conv1", r"\1.entry.0"),
    (r"^(neck\.\w+\.\d)\.conv2", r"\1.skip.0"),
    (r"^(neck\.\w+\.\d)\.conv3", r"\1.exit.0"),
    (r"\.conv\.weight", ".weight"),
    *LAYERS,
    (r"sampling_offsets", "offsets"),
    (r"attention_weights", "weights"),
    (r"enc_output", "selector"),
    (r"enc_score_head", "selector_head.classes"),
    (r"enc_bbox_head", "selector_head.boxes"),
    (r"denoising_class_embed", "label_embedding"),
    (r"decoder\.query_pos_head", "positions"),
    (r"^(decoder\.)?class_embed\.(\d+)", r"decoder.\2.head.classes"),
    (r"^(decoder\.)?bbox_embed\.(\d+)", r"decoder.\2.head.boxes"),
    (r"(boxes|positions)\.layers\.(\d)", _perceptron),
]

# Settings that would change the results but not the tensors, at the only values that our modules have.
DETR_FIXED = {"activation_function": "relu", "position_embedding_type": "sine"}
RTDETR_FIXED = {
    **{
        "activation_function": "silu",
        "encoder_activation_function": "gelu",
        "decoder_activation_function": "relu",
    },
    **{"layer_norm_eps": 1e-5, "batch_norm_eps": 1e-5, "positional_encoding_temperature": 10_000},
    **{"encode_proj_layers": [2], "feat_strides": [8, 16, 32], "encoder_attention_heads": 8},
    **{"normalize_before": False, "eval_size": None, "use_focal_loss": True},
}
RESNET_FIXED = {"hidden_act": "relu", "downsample_in_first_stage": False, "downsample_in_bottleneck": False}


def convert_transformers(config: Config, preprocessing: Config, tensors: Tensors) -> Conversion:
    converters: dict[str, Callable[[Config, Config, Tensors], Conversion]] = {
        "detr": _detr,
        "rt_detr": _rtdetr,
    }
    if (kind := config.get("model_type")) not in converters:
        raise Unfit(f"its model_type is {kind}, and not detr or rt_detr")
    return converters[kind](config, preprocessing, tensors)


def _require(config: Config, fixed: Config) -> None:
    for key, value in fixed.items():
        if config.get(key, value) != value:
            raise Unfit(f"its {key} is {config[key]}, and not {value}")


def _resnet_depth(config: Config, tensors: Tensors) -> int:
    _require(config.get("backbone_config") or {}, RESNET_FIXED)
    shape = count(tensors, r"layer3\.(\d+)"), "backbone.network.layer1.0.conv3.weight" in tensors
    depths = {(2, False): 18, (6, False): 34, (6, True): 50, (23, True): 101}
    if shape not in depths:
        raise Unfit("its backbone is not a ResNet of depth 18, 34, 50 or 101")
    return depths[shape]


def _classes(config: Config, total: int) -> Classes:
    names = config.get("id2label") or {}
    return named_classes({label: names.get(str(label), f"LABEL_{label}") for label in range(total)})


def _input(preprocessing: Config, usual_size: Config, usually_normalised: bool) -> dict[str, Any]:
    """As the `data`, `mean` and `std` of a conversion. A folder may have no preprocessor_config.json."""
    _require(preprocessing, {"do_resize": True, "do_rescale": True})
    size = preprocessing.get("size", usual_size)
    if isinstance(size, int):
        size = {"shortest_edge": size, "longest_edge": preprocessing.get("max_size", 1333)}
    if size.get("shortest_edge"):
        data = {"size": size["shortest_edge"], "resize": "shortest", "max_size": size.get("longest_edge")}
    elif size.get("height") and size["height"] == size["width"]:
        data = {"size": size["height"], "resize": "stretch"}
    elif size.get("max_height") and size["max_height"] == size["max_width"]:
        data = {"size": size["max_height"], "resize": "longest"}
    else:
        raise Unfit(f"its input size {size} is neither a square nor a shortest edge")
    normalised = preprocessing.get("do_normalize", usually_normalised)
    return {
        "data": data | {"convention": "transformers"},
        "mean": preprocessing.get("image_mean", IMAGENET_DEFAULT_MEAN) if normalised else (0.0,) * 3,
        "std": preprocessing.get("image_std", IMAGENET_DEFAULT_STD) if normalised else (1.0,) * 3,
    }


def _decoder(config: Config, tensors: Tensors) -> dict[str, Any]:
    hidden, width = tensors["decoder.0.feed_forward.layer.0.weight"].shape
    return {
        "width": width,
        "hidden": hidden,
        "heads": config.get("decoder_attention_heads", 8),
        "decoder_layers": count(tensors, r"^decoder\.(\d+)"),
        "score_threshold": 0.0,
    }


def _detr(config: Config, preprocessing: Config, tensors: Tensors) -> Conversion:
    _require(config, DETR_FIXED | {"encoder_attention_heads": config.get("decoder_attention_heads", 8)})
    ours = with_our_names(tensors, DETR)
    for kind in ("weight", "bias"):  # their column for no object is the last
        ours[f"classes.{kind}"] = ours[f"classes.{kind}"].roll(1, 0)
    projection = "neck.adapter.projections.0.weight"
    if ours[projection].shape[0] == ours[projection].shape[1]:
        raise Unfit("its transformer is as wide as its backbone, where we have no layer between them")
    depth = _resnet_depth(config, ours)
    dilated = bool(config.get("dilation")) or (config.get("backbone_config") or {}).get("output_stride") == 16
    model = {
        "name": "detr",
        "level": 4 if dilated else 5,
        "encoder_layers": count(ours, r"^encoder\.(\d+)"),
        "queries": len(ours["queries"]),
        **_decoder(config, ours),
    }
    network = {"network": f"resnet{depth}.tv_in1k", "dilated": dilated, "norm": "frozen", "frozen_stages": 2}
    return Conversion(
        {"model": "detr", "backbone": f"resnet{depth}", "neck": "none"},
        {
            "model": model,
            "backbone": {"name": "timm", **network},
            "loss": {"name": "cross_entropy", "negatives_per_positive": "all"},
            "box_loss": {"name": "giou"},
        },
        ours,
        _classes(config, len(ours["classes.bias"]) - 1),
        **_input(preprocessing, {"shortest_edge": 800, "longest_edge": 1333}, usually_normalised=True),
    )


def _rtdetr(config: Config, preprocessing: Config, tensors: Tensors) -> Conversion:
    _require(config, RTDETR_FIXED)
    ours, denoising = with_our_names(tensors, RTDETR), config.get("num_denoising", 100)
    if denoising:  # their last row is for padding
        ours["label_embedding.weight"] = ours["label_embedding.weight"][:-1]
    depth, (hidden, width) = (
        _resnet_depth(config, ours),
        ours["neck.attention.0.feed_forward.layer.0.weight"].shape,
    )
    model = {
        "name": "rtdetr",
        "encoder_width": width,
        "points": config.get("decoder_n_points", 4),
        "queries": config.get("num_queries", 300),
        "denoising": denoising,
        **_decoder(config, ours),
    }
    neck = {
        "name": "hybrid",
        "layers": count(ours, r"neck\.attention\.(\d+)"),
        "hidden_ratio": hidden / width,
        "expansion": config.get("hidden_expansion", 1.0),
    }
    return Conversion(
        {"model": "rtdetr_r50" if depth >= 50 else "rtdetr", "backbone": "resnet_vd", "neck": "hybrid"},
        {
            "model": model,
            "backbone": {"name": "resnet_vd", "depth": depth, "norm": "frozen", "frozen_stages": 1},
            "neck": neck,
            "loss": {"name": "varifocal"},
            "box_loss": {"name": "giou"},
        },
        ours,
        _classes(config, len(ours["selector_head.classes.bias"])),
        **_input(preprocessing, {"height": 640, "width": 640}, usually_normalised=False),
    )
