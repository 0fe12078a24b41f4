import pytest
import torch
from skimage import data

from detlab.models.classical.engine import Window
from detlab.models.classical.shapes import unit_shapes
from detlab.models.classical.viola_jones import deviations_of
from detlab.models.parts import build_detector
from detlab.models.suppression import CoverNMS, HardNMS
from detlab.ops.haar import as_pixel_weights, haar_features
from detlab.structures import Detections
from tests.helpers import assert_close, composed, make_batch

PHOTO = torch.from_numpy(data.astronaut()[20:140, 150:300].copy()).permute(2, 0, 1)


def with_a_window(model):
    torch.manual_seed(0)
    detector, window = build_detector(composed(f"model={model}"), 1), Window(0, 32, 40, 30, 22, 1)
    detector.set_windows([window])
    return detector, window


@pytest.mark.parametrize("model", ["hog_svm", "dpm"])
def test_a_dense_margin_is_the_product_of_that_windows_sample_with_the_weights(model):
    detector, window = with_a_window(model)
    if model == "dpm":
        detector.add_parts()
    scene = detector.scene(detector.as_read(PHOTO))
    size = detector.samples_at(scene, 0, window, torch.zeros(1, 3, dtype=torch.int64)).shape[1]
    weights = 0.1 * torch.randn(size + 1)
    weights[-33:-1:2] = weights[-33:-1:2].abs() + 0.01  # DPM's quadratic costs
    detector.set_weights(0, window, weights)
    hits = detector.find(scene, 0, window, -torch.inf)
    assert_close(
        detector.samples_at(scene, 0, window, hits.places) @ weights[:-1] + weights[-1], hits.margins
    )


def test_dpms_quadratic_costs_stay_positive():
    detector, window = with_a_window("dpm")
    detector.add_parts()
    detector.set_weights(0, window, -torch.ones(31 * 4 * 5 + 8 * (31 * 36 + 4) + 1))
    assert detector.costs[..., 0].min().item() == pytest.approx(0.001)


@pytest.mark.parametrize("model", ["template", "dpm"])
def test_a_windows_box_is_where_its_object_lies_on_every_level_and_mirrored(model):
    detector, window = with_a_window(model)
    image = torch.zeros(3, 120, 150, dtype=torch.uint8)
    image[:, 40:60, 90:120] = 255
    scene = detector.scene(detector.as_read(image))
    assert len(scene.levels) > 10
    for index, level in enumerate(scene.levels):
        mass = level.pixels[0, 0].double()
        centre = [
            (mass.sum(1 - axis) * (torch.arange(mass.shape[axis]) + 0.5)).sum() / mass.sum()
            for axis in (0, 1)
        ]
        place = torch.tensor([[index, round(float(centre[0]) - 16), round(float(centre[1]) - 20)]])
        box = detector.boxes(scene, window, place)[0]
        assert ((box[:2] + box[2:]) / 2).tolist() == pytest.approx([105, 50], abs=0.6 / level.scale)


def test_the_cascade_passes_what_every_stage_would_and_reads_only_the_survivors(monkeypatch):
    detector, window = with_a_window("viola_jones")
    scene = detector.scene(detector.as_read(PHOTO))
    every = detector.find(scene, 0, window, 0).places
    crops, features = detector.samples_at(scene, 0, window, every), haar_features(32, 40)
    passing, reached = torch.ones(len(crops), dtype=torch.bool), 0
    for count in (2, 5, 9):
        taps, cuts, votes = (
            features[torch.randint(len(features), (count,))],
            0.37 + torch.randn(count),
            torch.rand(count),
        )
        detector.add_stage(0, taps, cuts, votes, 0.6 * float(votes.sum()))
        responses = crops.flatten(1).float() @ as_pixel_weights(taps, 32, 40).flatten(1).T
        reached += int(passing.sum()) * count
        passing &= (responses > cuts * deviations_of(crops)[:, None]).float() @ votes >= 0.6 * votes.sum()
    reads, select = [], torch.Tensor.index_select

    def counted(table, dim, index):
        reads.append(len(index) * (len(table) == scene.features.sums.numel()))
        return select(table, dim, index)

    monkeypatch.setattr(torch.Tensor, "index_select", counted)
    assert 0 < passing.sum() < len(crops) / 4
    assert torch.equal(detector.find(scene, 0, window, 0).places, every[passing])
    assert sum(reads) <= 9 * reached
    assert torch.equal(detector.passes(0, crops), passing.nonzero()[:, 0])


@pytest.mark.parametrize("model", ["template", "viola_jones", "hog_svm", "dpm"])
def test_a_window_that_has_learned_nothing_finds_nothing(model):
    detector, _ = with_a_window(model)
    assert len(detector.detect(detector.as_read(PHOTO)).scores) == 0


def test_window_shapes_follow_the_boxes():
    sizes = torch.tensor([[40.0, 10]] * 30 + [[10, 40]] * 30)
    assert unit_shapes(sizes, 2).tolist() == [[0.5, 2], [2, 0.5]]
    assert (len(unit_shapes(sizes, "auto")), len(unit_shapes(sizes[:30], "auto"))) == (3, 1)


def test_dpms_suppression_divides_by_the_candidates_area():
    found = Detections(
        torch.tensor([[0.0, 0, 90, 90], [10, 10, 30, 30]]), torch.tensor([0.9, 0.8]), torch.zeros(2).long()
    )
    assert [len(rule(found, 0, 9).scores) for rule in (HardNMS(), CoverNMS())] == [2, 1]


def test_the_dense_cnn_equals_the_same_network_run_window_by_window():
    words = "model=sliding_cnn", "backbone.network=test_resnet", "backbone.pretrained=false", "model.width=8"
    torch.manual_seed(0)
    detector = build_detector(
        composed(*words, "neck.stride=8", "model.min_level=3", "model.max_level=4"), 3
    ).eval()
    batch = make_batch([(192, 224)], [[]])
    dense = detector(batch).logits[0, : detector(batch).grid.counts[0]].unflatten(0, (24, 28, -1))
    for row, column in [(8, 8), (10, 19), (15, 13)]:
        # The window's 5 cells, and 6 more all round for what the backbone's receptive field takes in.
        crop = batch.images[..., 8 * (row - 8) : 8 * (row + 9), 8 * (column - 8) : 8 * (column + 9)]
        features = detector.neck.projection(detector.backbone(crop, torch.tensor([crop.shape[2:]]))[0])
        hidden = (
            detector.head.hidden.weight.flatten(1) @ features[0, :, 6:11, 6:11].flatten()
            + detector.head.hidden.bias
        )
        outputs = detector.head.output.weight.flatten(1) @ hidden.relu() + detector.head.output.bias
        assert_close(outputs.view(-1, 8)[:, 4:], dense[row, column])
