"""The region detectors' sizes, and the traps in their papers."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
import torchvision

from detlab.errors import MeaninglessCombination
from detlab.models.dense.priors import Grid
from detlab.models.parts import build_detector
from detlab.models.region.masks import mask_targets
from detlab.models.region.sampling import balanced_sample, paired
from detlab.models.region.stage import StageOutputs
from detlab.ops.boxes import iou
from detlab.structures import Regions
from tests.helpers import assert_close, assert_learns_everywhere, composed, make_batch, with_proposals
from tests.models.backbones.building import backbone, count, published
from tests.models.zoo import REGION_MODELS, tiny
from tests.options import options

OBJECTS = [[(3.5, 6, 40, 51, 0), (90, 10, 215, 130, 2), (20, 120, 33, 139.25, 1)], [(9, 7, 120, 140, 1)], []]
SIZES = [(150, 224), (160, 130), (99, 99)]
ONE = torch.zeros(1, dtype=torch.int64)


def build(model, *overrides):
    torch.manual_seed(0)
    return build_detector(composed(*tiny(model), *overrides), 3)


def outline(choice, classes):
    with torch.device("meta"):
        return build_detector(composed(choice), classes)


def step(detector, batch):
    losses = detector.loss(batch)
    sum(losses.values()).backward()
    assert_learns_everywhere(detector, losses)
    return losses


@pytest.mark.parametrize(("model", "parameters"), [("faster_rcnn", 41_755_286), ("mask_rcnn", 44_401_393)])
def test_the_parameter_counts_are_torchvisions(model, parameters):
    assert count(outline(f"model={model}", 90)) == parameters  # its 91 classes include the background


def test_rfcn_has_1029_score_maps_and_392_box_maps_over_a_dilated_last_stage():
    detector = outline("experiment=rfcn_voc", 20)
    assert detector.extractor.projection[-1].out_channels == 1029 + 392
    assert detector.backbone.levels == [(16, 2048)]
    assert detector.backbone.network.layer4[-1].conv2.dilation == (2, 2)


def test_the_single_level_forms_have_their_papers_anchors_and_heads():
    vgg, c4 = outline("experiment=faster_rcnn_voc", 20), outline("experiment=faster_rcnn_c4_coco", 80)
    assert (vgg.proposals.priors.per_cell, c4.proposals.priors.per_cell) == ([9], [15])
    assert vgg.stages[0].head.first[0].weight.shape == (4096, 512 * 49)
    convolutions = [layer for layer in vgg.backbone.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [layer.weight.requires_grad for layer in convolutions] == [False] * 4 + [True] * 9  # from conv3_1
    assert c4.backbone.levels == [(16, 1024)]
    assert count(c4.stages[0].head.stage) == 14_942_208  # res5, without its frozen norms


def test_fc6_and_fc7_start_as_the_classifiers(tmp_path):
    classifier, file = published(torchvision.models.AlexNet(), tmp_path)
    architecture = composed("experiment=rcnn_voc")
    head = build_detector(architecture, 20, lambda _: file).stages[0].head.eval()
    pool5 = torch.randn(2, 256, 6, 6)
    assert_close(head.features([pool5]), classifier.classifier[:6](pool5.flatten(1)))
    assert backbone("zfnet").published_connected_layers() == []


def test_sppnet_tunes_only_the_connected_layers_of_a_pretrained_network():
    detector = outline("model=sppnet", 20)
    assert all(
        parameter.requires_grad for parameter in detector.backbone.parameters()
    )  # ZFNet has no weights
    detector = build_detector(composed("model=sppnet", "backbone=alexnet"), 20)
    assert {name.split(".")[0] for name, p in detector.named_parameters() if p.requires_grad} == {"stages"}


def test_detectors_is_a_cascade_with_a_recursive_pyramid_and_switchable_convolutions():
    detector = build("detectors")
    kinds = {type(module).__name__ for module in detector.modules()}
    assert {"RecursiveFPN", "SwitchableAtrousConv2d"} <= kinds
    assert [stage.ious for stage in detector.stages] == [[0.5], [0.6], [0.7]]
    assert [stage.coder.shift_unit for stage in detector.stages] == pytest.approx(
        [0.1, 0.05, 0.0333], abs=1e-4
    )
    assert [stage.coder.growth_unit for stage in detector.stages] == pytest.approx(
        [0.2, 0.1, 0.0667], abs=1e-4
    )


@pytest.mark.parametrize(
    ("positives", "negatives", "taken"), [(50, 500, (32, 96)), (5, 500, (5, 123)), (50, 9, (32, 9))]
)
def test_a_sample_is_at_most_a_quarter_positive_and_filled_up_with_negatives(positives, negatives, taken):
    kinds = torch.tensor([[1] * positives + [0] * negatives + [-1] * 200])
    rows, real = balanced_sample(kinds == 1, kinds == 0, 128, 0.25)
    drawn = kinds[0, rows[real].unique()]
    assert (int((drawn == 1).sum()), int((drawn == 0).sum()), int(real.sum())) == (*taken, sum(taken))


def test_fast_rcnns_background_overlaps_an_object_by_a_tenth_and_never_lies_on_a_crowd():
    batch = make_batch([(200, 200)], [[(0, 0, 100, 100, 1), (150, 150, 200, 200, 0)]])
    targets = replace(
        batch.targets, valid=torch.tensor([[True, False]]), ignore=torch.tensor([[False, True]])
    )
    proposals = Regions.padded(
        [torch.tensor([[0.0, 0, 100, height] for height in (9, 11, 49, 51)] + [[160, 160, 190, 190]])]
    )

    def heights(*words):
        regions = build("fast_rcnn", *words).sampled(proposals, None, targets, ONE)
        return sorted(regions.boxes[regions.valid][:, 3].tolist())

    assert (heights("model.background_iou=0.1"), heights()) == ([11, 49, 51, 100], [9, 11, 49, 51, 100])


def test_hard_mining_keeps_the_regions_of_highest_loss():
    detector, batch = build("rfcn", "model.samples=2"), make_batch([(64, 64)], [[]])
    proposals = Regions.padded([torch.tensor([[0.0, 0, 9, wrongness] for wrongness in (2, 7, 1, 5)])])

    def pool(boxes, _):  # the first class's logit is the box's height
        return [F.one_hot(torch.tensor(1), 12).view(12, 1, 1) * boxes[:, 3].view(-1, 1, 1, 1)]

    assert detector.sampled(proposals, pool, batch.targets, ONE).boxes[0, :, 3].tolist() == [7, 5]


def test_hard_mining_leaves_every_layer_its_gradient_in_mixed_precision():
    with torch.autocast("cpu", torch.bfloat16):
        detector = build("faster_rcnn", "model.hard_mining=true")
        losses = detector.loss(make_batch([(64, 64)], [[(4, 6, 40, 50, 0)]]))
    sum(losses.values()).backward()
    assert_learns_everywhere(detector, losses)


def test_the_rpn_learns_only_anchors_inside_the_image_when_told_to_and_a_sixth_level_serves_it_alone():
    batch = make_batch([(64, 64)], [[(8, 8, 56, 56, 0)]])
    assert build("faster_rcnn").proposals.priors.strides == [4, 8, 16, 32, 64]
    words = "model.min_level=4", "model.max_level=4", "proposals.anchor_sizes=[128]"  # all cross the edge
    assert build("rpn", *words).loss(batch)["proposal_class"] > 0
    assert build("rpn", *words, "proposals.border_anchors=false").loss(batch)["proposal_class"] == 0
    # The object fits an anchor of 64 best, but only those of 20 lie inside the image.
    words = *words[:2], "proposals.anchor_sizes=[20,64]", "proposals.border_anchors=false"
    assert build("rpn", *words).loss(batch)["proposal_box"] > 0


class Oracle(torch.nn.Module):
    """A head that has learned just what its stage asks of it. `pool` hands it the boxes and images themselves."""

    def __init__(self, stage, targets, gain=1.0):
        super().__init__()
        self.given, self.gain = (stage.coder, stage.ious, stage.losses), gain
        self.targets, self.seen = targets, []

    def forward(self, regions):
        (boxes, images), (coder, ious, losses) = regions, self.given
        self.seen.append(boxes)
        own = self.targets.map(lambda tensor: tensor[images])
        overlap, slots, _ = paired(Regions.of(boxes[:, None]), own)
        true, labels = own.boxes[range(len(boxes)), slots[:, 0]], own.labels.gather(1, slots)[:, 0]
        logits = [40.0 * F.one_hot((labels + 1) * (overlap[:, 0] >= least), 4) for least in ious]
        offsets = self.gain * coder.encode(true, Grid.of(boxes))
        return torch.cat([*logits, offsets.repeat(1, losses.box_columns // 4)], 1)


def taught(detector, batch, gain=1.0):
    for stage in detector.stages:
        stage.head = Oracle(stage, batch.targets, gain)
    detector.extractor.over = lambda _: lambda boxes, images: (boxes, images)
    return detector.eval()


@pytest.mark.parametrize("model", [name for name in REGION_MODELS if name != "rpn"])
def test_the_truth_comes_back_through_each_models_encoding_and_decoding(model):
    near = [
        [(x1 + 1, y1 + 1, x2 - 1, y2 + 1) for x1, y1, x2, y2, _ in own] + [(60, 60, 70, 70)]
        for own in OBJECTS
    ]
    batch = with_proposals(make_batch(SIZES, OBJECTS), near)
    detector = taught(build(model, "proposals=edge_boxes", "box_loss=l1", "model.score_threshold=0.3"), batch)
    for found, true in zip(detector.predict(batch), OBJECTS, strict=True):
        assert len(found.scores) == len(true)
        if true:
            rows = sorted(torch.cat([found.boxes, found.labels[:, None]], 1).tolist())
            assert_close(torch.tensor(rows), torch.tensor(sorted(true), dtype=torch.float32))


def test_the_truth_comes_back_through_the_rpn():
    detector, batch = build("rpn"), make_batch(SIZES, OBJECTS)
    rpn, maps = detector.proposals, detector.neck.extract(detector.backbone, batch.images, batch.sizes)
    outputs = rpn.outputs([*maps, maps[-1][:, :, ::2, ::2]], batch)
    assigned = rpn.assigner(outputs.grid, batch.targets, None)
    true = batch.targets.boxes.take_along_dim(assigned.objects[..., None], 1)
    ideal = outputs._replace(
        logits=40.0 * assigned.positive[..., None] - 20, offsets=rpn.coder.encode(true, outputs.grid)
    )
    regions, scores = rpn.best(ideal, batch.sizes, 1000, 20)
    for boxes, own, valid in zip(regions.boxes[:2], batch.targets.boxes, batch.targets.valid, strict=False):
        assert iou(boxes[:, None], own[valid]).amax(0).min() > 0.999
    assert scores[2].max() < 1e-6


@pytest.mark.parametrize(
    ("cascade", "heights", "score"),
    [
        ("cascade", [[55], [77.5], [88.75]], 1),
        ("iterative", [[55, 77.5, 88.75]], 1),
        ("integral", [[55]], 1 / 3),
    ],
)
def test_a_cascade_refines_in_turn_and_averages_its_classifiers(cascade, heights, score):
    batch = with_proposals(make_batch([(128, 128)], [[(0, 0, 100, 100, 1)]]), [[(0, 0, 100, 55)]])
    detector = taught(
        build("cascade_rcnn", "proposals=edge_boxes", f"model.cascade={cascade}"), batch, gain=0.5
    )
    (found,) = detector.predict(batch)
    assert found.scores.tolist() == pytest.approx([score])
    # Half the shift and half the log of the growth: the centre moves as if the height had closed half its gap.
    centres = [[float(boxes[0, 1] + boxes[0, 3]) for boxes in stage.head.seen] for stage in detector.stages]
    assert centres == [pytest.approx(own) for own in heights]


def test_each_stage_matches_again_at_its_own_iou_and_weighs_half_the_last():
    batch = with_proposals(make_batch([(128, 128)], [[(0, 0, 100, 100, 1)]]), [[(0, 0, 100, 65)]])
    detector = build("cascade_rcnn", "proposals=edge_boxes")
    for stage in detector.stages:  # no stage moves a box, and each thinks background as likely as all else
        stage.head.output.weight.data.zero_()
        stage.head.output.bias.data[0] = math.log(3)
    losses = detector.loss(batch)
    positive, background = math.log(6), math.log(2)
    assert [losses[f"class_{n}"].item() for n in (1, 2, 3)] == pytest.approx(
        [positive, positive / 2, (positive + background) / 2 / 4]
    )
    assert losses["box_3"] == 0 < losses["box_2"]


def test_a_box_is_learned_only_in_its_own_classs_columns():
    stage, batch = build("faster_rcnn").stages[0], make_batch([(64, 64)], [[(0, 0, 40, 40, 2)]])
    regions, offsets = (
        Regions.of(torch.tensor([[[4.0, 0, 44, 40]]])),
        torch.zeros(1, 1, 3, 4, requires_grad=True),
    )
    outputs = StageOutputs(torch.zeros(1, 1, 1, 4), offsets, regions)
    error = stage.errors(outputs, paired(regions, batch.targets), batch.targets)["box"]
    assert error.item() == pytest.approx(1 - 1 / 18)  # a shift of a tenth is one unit
    assert torch.autograd.grad(error, offsets)[0].nonzero().tolist() == [[0, 0, 2, 0]]


def test_a_mask_is_learned_only_for_its_own_class_and_its_target_is_the_object_in_the_regions_frame():
    detector, batch = build("mask_rcnn"), make_batch([(128, 128)], [[(8, 36, 120, 92, 1)]], masks=True)
    detector.loss(batch)["mask"].backward()
    assert detector.mask_head.output.bias.grad.nonzero().tolist() == [[2]]
    (target,) = mask_targets(batch.targets.masks, ONE, ONE, batch.targets.boxes[0], 28, (128, 128), "paper")
    centres = (2 * torch.arange(28) + 1) / 28 - 1
    assert (target != (centres**2 + centres[:, None] ** 2 <= 1)).sum() <= 8
    assert torch.equal(target, target.flip(0, 1))


@pytest.mark.parametrize("model", ["faster_rcnn", "rfcn", "mask_rcnn", "sppnet"])
@pytest.mark.parametrize("roi", options("roi"))
def test_every_extractor_trains_and_predicts(model, roi):
    detector, batch = build(model, f"roi={roi}"), make_batch([(64, 70)], [[(4, 6, 40, 50, 0)]], masks=True)
    step(detector, batch)
    assert detector.eval().predict(batch)[0].boxes.isfinite().all()


@pytest.mark.parametrize("model", ["fast_rcnn", "cascade_mask_rcnn", "rfcn", "faster_rcnn_c4"])
@pytest.mark.parametrize("objects", [[], [(4, 6, 40, 50, 0)]])
def test_no_proposals_give_a_finite_loss_and_no_detections(model, objects):
    detector = build(model, "proposals=selective_search", "model.score_threshold=0")
    batch = with_proposals(make_batch([(64, 64)], [objects], masks=True), [[]])
    step(detector, batch)
    assert len(detector.eval().predict(batch)[0].scores) == 0


def test_panet_and_augfpn_bring_their_ways_of_reading_regions():
    batch = make_batch([(64, 64)], [[(4, 6, 40, 50, 0)]], masks=True)
    panet, augfpn = build("mask_rcnn", "neck=panet"), build("mask_rcnn", "neck=augfpn")
    assert (len(panet.stages[0].head.first), len(panet.mask_head.first)) == (4, 4)
    assert augfpn.extractor.fusion == "soft"
    augfpn.loss(batch)["auxiliary"].backward()
    learning = {
        name.split(".")[1]
        for name, p in augfpn.named_parameters()
        if name[:4] == "neck" and p.grad is not None
    }
    assert learning == {"laterals"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model=retinanet", "roi=align"], "no use for roi=align"),
        (["model=selective_search", "backbone=resnet18"], "no use for backbone=timm"),
        (["model=faster_rcnn", "proposals=none"], "can't do with proposals=none"),
        (["model=fast_rcnn", "assigner=atss"], "no use for assigner=atss"),
        (["model=faster_rcnn", "model.cascade=integral"], "needs several model.ious"),
        (["model=faster_rcnn", "loss.negatives_per_positive=2"], "does nothing where regions are sampled"),
        (["model=rfcn", "model.positive_share=0.5"], "does nothing with model.hard_mining"),
        (["model=rfcn", "model.dropout=0.5"], "no use for model.hidden or dropout"),
        (["model=sppnet", "backbone=resnet18", "backbone.dcn=v1"], "set model.tune_backbone=true"),
        (["model=faster_rcnn_c4", "backbone=mobilenet"], "last stage can't be run on its own"),
    ],
)
def test_a_meaningless_combination_is_named(words, message):
    with pytest.raises(MeaninglessCombination, match=message):
        build_detector(composed(*words), 3)
