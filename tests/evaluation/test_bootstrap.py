from dataclasses import replace

import numpy as np
import pytest

from detlab.errors import DetlabError
from detlab.evaluation import bootstrap
from detlab.evaluation.bootstrap import METRICS, Gap, load_matches, paired_bootstrap, save_matches
from detlab.evaluation.scores import score
from tests.evaluation.cases import found, oracle, random_case, table


@pytest.fixture
def stored(tmp_path):
    def stored(truth, predictions, max_dets=100):
        save_matches(tmp_path / "matches.npz", truth, predictions, max_dets)
        return load_matches(tmp_path / "matches.npz")

    return stored


@pytest.mark.parametrize(("seed", "max_dets"), [(0, 100), (1, 100), (2, 100), (3, 4)])
def test_stored_matches_give_the_figures_of_pycocotools(stored, seed, max_dets):
    truth, predictions = random_case(seed, difficult=0.1)
    expected = score(truth, predictions, max_dets=max_dets, backend="pycocotools").metrics
    run, nothing = stored(truth, predictions, max_dets), stored(truth, found([]))
    for metric in METRICS:
        assert paired_bootstrap([run], [nothing], metric).gap == pytest.approx(expected[metric], abs=1e-9)


def test_the_interval_is_that_of_really_scoring_each_draw(stored, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 30)
    truth, predictions = random_case(0)
    predictions = replace(predictions, scores=np.random.default_rng(0).random(len(predictions)))
    objects = np.column_stack([truth.image_of_each_object(), truth.labels, truth.boxes, truth.crowd])
    detections = np.column_stack(
        [predictions.images, predictions.labels, predictions.boxes, predictions.scores]
    )
    rng, values = np.random.default_rng(5), []
    for _ in range(30):
        draw = rng.integers(len(truth), size=len(truth))
        drawn, guesses = (
            np.array([[new, *row[1:]] for new, old in enumerate(draw) for row in rows if row[0] == old])
            for rows in (objects, detections)
        )
        resampled = table(drawn[:, :6], images=len(truth), crowd=np.flatnonzero(drawn[:, 6]))
        values.append(score(resampled, found(guesses)).metrics["mAP"])
    gap = paired_bootstrap([stored(truth, predictions)], [stored(truth, found([]))], seed=5)
    assert (gap.low, gap.high) == pytest.approx(np.percentile(values, [2.5, 97.5]), abs=1e-9)


def test_pairing_cancels_the_luck_of_the_images_but_not_that_of_the_seeds(stored):
    truth, predictions = random_case(0)
    sloppy, perfect = stored(truth, predictions), stored(truth, oracle(truth))
    assert paired_bootstrap([sloppy], [stored(truth, predictions)]) == Gap(0, 0, 0)
    clear = paired_bootstrap([perfect], [sloppy])
    assert 0.3 < clear.low < clear.gap < clear.high
    mixed = paired_bootstrap([perfect, sloppy], [sloppy])
    assert (mixed.low, mixed.gap) == pytest.approx((0, clear.gap / 2))


def test_what_cannot_be_compared_is_refused(stored, tmp_path):
    small = table([(0, 0, 0, 0, 9, 9)])
    run = stored(small, oracle(small))
    with pytest.raises(DetlabError, match="different images or labels"):
        paired_bootstrap([run], [stored(*random_case(0))])
    with pytest.raises(DetlabError, match="no objects that AP_large counts"):
        paired_bootstrap([run], [run], "AP_large")
    with pytest.raises(DetlabError, match="no interval for 'fps'"):
        paired_bootstrap([run], [run], "fps")
    np.savez(tmp_path / "objects.npz", hits=np.array([{}]))
    (tmp_path / "half.npz").write_bytes((tmp_path / "matches.npz").read_bytes()[:500])
    for name in "objects.npz", "half.npz", "absent.npz":
        with pytest.raises(DetlabError, match=f"{name} is missing or damaged"):
            load_matches(tmp_path / name)
