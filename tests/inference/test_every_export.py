"""Every exportable model finds in ONNX Runtime what it finds in PyTorch, on images that were never traced."""

import numpy as np
import pytest
import torch
from PIL import Image

from detlab.data.pipeline.samples import Sample, collate
from detlab.errors import DetlabError
from detlab.inference.export.writing import require_exportable, write_export
from detlab.models.parts import build_detector, complete_architecture
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.exported import Exported
from tests.helpers import composed
from tests.models.zoo import CLASSICAL, MODELS, UNLEARNED, tiny

SIZE, MOST = 160, 20
EXTERNAL_PROPOSALS = ["rcnn", "sppnet", "fast_rcnn"]
STRETCHED = ("ssd", "ssdlite")
CASES = [(model,) for model in MODELS if model not in EXTERNAL_PROPOSALS]
CASES += [("faster_rcnn_vgg16",), ("sliding_cnn", "model.whole_image=true")]
CASES += [("centernet", "nms=cover", "neck=single"), ("centernet", "nms=soft_linear", "neck=augfpn")]


def noise(seed, height, width):
    coarse = np.random.default_rng(seed).integers(256, size=(height // 6, width // 6, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def batch_of(images, multiple=32):
    return collate([Sample(torch.from_numpy(image)) for image in images], multiple=multiple)


def checkpoint_of(*words, resize="longest"):
    """With weights so varied that scores differ by more than rounding, and norms that have seen images."""
    torch.manual_seed(0)
    architecture = complete_architecture(composed(*words))
    detector = build_detector(architecture, 3).requires_grad_(False)
    for weight in detector.parameters():
        if weight.ndim > 1 and weight.std() < 0.5 * weight[0].numel() ** -0.5:
            weight.normal_(std=0.5 * weight[0].numel() ** -0.5)
    for norm in detector.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
    if hasattr(detector, "neck"):
        seen = batch_of([noise(9, SIZE, SIZE)] * 2)
        detector.train().neck.extract(detector.backbone, seen.images, seen.sizes)
    return Checkpoint(
        *(architecture, {"model": words[0].removeprefix("model=")}, ["a", "b", "c"], [1, 2, 3]),
        *({"size": SIZE, "resize": resize}, torch.zeros(0).long(), MOST, detector.state_dict()),
        *(False, False, 0, 0, {}),
    )


def assert_same(actual, expected):
    """But for the last few, whose place under the cap may hang on rounding."""
    assert len(actual.scores) == len(expected.scores)
    torch.testing.assert_close(actual.scores[:-3], expected.scores[:-3], atol=1e-4, rtol=1e-3)
    for row in range(max(len(expected.scores) - 3, min(1, len(expected.scores)))):
        gaps = (actual.boxes - expected.boxes[row]).abs().amax(1) + (actual.labels != expected.labels[row])
        assert gaps.min() < 0.05
        if expected.masks is not None:
            torch.testing.assert_close(actual.masks[gaps.argmin()], expected.masks[row], atol=1e-3, rtol=0)


@pytest.mark.parametrize("case", CASES, ids=" ".join)
@pytest.mark.slow
def test_an_export_matches_on_other_shapes_in_a_batch_and_with_nothing_to_find(case, tmp_path):
    model, *words = case
    small = [f"model={model}", *tiny("faster_rcnn")[1:]] if model == "faster_rcnn_vgg16" else tiny(model)
    words += ["backbone.norm=batch", "backbone.frozen_stages=0"] + ["model.score_threshold=0"] * (
        model != "rpn"
    )
    checkpoint = checkpoint_of(*small, *words, resize="stretch" if model in STRETCHED else "longest")
    detector, multiple = checkpoint.detector().requires_grad_(False), checkpoint.resize.multiple
    shapes = [(SIZE, SIZE)] * 3 if model in STRETCHED else [(SIZE, 91), (70, SIZE), (SIZE, SIZE)]
    images = [noise(seed, *shape) for seed, shape in enumerate(shapes)]
    twin = noise(3, *shapes[0])

    # A threshold that one image's best misses, and the others' reach.
    bests = [
        float(detector.predict(batch_of([each], multiple))[0].scores[:1].sum()) for each in (*images, twin)
    ]
    if model != "rpn":
        detector.score_threshold = float(np.mean(sorted(bests)[:2]))
    exported = Exported.open(write_export(checkpoint, detector, tmp_path, "onnx", {}))
    counts = []
    for image in (*images, twin):
        batch = batch_of([image], multiple)
        (expected,), (actual,) = detector.predict(batch), exported.detector().predict(batch)
        assert_same(actual, expected)
        counts.append(len(expected.scores))
    assert max(counts) > 0
    assert min(counts) == 0 or model == "rpn"  # which always proposes

    pair = np.stack([images[0], twin])
    for together, *alone in zip(
        exported.run(pair), exported.run(pair[:1]), exported.run(pair[1:]), strict=True
    ):
        np.testing.assert_array_equal(together, np.concatenate(alone))


@pytest.mark.parametrize("form", ["onnx", "openvino"])
def test_int8_keeps_the_loop_of_soft_nms_whole(form, tmp_path):
    checkpoint = checkpoint_of(*tiny("centernet"), "nms=soft_gaussian", "model.score_threshold=0")
    images = [noise(seed, 96, SIZE) for seed in range(2)]
    exported = Exported.open(write_export(checkpoint, checkpoint.detector(), tmp_path, form, {}, images))
    assert len(exported.detector().predict(batch_of(images))[1].scores) == MOST


@pytest.mark.parametrize("model", EXTERNAL_PROPOSALS + UNLEARNED + CLASSICAL)
def test_the_others_are_refused_in_a_sentence(model):
    checkpoint = checkpoint_of(*(tiny(model) if model in MODELS else [f"model={model}"]))
    with pytest.raises(DetlabError, match=f"model={model} .* cannot be exported"):
        require_exportable(checkpoint, checkpoint.detector())
