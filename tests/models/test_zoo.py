"""What every model promises, whatever parts it is given."""

import math
import os
import sys
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

import pytest
import torch

from detlab.errors import MeaninglessCombination
from detlab.models.parts import BUILT_IN, Parts, build_detector
from detlab.runs import RunFolder
from detlab.sweeps.placement import free_port
from detlab.weights.checkpoint import Checkpoint
from tests import commands
from tests.device_waits import count_device_waits
from tests.helpers import assert_close, assert_learns_everywhere, composed, make_batch
from tests.in_process import command
from tests.models.oracles import ideal_detections
from tests.models.zoo import (
    CLASSICAL,
    CORNER_MODELS,
    DENSE_MODELS,
    MODELS,
    QUERY_MODELS,
    REGION_MODELS,
    UNLEARNED,
    tiny,
)
from tests.options import options

OBJECTS = [[(4, 6, 40, 50, 0), (30, 10, 60, 30, 2)], []]
FAMILIES = [
    *(
        "alexnet",
        "zfnet",
        "vgg16",
        "googlenet",
        "yolov1",
        "fast_yolo",
        "darknet19",
        "darknet53",
        "cspdarknet",
    ),
    *("resnet18", "resnext", "efficientnet_b0", "mobilenet", "squeezenet", "swin_t", "convnext"),
    *("resnet_vd", "mobilenet_ssd", "hourglass"),
]
REFUSED = {("swin_t", "rfp"), ("hourglass", "rfp")}


def build(*overrides):
    torch.manual_seed(0)
    return build_detector(composed(*overrides), 3)


def cropped(batch):
    """Not padded to a multiple of 32, as under `data.resize=stretch`."""
    height, width = batch.sizes.amax(0)
    return replace(batch, images=batch.images[..., :height, :width])


def swaps():
    """Each model meets every option of its groups, in as many runs as the longest group has options."""
    for shift, model in enumerate(MODELS):
        groups = ["neck", "loss", "box_loss"] + ["nms"] * (model != "rpn")
        groups += ["assigner"] * (model not in ("rcnn", "sppnet", "fast_rcnn", *CORNER_MODELS, *QUERY_MODELS))
        columns = [[f"{group}={option}" for option in options(group)] for group in groups]
        for row in range(max(map(len, columns))):
            words = [column[(row + shift * turn) % len(column)] for turn, column in enumerate(columns)]
            yield pytest.param(model, words, id=" ".join([model, *words]))


def test_the_lists_here_are_whole():
    assert {composed(f"model={model}")["model"]["name"] for model in MODELS + CLASSICAL} == set(
        BUILT_IN["model"]
    )
    assert {composed(f"backbone={name}")["backbone"]["name"] for name in FAMILIES} == set(
        BUILT_IN["backbone"]
    )


@pytest.mark.parametrize(("model", "words"), list(swaps()))
@pytest.mark.slow
def test_every_model_trains_with_every_part_and_no_dense_one_waits_for_the_device(model, words, monkeypatch):
    monkeypatch.setattr("detlab.ops.convolution.WINOGRAD_MIN_WIDTH", math.inf)  # a GPU never takes that route
    detector, batch = (
        build(*tiny(model), *words),
        cropped(make_batch([(67, 97), (64, 64)], OBJECTS, masks=True)),
    )
    with count_device_waits() as waits:
        losses = detector.loss(batch)
        sum(losses.values()).backward()
    assert waits == [] or model in REGION_MODELS
    assert_learns_everywhere(detector, losses)
    assert all(found.boxes.isfinite().all() for found in detector.eval().predict(batch))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_neck_trains_on_every_family_of_backbones(family, monkeypatch):
    # Making a backbone takes far longer than its step on so small an image.
    make, made = Parts.build, {}

    def reusing(parts, kind, *context):
        if kind != "backbone":
            return make(parts, kind, *context)
        if (strides := tuple(context[0])) not in made:
            made[strides] = make(parts, kind, *context)
        parts.used.add(kind)
        return made[strides]

    monkeypatch.setattr(Parts, "build", reusing)
    narrow = ["backbone.width_multiple=0.1"] * (family == "hourglass")
    backbone, refused = (
        composed(f"backbone={family}", "backbone.pretrained=false", *narrow)["backbone"],
        set(),
    )
    for neck in options("neck"):
        try:
            detector = build_detector(
                composed(*tiny("retinanet"), f"neck={neck}") | {"backbone": backbone}, 3
            )
        except MeaninglessCombination:
            refused.add((family, neck))
            continue
        detector.zero_grad()
        losses = detector.loss(make_batch([(40, 64)], [[(4, 6, 40, 30, 0)]]))
        sum(losses.values()).backward()
        assert_learns_everywhere(detector, losses)
    assert refused == {pair for pair in REFUSED if pair[0] == family}


