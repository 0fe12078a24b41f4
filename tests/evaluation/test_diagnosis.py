from dataclasses import astuple, replace

import numpy as np
import pytest

from detlab.evaluation.curves import best_f1
from detlab.evaluation.diagnosis import ERRORS, diagnose
from detlab.evaluation.scores import score
from tests.evaluation.cases import found, oracle, random_case, table

FIRST, SECOND, NOWHERE = (0, 0, 50, 50), (100, 0, 150, 50), (200, 100, 250, 150)
ASKEW = (125, 0, 175, 50)  # IoU 1/3 with SECOND
TWO_CATS = table([(0, 0, *FIRST), (0, 0, *SECOND)])
HIT, LATE_HIT = (0, 0, *FIRST, 0.9), (0, 0, *SECOND, 0.1)


@pytest.mark.parametrize(
    ("kind", "detections"),
    [
        ("class", [HIT, (0, 1, *SECOND, 0.5)]),
        ("location", [HIT, (0, 0, *ASKEW, 0.5)]),
        ("duplicate", [HIT, (0, 0, *FIRST, 0.5), LATE_HIT]),
        ("background", [HIT, (0, 0, *NOWHERE, 0.5), LATE_HIT]),
        ("miss", [HIT]),
    ],
)
def test_a_single_error_costs_all_that_is_lost(kind, detections):
    lost = 1 - score(TWO_CATS, found(detections)).metrics["AP50"]
    diagnosis = diagnose(TWO_CATS, found(detections), 100)
    assert lost > 0.1
    assert diagnosis.costs == pytest.approx(dict.fromkeys(ERRORS, 0) | {kind: lost})
    assert diagnosis.counts == dict.fromkeys(ERRORS, 0) | {kind: 1}


def test_a_poor_box_of_the_wrong_class_is_dropped_and_excuses_no_miss():
    truth = table([(0, 0, *FIRST), (0, 1, *SECOND)])
    diagnosis = diagnose(truth, found([(0, 0, *ASKEW, 1), HIT]), 100)
    assert diagnosis.costs == pytest.approx(dict.fromkeys(ERRORS, 0) | {"both": 0.25, "miss": 0.25})


def test_with_no_detections_everything_is_lost_to_misses():
    assert diagnose(TWO_CATS, found([]), 100).costs == dict.fromkeys(ERRORS, 0) | {"miss": 1}


def test_the_oracle_has_nothing_to_report():
    truth, _ = random_case(0)
    diagnosis = diagnose(truth, replace(oracle(truth), scores=np.ones(len(truth.labels))), 100)
    assert set(diagnosis.costs.values()) == set(diagnosis.mistakes) == {0}
    assert not len(diagnosis.suspects)


def test_the_best_threshold_does_not_part_equal_scores():
    scores, hits = np.array([0.9, 0.8, 0.8, 0.8, 0.8, 0.1]), np.array([1, 1, 0, 0, 0, 0], bool)
    assert astuple(best_f1(scores, hits, 2)) == pytest.approx((0.9, 1, 0.5, 2 / 3))


@pytest.mark.parametrize("seed", range(3))
def test_no_threshold_beats_the_best_and_the_matrix_accounts_for_everything(seed):
    truth, predictions = random_case(seed)
    diagnosis = diagnose(truth, predictions, 100)
    outcomes = diagnosis.matches.outcomes(3)
    true, detected, counts = diagnosis.confusion.T
    for label, point in diagnosis.best.items():
        objects, mine = outcomes.objects[label], outcomes.labels == label
        kept = [outcomes.hits[mine & (outcomes.scores >= at)] for at in outcomes.scores]
        assert point.f1 == max(2 * hits.sum() / (len(hits) + objects) for hits in kept)
        right = counts[(true == label) & (detected == label)].sum()
        assert counts[true == label].sum() == objects
        assert (right / counts[detected == label].sum(), right / objects) == (point.precision, point.recall)


def test_confusion_worst_images_and_suspects():
    truth = table(
        [(0, 0, *FIRST), (0, 0, *SECOND), (1, 1, *FIRST), (1, 1, *SECOND), (2, 1, *FIRST), (2, 1, *SECOND)]
    )
    detections = [
        (1, 1, *NOWHERE, 0.99),  # nothing is labelled here
        (0, 1, *SECOND, 0.98),  # a cat taken for a dog
        (1, 1, 0, 0, 10, 10, 0.97),  # part of a labelled dog
        HIT,
        *((image, 1, *box, 0.8) for image in (1, 2) for box in (FIRST, SECOND)),
        (2, 1, *NOWHERE, 0.01),
    ]
    diagnosis = diagnose(truth, found(detections), 100)
    assert diagnosis.confusion.tolist() == [[-1, 1, 2], [0, 0, 1], [0, 1, 1], [1, 1, 4]]
    assert diagnosis.mistakes.tolist() == [2, 2, 0]
    assert diagnosis.matches.detections.scores[diagnosis.suspects].tolist() == [0.99]
