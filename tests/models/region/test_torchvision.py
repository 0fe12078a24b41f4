"""With torchvision's weights, our Faster and Mask R-CNN are torchvision's: proposals, detections, masks and losses."""

import pytest
import torch
from torchvision.models import resnet50
from torchvision.models.detection import FasterRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d

from detlab.models.parts import build_detector
from detlab.weights.published.torchvision import rcnn_tensors
from tests.helpers import assert_close, composed, make_batch
from tests.models.references import as_torchvision_inputs, assert_same_detections, vary

CLASSES, PROPOSALS, EVERY = 4, 60, 100_000
TERMS = {
    "proposal_class": "loss_objectness",
    "proposal_box": "loss_rpn_box_reg",
    "class": "loss_classifier",
    "box": "loss_box_reg",
    "mask": "loss_mask",
}
AS_TORCHVISION = [
    *("roi.half_pixel=false", "proposals.anchor_convention=torchvision", "model.score_threshold=0.05"),
    *(f"proposals.count={PROPOSALS}", f"proposals.training_count={PROPOSALS}"),
    *(f"proposals.samples={EVERY}", f"model.samples={EVERY}"),
]


def whole_masks(batch, index):
    """[G, H, W] of one image's objects."""
    slots, (height, width) = batch.targets.valid[index].nonzero()[..., None], batch.sizes[index]
    return batch.targets.masks.at(
        torch.tensor(index), slots, torch.arange(width), torch.arange(height)[:, None]
    )


@pytest.mark.usefixtures("eager_winograd")
@pytest.mark.parametrize(("model", "reference"), [("faster_rcnn", FasterRCNN), ("mask_rcnn", MaskRCNN)])
def test_it_equals_torchvisions(model, reference):
    torch.manual_seed(0)
    objects = [
        [(10, 20, 90, 100, 0), (20, 8, 250, 240, 3), (100.5, 100.5, 119, 122, 2)],
        [],
        [(30, 40, 70, 120, 1)],
    ]
    batch = make_batch([(256, 256), (150, 170), (131, 192)], objects, masks=True)
    theirs = reference(
        _resnet_fpn_extractor(resnet50(norm_layer=FrozenBatchNorm2d), 3),
        CLASSES + 1,
        rpn_pre_nms_top_n_train=1000,
        rpn_post_nms_top_n_train=PROPOSALS,
        rpn_post_nms_top_n_test=PROPOSALS,
        rpn_batch_size_per_image=EVERY,
        box_batch_size_per_image=EVERY,
        box_detections_per_img=20,
    )
    theirs.transform.resize = lambda image, target: (image, target)
    theirs.transform.postprocess = lambda found, *_: found  # which would paste the masks
    vary(theirs, "rpn")
    images, targets = as_torchvision_inputs(batch, first_label=1)
    losses = theirs(images, [own | {"masks": whole_masks(batch, i).byte()} for i, own in enumerate(targets)])
    sum(losses.values()).backward()
    proposals = []
    theirs.rpn.register_forward_hook(lambda _module, _inputs, result: proposals.extend(result[0]))
    with torch.no_grad():
        detections = [found | {"labels": found["labels"] - 1} for found in theirs.eval()(images)]

    masks = ["model.mask_convention=torchvision"] * (model == "mask_rcnn")
    ours = build_detector(composed(f"model={model}", *AS_TORCHVISION, *masks), CLASSES)
    ours.max_dets = 20
    report = ours.load_state_dict(rcnn_tensors(theirs.state_dict()), strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (
        ["backbone.mean", "backbone.std", "proposals.priors.shapes"],
        [],
    )

    our_losses = ours.loss(batch)
    assert {TERMS[name] for name in our_losses} == losses.keys()
    for name, loss in our_losses.items():
        assert_close(loss, losses[TERMS[name]], name)
    sum(our_losses.values()).backward()
    gradients = rcnn_tensors({name: p.grad for name, p in theirs.named_parameters() if p.requires_grad})
    for name, parameter in ours.named_parameters():
        if parameter.requires_grad:  # looser, as a ReLU's input may lie within rounding of zero
            assert (parameter.grad - gradients[name]).norm() <= 5e-3 * gradients[name].norm(), name

    with torch.no_grad():
        regions = ours.proposals(batch, ours.scene(batch).levels, PROPOSALS, learning=False).regions
    for boxes, expected in zip(regions.boxes, proposals, strict=True):
        assert_close(boxes[torch.cdist(expected.double(), boxes.double()).argmin(1)], expected, "proposals")
    assert_same_detections(ours.predict(batch), detections)
