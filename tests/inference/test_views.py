"""Tiles, mirror images and scales, with a detector that finds exactly what it is shown."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from detlab.data.pipeline.resize import Resize
from detlab.errors import DetlabError
from detlab.inference.pasting import pasted
from detlab.inference.searcher import Searcher
from detlab.inference.views import SAME_OBJECT_IOU, Search, _apart
from detlab.models.detector import Detector
from detlab.ops.nms import nms
from detlab.structures import Detections


class Blobs(Detector):
    """Each bright patch of a channel is an object of that class, if it is at least 5 pixels each way."""

    def __init__(self):
        super().__init__()
        self.batches = []

    def loss(self, batch):
        raise NotImplementedError

    def predict(self, batch):
        self.batches.append(len(batch.images))
        return [self.found(image > 127) for image in batch.images]

    def found(self, bright):
        rows, masks = [], [torch.zeros(0, 1, 28, 28)]
        for label, plane in enumerate(bright):
            for ys, xs in ndimage.find_objects(ndimage.label(plane.numpy())[0]):
                if min(plane[ys, xs].shape) >= 5:
                    rows.append([xs.start, ys.start, xs.stop, ys.stop, 0.9, label])
                    masks.append(F.interpolate(plane[None, None, ys, xs].float(), (28, 28), mode="area"))
        table = torch.tensor(rows).view(-1, 6)
        return Detections(table[:, :4], table[:, 4], table[:, 5].long(), torch.cat(masks)[:, 0])


def searcher(size=128, cap=False, **search):
    return Searcher(Blobs(), Resize(size), torch.device("cpu"), None, Search(**search), cap)


def painted(height, width, objects):
    image = np.zeros((height, width, 3), np.uint8)
    for x1, y1, x2, y2, label in objects:
        image[y1:y2, x1:x2, label] = 255
    return image


def assert_finds(found, objects, tolerance):
    actual = np.column_stack([found.boxes, found.labels * 1000])
    distances = np.abs(actual[:, None] - np.array(objects) * [1, 1, 1, 1, 1000]).max(2)
    assert len(actual) == len(objects)
    assert distances.min(0).max() <= tolerance


@pytest.mark.parametrize("seed", range(4))
def test_tiles_find_each_small_object_once_wherever_their_edges_fall(seed):
    rng, objects = np.random.default_rng(seed), []
    for top in range(0, 400, 50):
        for left in range(0, 700, 50):
            (x, y), (width, height) = rng.integers(0, 18, 2).tolist(), rng.integers(8, 30, 2).tolist()
            objects.append((left + x, top + y, left + x + width, top + y + height, int(rng.integers(3))))
    image = painted(400, 700, objects)
    assert len(searcher()(image).scores) < len(objects) / 2
    assert_finds(searcher(tile=128)(image), objects, tolerance=3)


def test_an_object_larger_than_a_tile_is_found_whole_and_not_in_pieces():
    objects = [(40, 60, 420, 330, 0), (450, 20, 470, 40, 1)]
    assert_finds(searcher(tile=128)(painted(384, 512, objects)), objects, tolerance=3)


def test_what_only_the_shrunken_whole_image_suggests_is_left_out():
    search = Search(tile=128)
    views = search.views((256, 512), Resize(128))
    boxes = torch.tensor([[10, 10, 70, 70], [200, 10, 400, 70]]).double()
    whole = Detections(boxes, torch.ones(2), torch.zeros(2).long())
    found = [whole, *[whole.at(torch.arange(0))] * (len(views) - 1)]
    assert search.merged(views, found, 100, cap=False).boxes.tolist() == boxes[1:].tolist()


def test_max_dets_holds_for_each_tile_or_for_the_image():
    objects = [(x, y, x + 10, y + 10, 0) for x in range(5, 500, 25) for y in range(5, 250, 25)]
    image = painted(256, 512, objects)
    assert [len(searcher(tile=128, cap=cap)(image).scores) for cap in (False, True)] == [200, 100]


@pytest.mark.parametrize("search", [{"flip": True}, {"scales": (0.5, 1, 1.5)}, {"flip": True, "tile": 96}])
def test_boxes_and_masks_come_back_from_every_view(search):
    objects = [(10, 20, 70, 60, 0), (100, 30, 124, 94, 2)]
    image = painted(100, 128, objects)
    image[20:40, 40:70] = 0
    found = searcher(**search)(image)
    assert_finds(found, objects, tolerance=2)
    view = Search(flip=True).views((100, 128), Resize(128))[1]
    mirrored = view.in_image(Blobs().found(torch.from_numpy(image).permute(2, 0, 1).flip(2) > 127))
    upright = searcher()(image)
    both = [pasted(each.masks[0].numpy(), each.boxes[0].numpy(), 100, 128) for each in (mirrored, upright)]
    assert both[0] == both[1]


@pytest.mark.parametrize("search", [{}, {"tile": 64, "flip": True}])
def test_an_empty_image_gives_nothing(search):
    assert searcher(**search)(painted(100, 200, [])).boxes.shape == (0, 4)


def test_a_stream_keeps_its_order_shares_batches_and_reads_little_ahead():
    read, own = [], searcher()

    def images():
        for number in range(40):
            read.append(number)
            yield number, painted(128 if number % 10 else 64, 128, [(number, 0, number + 9, 9, 0)])

    for expected, ((number, _), found) in enumerate(own.each(images(), lambda item: item[1])):
        assert number == found.boxes[0, 0] == expected
        assert len(read) <= number + 1 + max(own.detector.batches)
    assert max(own.detector.batches) > 1


def test_nms_among_neighbours_is_nms():
    generator = torch.Generator().manual_seed(0)
    starts, sizes = (torch.rand(3000, 2, generator=generator) for _ in range(2))
    boxes = torch.cat([300 * starts, 300 * starts + 5 + 150 * sizes**3], 1)
    scores, labels = torch.rand(3000, generator=generator), torch.arange(3000) % 2
    expected = nms(boxes, scores, labels, SAME_OBJECT_IOU, 3000)
    assert len(expected) < 2900
    assert torch.equal(_apart(Detections(boxes.double(), scores, labels)), expected)


def test_too_many_tiles_are_refused_at_once():
    with pytest.raises(DetlabError, match="tile=32 makes more than"):
        Search(tile=32).views((20_000, 20_000), Resize(128))
