"""The protocols, on worked examples and against plain loops written from their definitions."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.errors import DetlabError
from detlab.evaluation import matching
from detlab.evaluation.scores import metric_names, score
from tests.evaluation.cases import found, oracle, random_case, table

BOX, ELSEWHERE = (10, 10, 60, 60), (100, 100, 150, 150)
NAMES, ANCESTORS = ("animal", "dog", "puppy", "car"), ((), (0,), (1, 0), ())


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def overlap(box, other, group=False):
    inside = max(min(box[2], other[2]) - max(box[0], other[0]), 0) * max(
        min(box[3], other[3]) - max(box[1], other[1]), 0
    )
    return inside / (area(box) if group else area(box) + area(other) - inside)


def nearest(box, objects, iou, group=False):
    best = max(objects, key=lambda one: overlap(box, one["box"], group), default=None)
    return best if best and overlap(box, best["box"], group) >= iou else None


def voc_rule(box, objects, iou):
    """True for a hit, False for a false positive, None for neither."""
    best = nearest(box, objects, iou)
    if best and best["difficult"]:
        return None
    return bool(best) and best.pop("free", False)


def imagenet_rule(box, objects, iou):
    def close_enough(other):
        return overlap(box, other) >= min(iou, area(other) / area(np.add(other, (-5, -5, 5, 5))))

    return voc_rule(box, [one for one in objects if "free" in one and close_enough(one["box"])], 0)


def open_images_rule(box, objects, iou):
    if voc_rule(box, [one for one in objects if not one["group"]], iou):
        return True
    groups = [one for one in objects if one["group"]]
    outlined_first = sorted(groups, key=lambda one: -fit if (fit := overlap(box, one["box"])) >= 0.99 else 0)
    group = nearest(box, outlined_first, iou, group=True)
    return group.pop("free", None) if group else False


def plain_loops(truth, predictions, rule, iou):
    """All-point and 11-point mAP."""
    ancestors = truth.ancestors or [()] * len(truth.classes)
    detections = zip(
        -predictions.scores, predictions.images, predictions.labels, predictions.boxes, strict=True
    )
    detections = sorted(detections, key=lambda row: (row[0], truth.image_ids[row[1]]))
    figures = []
    for label in range(len(truth.classes)):
        objects = [[] for _ in range(len(truth))]
        for row, image in enumerate(truth.image_of_each_object()):
            one = {
                "box": truth.boxes[row].tolist(),
                "difficult": truth.difficult[row],
                "group": truth.crowd[row],
                "free": True,
            }
            if label in (truth.labels[row], *ancestors[truth.labels[row]]):
                objects[image].append(one)
        checked = (
            set(range(len(truth)))
            if truth.verified is None
            else {i for i, some in enumerate(objects) if some}
        )
        for image, other, present in [] if truth.verified is None else truth.verified:
            if other == label or (label in ancestors[other] if present else other in ancestors[label]):
                checked.add(image)
        verdicts = [rule(box, objects[i], iou) for _, i, k, box in detections if k == label and i in checked]
        verdicts = [verdict for verdict in verdicts if verdict is not None]
        if total := sum(not one["difficult"] for some in objects for one in some):
            curve = [
                (Fraction(sum(verdicts[:n]), total), sum(verdicts[:n]) / n)
                for n in range(1, len(verdicts) + 1)
            ]
            grids = [Fraction(n + 1, total) for n in range(total)], [Fraction(n, 10) for n in range(11)]
            figures.append(
                [np.mean([max((p for r, p in curve if r >= at), default=0) for at in grid]) for grid in grids]
            )
    return np.mean(figures, axis=0)


def open_images_case(seed):
    """No two boxes are the same, so each object has its own copy under every ancestor."""
    truth, predictions = random_case(seed, crowds=0.25)
    rng = np.random.default_rng(seed)
    verified = np.column_stack([rng.integers(0, limit, 12) for limit in (len(truth), 3, 2)]).astype(np.int32)
    boxes = truth.boxes + rng.random(truth.boxes.shape)
    return replace(
        truth, boxes=boxes, protocol="open_images", ancestors=ANCESTORS[:3], verified=verified
    ), predictions


@pytest.mark.parametrize("iou", [0.3, 0.5, 0.75])
@pytest.mark.parametrize("seed", range(6))
def test_random_cases_agree_with_plain_loops(seed, iou, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 50)
    truth, predictions = random_case(seed, crowds=0, difficult=0.15)
    voc = score(truth, predictions, protocol="voc", iou=iou).metrics
    assert [voc["voc12/mAP"], voc["voc07/mAP"]] == pytest.approx(
        plain_loops(truth, predictions, voc_rule, iou), abs=1e-9
    )

    truth = replace(truth, difficult=np.zeros_like(truth.difficult), protocol="imagenet")
    expected = plain_loops(truth, predictions, imagenet_rule, iou)[0]
    assert score(truth, predictions, iou=iou).metrics["imagenet/mAP"] == pytest.approx(expected, abs=1e-9)

    truth, predictions = open_images_case(seed)
    expected = plain_loops(truth, predictions, open_images_rule, iou)[0]
    assert score(truth, predictions, iou=iou).metrics["open_images/mAP"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("protocol", ["coco", "voc", "imagenet", "open_images"])
def test_the_oracle_scores_exactly_one(protocol):
    truth, _ = random_case(0, crowds=0, difficult=0.1)
    truth = replace(
        truth, boxes=truth.boxes + np.random.default_rng(0).random(truth.boxes.shape), protocol=protocol
    )
    metrics = score(truth, oracle(truth)).metrics
    assert metric_names(truth, 100) == list(metrics)
    headlines = [value for name, value in metrics.items() if name.endswith("mAP")]
    assert headlines == [1.0] * {"coco": 1, "voc": 3}.get(protocol, 2)


def test_the_three_kinds_of_average_differ_and_a_difficult_object_is_no_miss():
    objects, predictions = [(0, 0, *BOX), (0, 0, *ELSEWHERE)], found([(0, 0, *BOX, 0.9)])
    for difficult, expected in ([], [6 / 11, 0.5, 51 / 101]), ([1], [1, 1, 1]):
        metrics = score(table(objects, difficult=difficult, protocol="voc"), predictions).metrics
        assert [metrics["voc07/mAP"], metrics["voc12/mAP"], metrics["AP50"]] == pytest.approx(expected)


def test_voc_gives_no_second_choice_and_imagenet_does():
    truth = table([(0, 0, 0, 0, 100, 100), (0, 0, 10, 0, 110, 100)])
    twice = found([(0, 0, 0, 0, 100, 100, 0.9), (0, 0, 1, 0, 101, 100, 0.8)])
    assert score(truth, twice, protocol="voc").metrics["voc12/mAP"] == 0.5
    assert score(truth, twice, protocol="imagenet").metrics["imagenet/mAP"] == 1


def test_imagenet_forgives_five_pixels_around_a_small_object():
    truth = table([(0, 0, 20, 20, 30, 30)], protocol="imagenet")
    for box, expected in ((15, 15, 35, 35), 1), ((15, 15, 36, 35), 0):
        assert score(truth, found([(0, 0, *box, 0.9)])).metrics["imagenet/mAP"] == expected


def test_imagenet_drops_blacklisted_pairs_of_image_and_class():
    truth = table([(0, 0, *BOX), (1, 0, *BOX)], protocol="imagenet")
    predictions = found([(1, 0, *ELSEWHERE, 0.9), (0, 0, *BOX, 0.5)])
    for pair, expected in ((1, 0), 1), ((1, 1), 0.25):
        assert (
            score(replace(truth, blacklist=np.int32([pair])), predictions).metrics["imagenet/mAP"] == expected
        )


def test_the_worked_voc_example(real_data):
    def rows(folder):
        for image, path in enumerate(sorted((real_data / "voc_eval" / folder).glob("*.txt"))):
            for line in filter(None, path.read_text().splitlines()):
                *confidence, x, y, w, h = map(float, line.split()[1:])
                yield image, 0, x - 1, y - 1, x + w, y + h, *confidence  # its pixels count at both ends

    metrics = score(
        table(list(rows("groundtruths"))), found(list(rows("detections"))), protocol="voc", iou=0.3
    ).metrics
    assert (metrics["voc12/mAP"], metrics["voc07/mAP"]) == pytest.approx((0.2457, 0.2684), abs=5e-5)


def open_images_map(objects, detections, verified, crowd=()):
    verified = None if verified is None else np.array(verified, np.int32).reshape(-1, 3)
    truth = table(objects, images=2, names=NAMES, crowd=crowd, ancestors=ANCESTORS, verified=verified)
    return score(truth, found(detections), protocol="open_images").metrics["open_images/mAP"]


@pytest.mark.parametrize(
    ("verified", "expected"), [([], 1), ([(1, 0, 0)], 1), ([(1, 3, 0)], 0.5), ([(1, 3, 1)], 0.5), (None, 0.5)]
)
def test_open_images_counts_a_false_positive_only_where_its_class_was_verified(verified, expected):
    assert open_images_map([(0, 3, *BOX)], [(0, 3, *BOX, 0.5), (1, 3, *BOX, 0.9)], verified) == expected


def test_open_images_counts_a_group_once():
    inside = [(0, 3, 10 + 15 * n, 10, 20 + 15 * n, 20, 0.9) for n in range(3)]
    objects = [(0, 3, *BOX), (0, 3, *ELSEWHERE)]
    assert open_images_map(objects, inside, [], crowd=[0]) == 0.5
    assert open_images_map(objects, [*inside, (0, 3, *ELSEWHERE, 0.1)], [], crowd=[0]) == 1


def test_open_images_lets_a_group_inside_another_be_found():
    nested = [(0, 3, 0, 0, 200, 200), (0, 3, *BOX)]
    assert open_images_map(nested, [(*row, 0.9) for row in nested], [], crowd=[0, 1]) == 1.0


def test_open_images_copies_labels_up_and_absences_down_but_never_predictions():
    puppy, whole_family = [(0, 2, *BOX)], [(0, label, *BOX, 0.5) for label in range(3)]
    assert open_images_map(puppy, whole_family[2:], []) == pytest.approx(1 / 3)
    assert open_images_map(puppy, whole_family, []) == 1.0
    assert open_images_map([row[:6] for row in whole_family], whole_family, []) == 1.0  # already expanded
    stray = [*whole_family, (1, 1, *BOX, 0.9)]
    for label, present, expected in (0, 0, 5 / 6), (2, 0, 1), (2, 1, 5 / 6), (0, 1, 1):
        assert open_images_map(puppy, stray, [(1, label, present)]) == pytest.approx(expected)


@pytest.mark.parametrize("protocol", ["voc", "imagenet", "open_images"])
def test_nothing_detected_is_zero_and_nothing_labelled_is_undefined(protocol):
    assert set(score(table([(0, 0, *BOX)]), found([]), protocol=protocol).metrics.values()) == {0}
    empty = table([], names=NAMES, ancestors=ANCESTORS)
    assert score(empty, found([(0, 0, *BOX, 1)]), protocol=protocol).metrics == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "voc07"}, "did you mean 'voc'"),
        ({"protocol": "voc", "iou": 50}, "fraction"),
        ({"iou": 0.3}, "does nothing"),
        ({"protocol": "voc", "proposals": True}, "rules of their own"),
    ],
)
def test_a_choice_that_means_nothing_is_refused(options, message):
    with pytest.raises(DetlabError, match=message):
        score(*random_case(0), **options)


@pytest.mark.parametrize(
    ("format", "folder", "figure"),
    [
        ("voc", "voc100/voc", "voc07/mAP"),
        ("imagenet_det", "voc100/imagenet", "imagenet/mAP"),
        ("open_images", "open_images", "open_images/mAP"),
    ],
)
def test_the_oracle_scores_exactly_one_on_real_labels(real_data, format, folder, figure):
    truth = load_val(Source(format=format, root=real_data / folder, val="all"))
    ancestors = truth.ancestors or [()] * len(truth.classes)
    objects = zip(truth.image_of_each_object(), truth.labels, truth.boxes, strict=True)
    rows = [(image, named, *box, 1) for image, label, box in objects for named in (label, *ancestors[label])]
    assert score(truth, found(rows)).metrics[figure] == 1.0
