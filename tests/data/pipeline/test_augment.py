import json

import numpy as np
import pytest
import torch
from PIL import Image

from detlab.data.pipeline import framing
from detlab.data.pipeline.augment import GREY, Augment, Augmenter
from detlab.data.pipeline.rendering import render
from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import collate, load_sample
from detlab.data.source import Source
from detlab.data.splits import load_val
from tests.options import option, options

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
NO_COLOUR = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
EVERYTHING = {"flip": 0.5, "mosaic": 0.7, "mixup": 0.3, "edge_jitter": 0.2, "zoom_out": 2, "iou_crop": True}
EVERYTHING |= {"zoom": (0.7, 1.5), "shift": 0.2, "square": True}


def table_of(root, *images, suffix="png"):
    """Each image is (height, width, objects), and each object (label, box, COCO's other fields).

    An object is drawn, and masked, as the triangle below its box's diagonal, in its label's colour.
    """
    content = {"images": [], "annotations": [], "categories": [{"id": k, "name": f"c{k}"} for k in range(3)]}
    for row, (height, width, objects) in enumerate(images):
        pixels, (ys, xs) = np.zeros((height, width, 3), np.uint8), np.ogrid[0.5:height, 0.5:width]
        for label, (x1, y1, x2, y2), fields in objects:
            pixels[(xs > x1) & (ys < y2) & ((ys - y1) * (x2 - x1) >= (xs - x1) * (y2 - y1))] = COLOURS[label]
            own = {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": [[x1, y1, x2, y2, x1, y2]]} | fields
            own |= {"id": len(content["annotations"]), "image_id": row, "category_id": label}
            content["annotations"].append(own)
        Image.fromarray(pixels).save(root / f"{row}.{suffix}", quality=100, subsampling=0)
        content["images"].append(
            {"id": row, "file_name": f"{row}.{suffix}", "height": height, "width": width}
        )
    (root / "labels.json").write_text(json.dumps(content))
    return load_val(Source(format="coco", root=root, val="all"))


@pytest.fixture(scope="module", params=["png", "jpg"])
def table(request, tmp_path_factory):
    """JPEGs are decoded at a fraction of their size, which the geometry must allow for. Class 2 is a crowd."""
    crowd = {"iscrowd": 1}
    return table_of(
        tmp_path_factory.mktemp("triangles"),
        (301, 403, [(0, (20, 30, 190, 200), {}), (1, (230, 100, 403, 301), {})]),
        (400, 251, [(1, (40, 10, 200, 170), {}), (2, (0, 220, 170, 390), crowd)]),
        (90, 120, [(0, (30, 20, 100, 80), {})]),
        (200, 200, []),
        suffix=request.param,
    )


def samples(table, settings, count, resize=None, masks=True):
    augmenter = Augmenter(Augment(**settings), table, len(table), masks)
    return [augmenter(n % len(table), resize or Resize(128), np.random.default_rng(n)) for n in range(count)]


def whole_mask(batch, image, slot):
    height, width = batch.images.shape[2:]
    return batch.targets.masks.at(image, slot, torch.arange(width), torch.arange(height)[:, None])


def grown(mask, reach):
    for _ in range(2):
        mask = torch.nn.functional.pad(mask.T, (reach, reach)).unfold(1, 2 * reach + 1, 1).any(2)
    return mask


@pytest.mark.parametrize("name", [*options("augment"), "everything"])
def test_boxes_frame_their_masks_and_masks_lie_on_their_objects(table, name):
    settings = EVERYTHING if name == "everything" else option("augment", name) | NO_COLOUR
    batch = collate(samples(table, settings, 24))
    targets = batch.targets
    assert targets.valid.sum() >= 12
    assert not (targets.valid & (targets.labels == 2)).any()
    for image, slot in (targets.valid | targets.ignore).nonzero().tolist():
        mask, box = whole_mask(batch, image, slot), targets.boxes[image, slot]
        assert (box[:2] >= 0).all()
        assert (box[2:] <= batch.sizes[image].flip(0)).all()
        if not mask.any():
            assert (box[2:] - box[:2]).min() < 3
            continue
        ys, xs = mask.numpy().nonzero()
        # A triangle's sharp corners lose up to two labelled pixels, which a zoom enlarges.
        slack = 2 + 0.06 * (box[2:] - box[:2]).max().item()
        assert box.tolist() == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=slack)
        inner = ~grown(~mask, 2)
        assert (batch.images[image, targets.labels[image, slot]][inner] > 60).all()


@pytest.mark.parametrize("name", options("augment"))
def test_no_object_in_view_goes_without_a_mask(table, name):
    batch = collate(samples(table, option("augment", name) | NO_COLOUR, 12))
    for image, pixels in enumerate(batch.images):
        masked = torch.stack([whole_mask(batch, image, slot) for slot in range(batch.targets.boxes.shape[1])])
        near = grown(masked.any(0), 3)
        coloured = pixels.amax(0) - pixels.amin(0) > 100
        assert (coloured & ~near).sum() <= 4  # the tip of an object that is less than a pixel in view


