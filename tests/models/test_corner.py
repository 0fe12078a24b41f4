import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from detlab.models.corner.cornernet import pull_and_push
from detlab.models.corner.head import CornerModule, corner_pool
from detlab.models.corner.saccade import Windows, size_classes
from detlab.models.corner.targets import corner_radius
from detlab.models.parts import build_detector
from detlab.ops.boxes import iou
from detlab.structures import Detections
from tests.helpers import assert_close, assert_learns_everywhere, composed, make_batch
from tests.models.oracles import ideal_corner_maps
from tests.models.zoo import tiny


def build(model, *overrides):
    torch.manual_seed(0)
    return build_detector(composed(*tiny(model), *overrides), 3)


@pytest.mark.parametrize(
    ("model", "millions", "stacks"),
    [("cornernet", 201.0, 2), ("cornernet_saccade", 117.0, 3), ("cornernet_squeeze", 31.8, 2)],
)
def test_on_its_own_hourglass_it_has_the_papers_parameters_and_every_stack_learns(model, millions, stacks):
    view = ["model.view=63"] * (model == "cornernet_saccade")
    detector = build_detector(composed(f"model={model}", *view), 80)
    assert round(sum(p.numel() for p in detector.parameters() if p.requires_grad) / 1e6, 1) == millions
    assert len(detector.heads) == stacks
    losses = detector.loss(make_batch([(63, 50)], [[(4, 6, 40, 50, 0), (30, 10, 45, 30, 79)]]))
    sum(losses.values()).backward()
    assert_learns_everywhere(detector, losses)


def test_top_left_pooling_looks_right_and_down():
    x = torch.randn(2, 3, 4, 5)
    assert torch.equal(corner_pool(x, 3, True), torch.stack([x[..., i:].amax(3) for i in range(5)], 3))
    assert torch.equal(corner_pool(x, 2, False), torch.stack([x[:, :, : i + 1].amax(2) for i in range(4)], 2))
    torch.manual_seed(0)
    for top_left in (True, False):
        x = torch.randn(1, 32, 21, 21, requires_grad=True)
        CornerModule(32, 1, torch.zeros(1), top_left).eval()(x)[0][0, 220].backward()  # the middle cell
        read = x.grad[0].abs().sum(0)
        assert (bool(read[14:].any() and read[:, 14:].any()), bool(read[:7].any())) == (
            top_left,
            not top_left,
        )


@given(st.floats(2, 200), st.floats(2, 200), st.floats(0.1, 0.9))
def test_the_radius_is_the_furthest_that_both_corners_may_move(width, height, min_iou):
    box = torch.tensor([0, 0, width, height], dtype=torch.float64)
    moves = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 4) * corner_radius(box[2], box[3], min_iou)
    assert iou(box + moves, box).min().item() == pytest.approx(min_iou)


def test_the_gaussians_deviation_is_a_sixth_of_its_diameter():
    detector, batch = build("cornernet"), make_batch([(160, 160)], [[(40, 40, 120, 120, 1)]])
    heat = detector.wanted(detector(batch), batch.targets).classes.heat[0, :, 1].view(40, 40)
    assert heat[10, 10] == 1  # the radius of a square of 20 cells is 4.5
    assert heat[10, 12].item() == pytest.approx(torch.tensor(-4 / (2 * 1.5**2)).exp().item())
    assert (heat[10] > 0).sum() == 9


def test_pull_and_push_are_the_papers():
    embeddings = torch.tensor([[[0.0, 0.4, 9]], [[0.2, 0.4, -9]]])
    pull, push = pull_and_push(embeddings, torch.tensor([[True, True, False]]))
    assert (pull.item(), push.item()) == pytest.approx((0.02 / 2, 2 * 0.7 / 2))


def test_corners_pair_only_by_class_order_and_embedding():
    objects = [[(10, 10, 40, 40, 0), (50, 50, 90, 90, 0), (20, 60, 120, 120, 1)]]
    detector, batch = (
        build("cornernet", "model.score_threshold=0.3").eval(),
        make_batch([(128, 128)], objects),
    )
    maps = ideal_corner_maps(detector, batch)
    assert len(detector.paired(maps, 0).scores) == 3
    alike = detector.paired(maps._replace(embeddings=0 * maps.embeddings), 0)
    assert len(alike.scores) == 4
    assert [10, 10, 90, 90] in alike.boxes.round().tolist()


def test_a_window_shows_its_objects_where_they_are_and_ignores_those_that_it_cuts():
    detector = build("cornernet_saccade", "model.view=64")
    batch = make_batch([(128, 160)], [[(40, 44, 56, 52, 0), (60, 40, 90, 60, 1), (0, 0, 9, 9, 2)]])
    batch.images.zero_()[..., 44:52, 40:56] = 255
    windows = Windows(torch.tensor([[32.0, 36]]), torch.tensor([[32.0]]))
    seen = detector.seen(windows, torch.tensor([0]), batch)
    assert (seen.targets.valid.tolist(), seen.targets.ignore.tolist()) == ([[1, 0, 0]], [[0, 1, 0]])
    ys, xs = (seen.images[0, 0] > 128).nonzero().T
    assert seen.targets.boxes[0, 0].tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def test_attention_zooms_by_size_class_and_drops_places_that_are_alike():
    detector, extent = build("cornernet_saccade", "model.view=255"), torch.tensor([1020.0, 1020])
    assert size_classes(torch.tensor([[0, 0, 31.0, 5], [0, 0, 5, 96], [0, 0, 97, 5]])).tolist() == [0, 1, 2]
    attention = [torch.full((2, side, side), -9.0) for side in (64, 32, 16)]
    attention[0][0, 20, [20, 22, 40]] = torch.tensor([5.0, 4, 3])
    attention[1][0, 16, 16], attention[2][0, 3, 3] = 2, -1  # the last is under the threshold
    views = Windows(torch.zeros(2, 2), torch.tensor([[1020.0], [1355]]))
    nothing = Detections(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0))
    crops = detector.places([nothing] * 2, attention, views, extent)
    assert crops.sides.flatten().tolist() == [255, 255, 510]
    assert_close(crops.corners + crops.sides / 2, torch.tensor([[328.0, 328], [648, 328], [528, 528]]))


def test_a_box_on_a_crops_edge_goes_unless_the_image_ends_there():
    detector = build("cornernet_saccade", "model.view=100")
    boxes = torch.tensor([[0.0, 20, 30, 40], [60, 20, 99, 40], [30, 30, 50, 50]])
    found = Detections(boxes, torch.ones(3), torch.arange(3))
    kept = detector.in_image(found, torch.tensor([0.0, 50, 50, 100]), torch.tensor([200.0, 200]))
    assert kept.labels.tolist() == [0, 2]
    assert kept.boxes[1].tolist() == [15, 65, 25, 75]
