from dataclasses import replace

import pytest
import torch
from torchvision.models.detection import ssd300_vgg16

from detlab.errors import DetlabError
from detlab.models.dense.ssd import default_boxes
from detlab.models.necks.ssd import L2Norm
from detlab.models.parts import build_detector
from detlab.ops.fast_path import fast_path
from tests.helpers import assert_close, composed, make_batch
from tests.models.references import as_torchvision_inputs, assert_same_detections

CLASSES = 4


def square_batch(side, objects=([],)):
    batch = make_batch([(side, side)] * len(objects), objects)
    return replace(batch, images=batch.images[..., :side, :side])


def outline(*overrides, classes=20):
    """Shapes and counts without the arithmetic."""
    return build_detector(composed(*overrides), classes).to("meta")


@pytest.fixture(scope="module")
def batch():
    """No prior overlaps the smallest object by half, and none ties for the best, which rounding would decide."""
    return square_batch(
        300,
        [
            [(10, 20, 90, 100, 0), (60, 8, 290, 250, 3), (92.25, 95.5, 107.75, 108.5, 2)],
            [(33, 41, 80, 125, 1)],
        ],
    )


@pytest.fixture(scope="module")
def reference(batch):
    torch.manual_seed(0)
    model = ssd300_vgg16(weights=None, weights_backbone=None, num_classes=CLASSES + 1, score_thresh=0.2)
    for name, value in model.state_dict().items():
        if name.endswith("scale_weight"):
            value.uniform_(15, 25)
        elif name.endswith("bias"):
            value.normal_(std=0.1)
    model.transform.image_std = [0.25] * 3  # random weights would saturate every score on pixels of up to 255
    for conv in model.head.classification_head.module_list:
        conv.weight.data *= 1.5
        conv.bias.data[:: CLASSES + 1] += 3  # so that only some scores pass the threshold
    images, targets = as_torchvision_inputs(batch, first_label=1)
    outputs = {}
    model.head.register_forward_hook(lambda _module, _inputs, result: outputs.update(result))
    with torch.no_grad():
        losses, detections = model(images, targets), model.eval()(images)
    return model, outputs, losses, [found | {"labels": found["labels"] - 1} for found in detections]


@pytest.mark.parametrize("fast", [True, False])
def test_ssd_equals_torchvisions(reference, batch, fast):
    model, outputs, losses, detections = reference
    settings = "experiment=ssd_coco", "model.clip_anchors=true", "model.score_threshold=0.2"
    ours = build_detector(composed(*settings), CLASSES)
    ours.max_dets = 200
    # Both list their layers in the order that they run, but for the L2 norm's scale, and boxes before classes.
    scale, *trunk = model.backbone.parameters()
    ours.neck.norm.scale.data = scale.data
    layers = [ours.backbone, ours.neck.extras, ours.head.boxes, ours.head.classes]
    own = [parameter for layer in layers for parameter in layer.parameters()]
    for parameter, theirs in zip(
        own,
        [*trunk, *model.head.regression_head.parameters(), *model.head.classification_head.parameters()],
        strict=True,
    ):
        parameter.data.copy_(theirs)
    ours.backbone.mean.copy_(255 * torch.tensor(model.transform.image_mean).view(3, 1, 1))
    ours.backbone.std.fill_(255 * 0.25)

    with fast_path(fast), torch.no_grad():
        our_outputs = ours(batch)
        our_losses = ours.loss_terms(ours.match(our_outputs, batch.targets), batch)
        assert_same_detections(ours.detect(our_outputs, batch.sizes), detections)
    assert_close(our_outputs.logits, outputs["cls_logits"])
    assert_close(our_outputs.offsets, outputs["bbox_regression"])
    assert_close(our_losses["class"], losses["classification"])
    assert_close(our_losses["box"], losses["bbox_regression"])


@pytest.mark.parametrize(("classes", "count"), [(20, 26_285_486), (90, 35_641_826)])
def test_the_parameter_count(classes, count):
    assert sum(parameter.numel() for parameter in outline("model=ssd", classes=classes).parameters()) == count


@pytest.mark.parametrize(
    ("model", "side", "maps", "count"),
    [("ssd", 300, [38, 19, 10, 5, 3, 1], 8732), ("ssd512", 512, [64, 32, 16, 8, 4, 2, 1], 24_564)],
)
def test_the_papers_maps_and_boxes(model, side, maps, count):
    grid = outline(f"model={model}")(square_batch(side).to("meta")).grid
    assert [layout.rows for layout in grid.layouts] == maps
    assert sum(grid.counts) == count


def test_the_papers_steps_and_sizes_scale_with_the_input():
    priors = build_detector(composed("experiment=ssd_voc"), 20).priors
    maps = [torch.empty(1, 1, side, side) for side in (38, 19, 10, 5, 3, 1)]
    grid = priors(maps, (300, 300))
    assert [level[0, 0].item() for level in grid.cells.split(grid.counts)] == [8, 16, 32, 64, 100, 300]
    assert [level[0, 0].item() for level in grid.sizes.split(grid.counts)] == pytest.approx(
        [30, 60, 111, 162, 213, 264]
    )
    priors.fit(torch.ones(1, 2), 600)
    assert priors.shapes[0].tolist() == pytest.approx([60, 60])


def test_conv4_3_starts_at_a_length_of_20():
    assert L2Norm(2)(torch.tensor([3.0, 4]).view(1, 2, 1, 1)).flatten().tolist() == pytest.approx([12, 16])


def test_a_cells_boxes():
    (shapes,) = default_boxes([30, 60], [[2]])
    extra = (30 * 60) ** 0.5
    assert shapes.flatten().tolist() == pytest.approx(
        [30, 30, extra, extra, extra, extra / 2, extra / 2, extra]
    )


def test_sizes_that_do_not_fit_the_levels_are_named():
    with pytest.raises(DetlabError, match="one size more"):
        build_detector(composed("model=ssd", "model.anchor_sizes=[0.1,0.2]"), 3)
