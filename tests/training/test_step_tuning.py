"""Compiling, activation checkpointing, the automatic batch size and colours on the device change no result."""

import copy
from itertools import product

import pytest
import torch

from detlab.data.pipeline.augment import Augment
from detlab.data.pipeline.colour import recoloured
from detlab.datamodules.base import DetectionDataModule
from detlab.models.parts import build_detector
from detlab.training import batch_size
from detlab.training.compiling import MOST_SHAPES, CompiledLoss, Shapes
from detlab.training.recomputing import recompute_backbones
from detlab.weights.checkpoint import Checkpoint
from tests.helpers import assert_close, composed, make_batch
from tests.in_process import command, train, train_arguments
from tests.models.zoo import DENSE_MODELS, tiny


def build(model, *words):
    torch.manual_seed(0)
    return build_detector(composed(*tiny(model), *words), 3)


def batch_with(objects):
    boxes = [(x, y, x + 20, y + 17, (x + y) % 3) for x, y in product(range(1, 40, 5), repeat=2)]
    return make_batch([(64, 64), (60, 50)], [boxes[:objects], []], masks=True)


def step(loss, batch):
    torch.manual_seed(1)
    terms = loss(batch)
    sum(terms.values()).backward()
    return torch.stack(list(terms.values())).detach()


def gradient(detector):
    return torch.cat([p.grad.flatten() for p in detector.parameters() if p.requires_grad])


@pytest.mark.parametrize(
    "model",
    [*(name for name in DENSE_MODELS if name != "sliding_cnn"), "mask_rcnn", "cornernet", "detr", "rtdetr"],
)
@pytest.mark.slow
def test_compiled_parts_are_whole_graphs_that_serve_any_number_of_objects(model):
    torch.compiler.reset()
    detector, graphs = build(model), []
    plain = copy.deepcopy(detector)

    def backend(graph, _):
        graphs.append(graph)
        return graph

    loss = CompiledLoss(detector, backend=backend, fullgraph=True)
    for objects in (3, 0, 1, 17, 40):
        found, expected = step(loss, batch_with(objects)), step(plain.loss, batch_with(objects))
        if model not in ("mask_rcnn", "rtdetr"):  # which draw a random number for each slot
            assert_close(found, expected)
            assert_close(gradient(detector), gradient(plain), tolerance=1e-3)
        assert found.isfinite().all()
    assert len(graphs) == len(detector.static_methods)
    assert "loss" not in vars(detector)


def test_the_shapes_to_compile_are_few_and_waste_little():
    shapes = Shapes()
    assert [shapes.holding(*size) for size in ((800, 1344), (800, 1088), (1344, 800), (512, 512))] == [
        *((800, 1344), (800, 1344), (1344, 800), (512, 512))
    ]
    later = [shapes.holding(side, side) for side in range(1400, 1420)]
    assert len(shapes.known) == MOST_SHAPES
    assert later[-1] is None


@pytest.mark.parametrize(
    "words",
    [(), ("neck=rfp",), ("backbone.network=test_efficientnet",), ("backbone.network=test_convnext",)],
    ids=str,
)
def test_recomputing_keeps_less_and_learns_the_same(words):
    detector = build("retinanet", *words)
    for parameter in detector.parameters():  # so that no branch starts at zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    plain, batch = copy.deepcopy(detector), batch_with(3)
    assert recompute_backbones(detector)
    assert_close(step(detector.loss, batch), step(plain.loss, batch))
    assert_close(gradient(detector), gradient(plain))
    for name, value in plain.state_dict().items():
        if value.is_floating_point():
            assert_close(detector.state_dict()[name], value, name)
    assert batch_size.kept_bytes(detector, batch) < batch_size.kept_bytes(plain, batch)


def test_the_images_that_fit_fill_their_share_of_the_memory():
    detector, memory = build("fcos"), 30_000_000

    def kept(count):
        return batch_size.kept_bytes(detector, make_batch([(64, 64)] * count, [[(4, 4, 30, 30, 0)]] * count))

    count = batch_size.images_that_fit(detector, make_batch([(64, 64)], [[(4, 4, 30, 30, 0)]]), memory)
    assert 0.7 < kept(count) / (batch_size.SHARE_FOR_ACTIVATIONS * memory) <= 1


@pytest.mark.parametrize(
    ("fitting", "images", "passes", "expected"),
    [(500, 200, 1, 8), (500, 20, 1, 4), (23, 118_000, 8, 128), (500, 118_000, 1, 64), (0, 200, 2, 2)],
)
def test_the_batch_suits_memory_and_dataset(fitting, images, passes, expected):
    assert batch_size.batch_size_for(fitting, images, passes) == expected


def test_the_batch_that_is_measured_is_as_large_as_any_in_training():
    data = DetectionDataModule(Augment(multiscale=(0.5, 1.5)), format="shapes", size=128, workers=0)
    data.setup("fit")
    assert batch_size.largest_batch(data).images.shape == (1, 3, 192, 192)


def test_a_run_finds_its_batch_size_and_recomputes(tmp_path):
    words = (
        "data.batch_size=auto",
        "trainer.accumulate_grad_batches=2",
        "trainer.activation_checkpointing=true",
    )
    run = train(tmp_path, *words)
    assert Checkpoint.load(run.best).data["batch_size"] == 8
    command("train", f"resume={tmp_path}", "trainer.max_epochs=3")
    assert Checkpoint.load(run.last).epoch == 3


def test_a_model_with_nothing_to_compile_says_so(tmp_path):
    output = command("train", "model=hog_svm", "trainer.compile=true", f"hydra.run.dir={tmp_path}", status=1)
    assert "leave out trainer.compile" in output


def test_a_run_can_be_compiled(tmp_path, monkeypatch):
    graphs, compile_with = [], torch.compile
    traced = torch._dynamo.lookup_backend("aot_eager")
    backend = {"backend": lambda *given: graphs.append(given) or traced(*given), "dynamic": False}
    monkeypatch.setattr(torch, "compile", lambda function, **_: compile_with(function, **backend))
    torch.compiler.reset()
    command(*train_arguments(tmp_path, "trainer.compile=true", "trainer.activation_checkpointing=true"))
    assert len(graphs) == 1


def test_colours_left_to_the_device_come_out_the_same():
    augment = Augment(flip=0.5, brightness=0.3, contrast=0.3, saturation=0.5, hue=0.1)
    data = DetectionDataModule(augment, format="shapes", size=64, workers=0)
    data.setup("fit")
    expected = next(iter(data.train_dataloader()))
    left = data._training_batches(leaves_colour=True)[0, range(4)]
    assert not left.images.equal(expected.images)
    assert (recoloured(left).images.int() - expected.images).abs().max() <= 1
