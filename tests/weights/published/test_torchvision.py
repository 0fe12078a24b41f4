"""Randomised models of torchvision's, saved as it publishes them, find the same in image files through weights=."""

import re
from argparse import Namespace

import pytest
import torch
from torchvision.io import decode_image
from torchvision.models import detection, get_model_weights

from detlab.weights.opening import open_weights
from detlab.weights.published.catalogue import CATALOGUE
from tests.weights.published.comparing import (
    assert_found,
    found_by_eval,
    randomise_norms,
    settle_norms,
    write_images,
)

CATEGORIES = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
COCO = {key: name for key, name in enumerate(CATEGORIES) if key and name != "N/A"}
SLIM = [(96, 1333), (110, 1500)]  # under a cap of 1,333 these are cheap, and the first is not resized
SIZES = {"ssd300_vgg16": [(300, 300), (450, 700)], "ssdlite320_mobilenet_v3_large": [(320, 320), (450, 700)]}
NAMES = [name for name, entry in CATALOGUE.items() if entry.publisher == "torchvision"]
AS_FIRST_PUBLISHED = [
    (r"(_blocks\.\d)\.0", r"\1"),
    (r"rpn\.head\.conv\.0\.0", "rpn.head.conv"),
    (r"mask_head\.(\d)\.0", lambda found: f"mask_head.mask_fcn{int(found[1]) + 1}"),
    (r"head\.conv\.(\d)\.0", lambda found: f"head.conv.{2 * int(found[1])}"),
]


def randomised(name):
    torch.manual_seed(0)
    model = getattr(detection, name)(weights=None, weights_backbone=None)
    randomise_norms(model)
    for key, value in model.state_dict().items():
        if key.endswith("bn3.weight"):
            value.mul_(0.3)
        elif (
            re.search(r"cls_logits\.weight|cls_score\.weight|classification_head.*\.1\.weight$", key)
            and value.ndim > 1
        ):
            value.mul_(4)
    if name == "ssd300_vgg16":  # its pixels are not scaled down
        model.backbone.features[0].weight.data /= 64
    if name.startswith("retinanet"):
        for layer in model.head.classification_head.conv:  # as it starts, the tower passes on almost nothing
            layer[0].weight.data *= 2.5
        model.head.classification_head.cls_logits.bias.data += 1
    if "rcnn" in name:
        model.roi_heads.box_predictor.cls_score.weight.data *= 4
    if name == "fcos_resnet50_fpn":
        model.head.regression_head.bbox_reg.bias.data += 2
    if "lite" in name:
        settle_norms(
            model, lambda net: net.head(list(net.backbone(2 * torch.rand(4, 3, 320, 320) - 1).values()))
        )
    return model.eval()


@pytest.mark.parametrize("name", NAMES)
def test_it_finds_what_torchvision_finds(name, tmp_path):
    model, paths = randomised(name), write_images(tmp_path / "data", SIZES.get(name, SLIM), COCO)
    # One is saved as torchvision's training script does it.
    content = (
        {"model": model.state_dict(), "args": Namespace(lr=0.1)} if "fcos" in name else model.state_dict()
    )
    torch.save(content, tmp_path / "model.pth")
    for resized, (ours, path) in enumerate(
        zip(found_by_eval(tmp_path / "model.pth", tmp_path), paths, strict=True)
    ):
        with torch.no_grad():
            (theirs,) = model([decode_image(path) / 255])
        assert_found(ours, theirs["boxes"], theirs["scores"], theirs["labels"], path, COCO, resized)


@pytest.mark.parametrize("name", ["retinanet_resnet50_fpn", "maskrcnn_resnet50_fpn"])
def test_by_name_it_is_the_published_file_with_its_older_names_and_no_epsilon(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    model, older = getattr(detection, name)(weights=None, weights_backbone=None), {}
    for key, value in model.state_dict().items():
        for pattern, replacement in AS_FIRST_PUBLISHED:
            key = re.sub(pattern, replacement, key)
        older[key] = value
    older["backbone.body.bn1.running_var"].fill_(1e-5)
    assert older.keys() != model.state_dict().keys()
    model.load_state_dict(older)  # so torchvision itself knows these names
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(older, tmp_path / "hub/checkpoints" / CATALOGUE[name].url.rpartition("/")[2])
    scale, _ = open_weights(name).detector().backbone.network.conv1.norm.scale_and_shift()
    assert scale[0].item() == pytest.approx(1e-5**-0.5)


@pytest.mark.parametrize("name", NAMES)
def test_the_address_is_torchvisions(name):
    assert CATALOGUE[name].url == get_model_weights(name).COCO_V1.url
