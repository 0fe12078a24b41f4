"""EfficientDet against the paper's table and the effdet package."""

import pytest
import torch
from torch import nn

from detlab.errors import DetlabError
from detlab.models.parts import build_detector
from detlab.weights.published.conversion import renamed
from detlab.weights.published.effdet import RENAMES
from tests.effdet_reference import AnchorLabeler, Anchors, DetectionLoss, effdet
from tests.helpers import assert_close, composed, make_batch

CLASSES, SIZE = 5, (256, 384)
UNFROZEN = "backbone.norm=batch", "backbone.frozen_stages=0"
OBJECTS = [[(10, 20, 90, 103, 0), (60, 8, 330, 231, 4), (201, 150, 243, 187, 2)], [(30, 40, 77, 121, 1)]]


def built(*overrides, classes=CLASSES):
    return build_detector(composed("model=efficientdet", "assigner.min_priors=1", *overrides), classes)


def count(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def cancelled_biases(detector):
    """The authors' code has a bias before each norm of the neck, and on each hidden convolution of the head."""
    neck = sum(norm.num_features for norm in detector.neck.modules() if isinstance(norm, nn.BatchNorm2d))
    return neck + 2 * len(detector.head.boxes.hidden) * detector.neck.levels[0].channels


@pytest.mark.parametrize(
    ("compound", "millions"), list(enumerate([3.9, 6.6, 8.1, 12.0, 20.7, 33.7, 51.9, 51.9]))
)
def test_parameter_counts_are_the_papers(compound, millions):
    parts = composed(f"model=efficientdet_d{compound}", *UNFROZEN)
    with torch.device("meta"):
        detector = build_detector(parts, 90)
    assert round((count(detector) + cancelled_biases(detector)) / 1e6, 1) == millions
    assert parts["neck"]["fusion"] == ("sum" if compound >= 6 else "fast")
    if compound == 0:
        assert (count(detector), cancelled_biases(detector)) == (3_880_067 - 2_304, 2_304)


def test_the_coefficient_alone_chooses_the_size():
    assert composed("model=efficientdet", "model.compound=3") == composed("model=efficientdet_d3")
    with pytest.raises(DetlabError, match=r"model\.compound=8 is not valid"):
        built("model.compound=8")


@pytest.mark.parametrize(("compound", "smallest"), [(0, 32), (7, 40)])
def test_anchors_at_512_pixels(compound, smallest):
    priors = built(f"model.compound={compound}", "model.width=8", "backbone=resnet18").priors
    grid = priors([torch.empty(1, 1, 512 // stride, 512 // stride) for stride in priors.strides], (512, 512))
    assert len(grid.sizes) == 49_104
    assert grid.sizes.prod(1).sqrt().min().item() == pytest.approx(smallest)


def test_levels_share_the_heads_convolutions_but_not_its_norms():
    tower = built("backbone=resnet18").head.boxes.eval()
    assert count(tower.hidden) == 3 * (9 * 64 + 64 * 64)
    assert count(tower.norms) == 5 * 3 * 2 * 64
    nn.init.ones_(tower.norms[4][0].bias)
    levels = tower([torch.randn(1, 64, 1, 1)] * 5).split(9, dim=1)
    assert [torch.equal(levels[0], level) for level in levels[1:]] == [True, True, True, False]


def in_our_order(x, dim, boxes):
    """effdet orders a cell's outputs by octave and then ratio, and a box's as y, x, height, width."""
    x = x.movedim(dim, 0).unflatten(0, (3, 3, -1)).transpose(0, 1)
    return (x[:, :, [1, 0, 3, 2]] if boxes else x).flatten(0, 2).movedim(0, dim)


@pytest.fixture(scope="module")
def pair():
    """Our D0 with the weights of effdet's, whose norms, biases and fusion weights are first made random."""
    torch.manual_seed(0)
    config = effdet.get_efficientdet_config("efficientdet_d0")
    config.update(num_classes=CLASSES, image_size=SIZE, aspect_ratios=[2.0, 1.0, 0.5], backbone_args={})
    reference = effdet.EfficientDet(config, pretrained_backbone=False)
    for name, parameter in reference.named_parameters():
        if parameter.dim() == 1:
            parameter.data.uniform_(*((-0.5, 0.5) if name.endswith("bias") else (0.5, 1.5)))
    reference.fpn.cell[1].fnode[5].combine.edge_weights.data[0] = -1
    for layer in reference.modules():
        layer.momentum = 1  # so that one batch sets statistics under which the signal reaches the outputs
    reference(torch.randn(2, 3, *SIZE))

    ours = built("backbone.network=efficientnet_b0", *UNFROZEN, "neck.activation=before")
    # The backbones hold the same tensors in the same order, though ours keeps each norm inside its convolution.
    network = ours.backbone.network
    network.load_state_dict(
        dict(zip(network.state_dict(), reference.backbone.state_dict().values(), strict=True))
    )
    state = {
        name: value for name, value in ours.state_dict().items() if name.startswith(("backbone", "priors"))
    }
    for name, value in reference.state_dict().items():
        if name.startswith("backbone"):
            continue
        if "predict.conv_pw" in name:
            value = in_our_order(value, 0, "box_net" in name)
        state[renamed(name, RENAMES)] = value
    ours.load_state_dict(state)
    for layer in (*ours.modules(), *reference.modules()):
        layer.momentum = 0  # so that no test changes what the next one sees
    return ours, reference


@pytest.mark.parametrize("training", [False, True])
@torch.no_grad()
def test_outputs_and_losses_are_effdets(pair, training):
    ours, reference = (network.train(training) for network in pair)
    batch = make_batch([SIZE, SIZE], OBJECTS)
    outputs = ours(batch)
    logits, offsets = reference(ours.backbone.normalise(batch.images, batch.sizes))
    for actual, maps in [(outputs.logits, logits), (outputs.offsets, offsets)]:
        for rows, x in zip(actual.split(outputs.grid.counts, dim=1), maps, strict=True):
            expected = in_our_order(x, 1, maps is offsets).permute(0, 2, 3, 1)
            assert expected.std(0).mean() > 0.01  # the images differ, and that must show
            assert_close(rows, expected.reshape(rows.shape))

    tables = [torch.tensor(own).float() for own in OBJECTS]
    targets = AnchorLabeler(Anchors.from_config(reference.config), CLASSES).batch_label_anchors(
        [table[:, [1, 0, 3, 2]] for table in tables], [table[:, 4].long() + 1 for table in tables]
    )
    _, class_loss, box_loss = DetectionLoss(reference.config)(logits, offsets, *targets)
    terms = ours.loss_terms(ours.match(outputs, batch.targets), batch)
    assert_close(terms["class"], class_loss)
    assert_close(terms["box"], 50 * box_loss)
