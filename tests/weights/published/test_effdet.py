"""Randomised models of effdet's, saved as it publishes them, find the same in image files through weights=."""

import pytest
import torch
from PIL import Image
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from detlab.errors import DetlabError
from detlab.weights.opening import open_weights
from detlab.weights.published.catalogue import CATALOGUE
from detlab.weights.published.effdet import SIZES
from tests.effdet_reference import effdet, transforms_coco_eval
from tests.weights.published.comparing import (
    assert_found,
    found_by_eval,
    randomise_norms,
    settle_norms,
    write_images,
)
from tests.weights.published.test_torchvision import COCO


def reference(name):
    torch.manual_seed(0)
    config = effdet.get_efficientdet_config(name)
    config.update(backbone_args={})
    return effdet.EfficientDet(config, pretrained_backbone=False)


def as_input(path, size):
    pixels, notes = transforms_coco_eval(size, use_prefetcher=True)(Image.open(path), {})
    mean, std = (torch.tensor(each)[:, None, None] for each in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return ((torch.from_numpy(pixels) / 255 - mean) / std)[None], notes["img_scale"]


@pytest.mark.parametrize("name", ["efficientdet_d0", "tf_efficientdet_d0"])
def test_it_finds_what_effdet_finds(name, tmp_path):
    model, paths = reference(name), write_images(tmp_path / "data", [(512, 512), (600, 1024)], COCO)
    randomise_norms(model)
    settle_norms(model, lambda net: net(torch.cat([as_input(path, 512)[0] for path in paths])))
    torch.save(model.state_dict(), tmp_path / "model.pth")
    for resized, (ours, path) in enumerate(
        zip(found_by_eval(tmp_path / "model.pth", tmp_path), paths, strict=True)
    ):
        pixels, scale = as_input(path, 512)
        notes = {"img_scale": torch.tensor([scale]), "img_size": torch.tensor([Image.open(path).size])}
        with torch.no_grad():
            (theirs,) = effdet.DetBenchPredict(model)(pixels, notes)
        assert_found(ours, theirs[:, :4], theirs[:, 4], theirs[:, 5].long(), path, COCO, resized)


def test_d6_and_d7_are_told_apart_by_the_files_name(tmp_path):
    torch.save(reference("tf_efficientdet_d7").state_dict(), tmp_path / "model.pth")
    with pytest.raises(DetlabError, match="D6 and D7 have the same tensors"):
        open_weights(str(tmp_path / "model.pth"))
    checkpoint = open_weights(str((tmp_path / "model.pth").rename(tmp_path / "mine_d7.pth")))
    assert (checkpoint.data["size"], checkpoint.weights["priors.shapes"][0].tolist()) == (1536, [40, 40])


@pytest.mark.parametrize("name", [name for name, entry in CATALOGUE.items() if entry.publisher == "effdet"])
def test_the_address_and_the_size_are_effdets(name):
    config = effdet.get_efficientdet_config(name)
    assert (CATALOGUE[name].url, SIZES[int(name[-1])]) == (config.url, config.image_size[0])