def test_asking_for_masks_changes_no_pixel(table):
    for masked, plain in zip(
        *(samples(table, EVERYTHING, 8, masks=masks) for masks in (True, False)), strict=True
    ):
        assert torch.equal(masked.image, plain.image)
        assert plain.masks is None


def test_without_augmentation_training_sees_what_validation_does(table):
    for row, sample in enumerate(samples(table, {}, len(table))):
        expected = load_sample(table, row, *Resize(128)(table.sizes[row]).tolist())
        assert torch.equal(sample.image, expected.image)
        np.testing.assert_allclose(sample.boxes, expected.boxes)


@pytest.mark.parametrize(
    ("by_centre", "ignored"), [(False, [False, True, True]), (True, [False, True, False])]
)
def test_a_crop_ignores_objects_that_it_mostly_removes_and_drops_those_outside(tmp_path, by_centre, ignored):
    boxes = [(12, 0, 18, 8), (2, 0, 12, 8), (0, 0, 8, 8), (7, 7, 14, 12)]
    table = table_of(tmp_path, (20, 20, [(0, box, {}) for box in boxes]))
    sample = render(table, 0, np.array([-10, 0, 10, 20]), np.array([10, 10]), by_centre, masks=False)
    assert sample.boxes.tolist() == [[2, 0, 8, 8], [0, 0, 2, 8], [0, 7, 4, 10]]
    assert sample.ignore.tolist() == ignored


def test_an_object_with_only_a_box_is_kept_without_a_mask(tmp_path):
    table = table_of(tmp_path, (32, 32, [(0, (0, 0, 9, 9), {"segmentation": []}), (1, (9, 9, 30, 30), {})]))
    batch = collate(samples(table, {"flip": 1}, 1))
    assert (batch.targets.valid.tolist(), batch.targets.masks.present.tolist()) == (
        [[True, True]],
        [[False, True]],
    )
    assert not whole_mask(batch, 0, 0).any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (64, 64)])
def test_images_without_objects_are_kept_however_thin(tmp_path, shape):
    batch = collate(samples(table_of(tmp_path, (*shape, [])), EVERYTHING | {"square": False, "hue": 0.1}, 16))
    assert len(batch.images) == 16
    assert not (batch.targets.valid | batch.targets.masks.present).any()


def test_a_thousand_objects_survive_and_their_masks_take_no_more_room_than_their_boxes(tmp_path):
    grid = [(0, (x, y, x + 6, y + 6), {}) for x in range(0, 320, 8) for y in range(0, 200, 8)]
    table = table_of(tmp_path, (200, 320, grid))
    targets = collate(samples(table, {"mixup": 1, "flip": 0.5}, 1, Resize(320))).targets
    assert (targets.valid.sum(), len(targets.masks.pixels)) == (2000, 1 + 2000 * 36)
    assert collate(samples(table, EVERYTHING, 4, Resize(320), masks=False)).targets.valid.any(1).all()


def test_a_mosaic_shows_four_images_at_their_own_scale(tmp_path):
    table = table_of(tmp_path, (40, 40, [(0, (0, 0, 40, 40), {})]))
    for sample in samples(table, {"mosaic": 1}, 8, masks=False):
        assert framing.size_of(sample.boxes).prod(1).sum() == pytest.approx(128 * 128, rel=0.02)
        assert len(sample.boxes) == 4


@pytest.mark.parametrize(
    ("settings", "least", "middle", "most"),
    [({"zoom_out": 4}, 0.25, 1, 1), ({"zoom": (0.1, 2), "zoom_spacing": "linear"}, 0.1, 1.15, 2)],
)
def test_the_range_of_scales(tmp_path, settings, least, middle, most):
    table = table_of(tmp_path, (100, 100, [(0, (45, 45, 55, 55), {})]))
    drawn = samples(table, settings, 250, Resize(100), masks=False)
    scales = [framing.size_of(sample.boxes).max() / 10 for sample in drawn if len(sample.boxes)]
    assert np.percentile(scales, [0, 55, 100]) == pytest.approx([least, middle, most], abs=0.2)
    assert (
        min(drawn, key=lambda sample: framing.size_of(sample.boxes).sum()).image == GREY
    ).float().mean() > 0.9


def test_ssds_crop_keeps_the_papers_limits():
    window, box = np.array([0.0, 0, 200, 100]), np.array([[60.0, 30, 180, 90]])
    crops = np.array([framing.iou_crop(window, box, np.random.default_rng(n)) for n in range(600)])
    shares, shared = framing.size_of(crops) / [200, 100], framing.shared_area(crops, box)
    overlaps = shared / (framing.size_of(crops).prod(1) + 120 * 60 - shared)
    assert framing.shared_area(crops, window) == pytest.approx(framing.size_of(crops).prod(1))
    assert framing.centred_in(box, crops).all()
    assert 0.3 <= shares.min() < 0.32
    assert (shares.max(1) <= 2 * shares.min(1)).all()
    assert 0.12 < (shares == 1).all(1).mean() < 0.25  # one choice in seven, and more where others fail
    assert (overlaps >= 0.7).mean() > 0.08
