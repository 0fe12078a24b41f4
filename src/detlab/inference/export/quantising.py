"""INT8 for the convolutions, as pairs of quantising and dequantising nodes, which both runtimes fuse."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxscript import ir

from detlab.data.pipeline.resize import padded
from detlab.inference.export.tracing import quietly
from detlab.weights.exported import library

BETWEEN_CONVOLUTIONS = ("Add", "Relu", "MaxPool", "Concat", "Resize")


def quantised(
    one: onnx.ModelProto, images: Iterable[NDArray[np.uint8]], multiple: int, outputs_too: bool
) -> onnx.ModelProto:
    """Of the graph for one image, with ranges from these, which are resized already.

    ONNX Runtime needs a convolution's `outputs_too` in INT8. OpenVINO is quicker and closer with the inputs alone.
    """
    tools = library("onnxruntime.quantization")
    feeds = (_feed(image, multiple) for image in images)

    class Reader(tools.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder, quietly():
        target = Path(folder, "int8.onnx")
        tools.quantize_static(
            one,
            target,
            Reader(),
            nodes_to_quantize=_inner_nodes(one.graph) if outputs_too else None,
            op_types_to_quantize=None if outputs_too else ["Conv"],
            per_channel=True,
            reduce_range=True,  # 7-bit weights, since a CPU without VNNI saturates on sums of 8-bit ones
            activation_type=tools.QuantType.QUInt8,
            weight_type=tools.QuantType.QInt8,
            nodes_to_exclude=_fragile_nodes(one.graph),
            extra_options={"OpTypesToExcludeOutputQuantization": [] if outputs_too else ["Conv"]},
        )
        result = ir.load(target)
    result.graph.sort()  # the quantiser's own order overlooks what a loop's body reads
    return ir.to_proto(result)


def _fragile_nodes(graph: onnx.GraphProto) -> list[str]:
    """Depthwise convolutions, and the first one of their network: their channels differ too much to share a range."""
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    shapes = {each.name: each.dims for each in graph.initializer}
    depthwise = [node.name for node in convolutions if list(shapes.get(node.input[1], []))[1:2] == [1]]
    return [convolutions[0].name, *depthwise] if depthwise else []


def _feed(image: NDArray[np.uint8], multiple: int) -> dict[str, Any]:
    size = np.array(image.shape[:2])
    rows, columns = padded(size, multiple) - size
    return {"image": np.pad(image, [(0, rows), (0, columns), (0, 0)])[None], "size": size[None]}


def _inner_nodes(graph: onnx.GraphProto) -> list[str]:
    """The convolutions that lead to another, and what joins them. The last ones give boxes, and need their digits."""
    ends = ("Shape", "Size", "TopK", "NonMaxSuppression")
    after, before = set[str](), set[str]()
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type in BETWEEN_CONVOLUTIONS and after & set(node.input)):
            after.update(node.output)
    chosen = []
    for node in reversed(graph.node):
        leads_on = bool(before & set(node.output))
        if node.op_type == "Conv" or (leads_on and node.op_type not in ends):
            before.update(node.input)
        if leads_on and after & set(node.output):
            chosen.append(node.name)
    return chosen
