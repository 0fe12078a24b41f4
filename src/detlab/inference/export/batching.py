"""The graph that users run: it pads a batch of any size, and gives its images in turn to the traced one."""

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper

from detlab.structures import SMALLEST_SIDE


def for_batches(one: onnx.ModelProto, multiple: int, fixed_side: int | None) -> onnx.ModelProto:
    """`images` [B, H, W, 3] -> the outputs of `one`, each with a batch axis. Names here start with _."""
    one = onnx.inliner.inline_local_functions(one)
    _forget_source(one.graph)
    inner, names = one.graph, [output.name.removeprefix("one_") for output in one.graph.output]
    constants = {"_zero": [0], "_multiple": [multiple], "_smallest": [SMALLEST_SIDE], "_five_zeros": [0] * 5}
    node = helper.make_node
    body = helper.make_graph(
        [
            node("Identity", ["_go"], ["_go_on"]),
            node("Unsqueeze", ["_index", "_zero"], ["_indices"]),
            node("Gather", ["_padded", "_indices"], ["image"]),
            node("Unsqueeze", ["_sides", "_zero"], ["size"]),
            *inner.node,
        ],
        "one_image",
        [helper.make_tensor_value_info("_index", TensorProto.INT64, []), _flag("_go")],
        [_flag("_go_on"), *inner.output],
        inner.initializer,
    )
    nodes = [
        node("Shape", ["images"], ["_sides"], start=1, end=3),
        node("Add", ["_sides", "_multiple"], ["_beyond"]),
        node("Sub", ["_beyond", "_one"], ["_below"]),
        node("Div", ["_below", "_multiple"], ["_multiples"]),
        node("Mul", ["_multiples", "_multiple"], ["_rounded"]),
        node("Max", ["_rounded", "_smallest"], ["_padded_sides"]),
        node("Sub", ["_padded_sides", "_sides"], ["_missing"]),
        node("Concat", ["_five_zeros", "_missing", "_zero"], ["_pads"], axis=0),
        node("Pad", ["images", "_pads"], ["_padded"]),
        node("Shape", ["images"], ["_counts"], end=1),
        node("Squeeze", ["_counts"], ["_count"]),
        node("Loop", ["_count", "_true"], names, body=body),
    ]
    values = {name: np.array(value) for name, value in (constants | {"_one": [1], "_true": True}).items()}
    graph = helper.make_graph(
        nodes,
        "detector",
        [
            helper.make_tensor_value_info(
                "images", TensorProto.UINT8, ["batch", fixed_side or "height", fixed_side or "width", 3]
            )
        ],
        [_batched(name, output) for name, output in zip(names, inner.output, strict=True)],
        [numpy_helper.from_array(value, name) for name, value in values.items()],
    )
    return helper.make_model(
        graph, opset_imports=one.opset_import, ir_version=one.ir_version, producer_name="detlab"
    )


def _flag(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.BOOL, [])


def _batched(name: str, output: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    tensor = output.type.tensor_type
    return helper.make_tensor_value_info(
        name, tensor.elem_type, ["batch", *(d.dim_value or None for d in tensor.shape.dim)]
    )


def _forget_source(graph: onnx.GraphProto) -> None:
    """The exporter notes each node's stack trace, with the paths of this machine."""
    for item in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            _forget_source(attribute.g)