def thousand_objects():
    corners = product(range(0, 160, 4), range(0, 100, 4))
    return [(x, y, x + 9, y + 7, label) for (x, y), label in zip(corners, cycle(range(3)))]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "objects", [[], [(50, 50, 51, 51, 1)], thousand_objects()], ids=["none", "one pixel", "a thousand"]
)
def test_any_number_of_objects_trains_alone_in_mixed_precision(model, objects):
    detector = build(*tiny(model))
    with torch.autocast("cpu", torch.bfloat16):
        losses = detector.loss(make_batch([(107, 171)], [objects], masks=True))
    sum(losses.values()).backward()
    assert_learns_everywhere(detector, losses)


@pytest.mark.parametrize("model", DENSE_MODELS + CORNER_MODELS + QUERY_MODELS)
def test_the_truth_comes_back_through_each_models_encoding_and_decoding(model):
    objects = [
        [(3.5, 6, 40, 51, 0), (90, 10, 215, 130, 2), (20, 120, 33, 139.25, 1)],
        [(9, 7, 120, 140, 1)],
        [],
    ]
    view = ["model.view=255", "model.crops=12"] * (model == "cornernet_saccade")
    detector = build(*tiny(model), *view, "model.score_threshold=0.3").eval()
    batch = make_batch([(150, 224), (160, 130), (99, 99)], objects)
    for found, true in zip(ideal_detections(detector, batch), objects, strict=True):
        assert len(found.scores) == len(true)
        if true:
            rows = sorted(torch.cat([found.boxes, found.labels[:, None]], 1).tolist())
            assert_close(torch.tensor(rows), torch.tensor(sorted(true), dtype=torch.float32))


@pytest.mark.parametrize("model", CORNER_MODELS + QUERY_MODELS)
def test_detections_do_not_depend_on_batch_mates_even_where_every_cell_sees_the_padding(model):
    detector, together = (
        build(*tiny(model), "model.score_threshold=0").eval(),
        make_batch([(70, 50), (128, 160)], OBJECTS),
    )
    (alone,), (found, _) = (
        detector.predict(cropped(together.map(lambda x: x[:1]))),
        detector.predict(together),
    )
    assert_close(found.boxes, alone.boxes)
    assert_close(found.scores, alone.scores)


def test_a_crowd_of_objects_comes_back_when_max_dets_allows():
    corners = product(range(4, 640, 32), repeat=2)
    batch = make_batch([(640, 640)], [[(x, y, x + 25, y + 25, 0) for x, y in corners]])
    detector = build(*tiny("fcos"), "model.score_threshold=0.3").eval()
    detector.max_dets = 500
    assert len(ideal_detections(detector, batch)[0].scores) == 400


def test_a_yolo_learns_no_centre_that_it_cannot_encode():
    detector, batch = build(*tiny("yolov3"), "assigner=iou"), make_batch([(64, 64)] * 2, OBJECTS)
    match = detector.match(detector(batch), batch.targets)
    places = detector.coder.encode(match.boxes, match.outputs.grid)[match.positive][:, :2]
    assert (places - 0.5).abs().max() <= 0.501


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    place = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    torchrun = sys.executable, "-m", "torch.distributed.run", *place, "-m", "tests.models.zoo"
    paths = [str(Path(__file__).parents[2]), *sys.path]
    commands.finish(commands.start(folder, folder, program=torchrun, PYTHONPATH=os.pathsep.join(paths)))
    return folder


@pytest.mark.parametrize("model", MODELS + UNLEARNED)
@pytest.mark.slow
def test_a_model_trained_on_two_ranks_reloads_here_with_the_same_detections(trained, model, tmp_path):
    run = RunFolder(trained / model)
    assert run.read_config()["trainer"]["devices"] == 2
    assert Checkpoint.load(run.last).step == (0 if model in UNLEARNED else 2)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as the ranks had, since sums round by how they are shared out
    try:
        command("eval", f"weights={run.path}", "report=false", f"hydra.run.dir={tmp_path}")
    finally:
        torch.set_num_threads(threads)
    assert len(run.predictions.read_bytes()) > 1000
    assert RunFolder(tmp_path).predictions.read_bytes() == run.predictions.read_bytes()
