"""DETR and RT-DETR against transformers': randomised in a folder, and the real DETR where the hub has it."""

import json

import pytest
import torch
import transformers
from PIL import Image

from detlab.errors import DetlabError
from detlab.models.query.set_loss import Objects
from detlab.weights.opening import open_weights
from tests.helpers import assert_close, make_batch
from tests.in_process import command
from tests.weights.published.comparing import (
    assert_found,
    found_by_eval,
    randomise_norms,
    settle_norms,
    write_images,
)

NAMES = {0: "cat", 1: "dog", 2: "owl", 3: "yak"}
OBJECTS = [
    [(10, 20, 90, 100, 0), (60, 8, 150, 150, 3), (100.5, 100.5, 119, 122, 2)],
    [],
    [(30, 40, 70, 120, 1)],
]
BASIC = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
SMALL = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "decoder_layers": 2, "id2label": NAMES}


def detr():
    backbone = transformers.ResNetConfig(**BASIC, out_indices=[4])
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=2, init_std=0.2, **SMALL)
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 150, "longest_edge": 250})
    return transformers.DetrForObjectDetection(config), processor, [(150, 201), (400, 731)]


def rtdetr(deep=False):
    backbone = transformers.RTDetrResNetConfig(**({} if deep else BASIC), out_indices=[2, 3, 4])
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_hidden_dim=64,
        decoder_in_channels=[64] * 3,
        hidden_expansion=1.0 if deep else 0.5,
        num_queries=40,
        freeze_backbone_batch_norms=False,
        **SMALL,
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 160, "width": 160})
    return transformers.RTDetrForObjectDetection(config), processor, [(160, 160), (400, 731)]


def saved(make, folder):
    torch.manual_seed(0)
    model, processor, sizes = make()
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:  # several start at zero
            parameter.data.normal_(std=1 if "query_position" in name else parameter.shape[1] ** -0.5)
        elif parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter, nonlinearity="linear")
    randomise_norms(model)
    settle_norms(model, lambda net: net(torch.rand(4, 3, 160, 160)), shift=0)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor, sizes


@pytest.mark.parametrize("make", [detr, rtdetr, lambda: rtdetr(deep=True)], ids=["detr", "r18", "r50"])
def test_it_finds_what_transformers_finds(make, tmp_path):
    model, processor, sizes = saved(make, tmp_path / "model")
    paths = write_images(tmp_path / "data", sizes, NAMES)
    for resized, (ours, path) in enumerate(
        zip(found_by_eval(tmp_path / "model", tmp_path), paths, strict=True)
    ):
        with torch.no_grad():
            outputs = model(**processor(Image.open(path), return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(
            outputs, threshold=0, target_sizes=[sizes[resized]]
        )
        assert_found(ours, theirs["boxes"], theirs["scores"], theirs["labels"], path, NAMES, resized)


@torch.no_grad()
def both_answers(ours, theirs, sizes):
    batch = make_batch(sizes, OBJECTS)
    objects, pixels = Objects.of(batch), ours.backbone.normalise(batch.images, batch.sizes)
    labels = [{"boxes": b[valid], "class_labels": k[valid]} for b, k, valid, _ in zip(*objects, strict=True)]
    return (
        ours(batch),
        ours.set_loss(ours(batch), objects),
        theirs(pixels, (pixels != 0).any(1).long(), labels=labels),
    )


def assert_same_as_detr(ours, theirs):
    answers, terms, outputs = both_answers(ours, theirs, [(160, 192), (150, 140), (131, 192)])
    assert_close(answers.logits[-1].roll(-1, -1), outputs.logits)
    assert_close(answers.boxes[-1], outputs.pred_boxes)
    assert_close(terms["class"] + terms["l1"] + terms["box"], outputs.loss)


def test_detrs_logits_and_loss_are_transformers_under_padding(tmp_path):
    theirs = saved(detr, tmp_path)[0]
    assert_same_as_detr(open_weights(str(tmp_path)).detector(), theirs)


def test_rtdetrs_logits_and_the_loss_of_every_layer_are_transformers(tmp_path):
    theirs = saved(rtdetr, tmp_path)[0]
    answers, terms, outputs = both_answers(open_weights(str(tmp_path)).detector(), theirs, [(160, 160)] * 3)
    assert_close(answers.logits[-1], outputs.logits)
    assert_close(answers.boxes[-1], outputs.pred_boxes)
    assert_close(sum(terms.values()), outputs.loss)


@pytest.fixture(scope="module")
def real_detr():
    try:
        return open_weights("facebook/detr-resnet-50")
    except DetlabError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))


def test_the_published_detrs_logits_and_loss_are_transformers(real_detr):
    theirs = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    assert_same_as_detr(real_detr.detector(), theirs)


def test_the_published_detr_scores_on_voc_through_the_built_in_class_map(real_detr, real_data, tmp_path):
    data = f"data.root={real_data / 'voc100/voc'}", "data.size=256", "data.limit_val=30"
    command("eval", "weights=facebook/detr-resnet-50", *data, "report=false", f"hydra.run.dir={tmp_path}")
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["AP50"] > 0.6
    assert {"aeroplane", "motorbike", "tvmonitor", "pottedplant", "diningtable", "sofa"} & results[
        "per_class"
    ].keys()
