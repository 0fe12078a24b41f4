import shutil

import pytest

from detlab.sweeps.compare import noise
from detlab.sweeps.compare.noise import Gap, welch_p
from detlab.sweeps.compare.rows import Figure
from tests.sweeps.compare.fabricated import compared, write_scored_run


def write_rows(folder, errors, seeds=1):
    for number, error in enumerate(errors):
        for seed in range(seeds):
            settings = {"model": f"m{number}"}
            write_scored_run(
                folder / f"{number}-{seed}", error, 10 + 10 * number, seed=seed, settings=settings
            )


@pytest.mark.parametrize(
    ("n", "t", "p"), [(2, 4.303, 0.05), (3, 2.776, 0.05), (3, 4.604, 0.01), (16, 1.697, 0.1)]
)
def test_welchs_test_agrees_with_the_table_of_students_t(n, t, p):
    assert welch_p(Figure(t * (2 / n) ** 0.5, 1, n), Figure(0, 1, n)) == pytest.approx(p, rel=2e-3)


def test_welchs_test_where_a_side_has_no_spread():
    assert welch_p(Figure(12.706 / 2**0.5, 1, 2), Figure(0, 0, 5)) == pytest.approx(0.05, rel=2e-3)
    assert welch_p(Figure(0, 0, 2), Figure(0, 0, 2)) == 1
    assert welch_p(Figure(1, None, 1), Figure(0, 1, 3)) is None


@pytest.mark.parametrize(
    ("interval", "p", "verdict"),
    [
        ((-0.2, 0.1), 0.001, "within noise"),
        ((-0.2, -0.05), 0.2, "within seed noise"),
        ((-0.2, -0.05), 0.01, "beyond noise"),
        ((-0.2, -0.05), None, "beyond image noise, seeds untested"),
        (None, 0.01, "beyond seed noise, images untested"),
        (None, None, "untested"),
    ],
)
def test_a_verdict_claims_only_what_was_tested(interval, p, verdict):
    assert Gap(-0.1, interval, p).verdict == verdict


def test_an_equal_detector_is_within_noise_and_a_worse_one_is_not(tmp_path):
    write_rows(tmp_path, [0.05, 0.0501, 0.1], seeds=3)
    comparison = compared(tmp_path)
    best, equal, worse = comparison.entries
    assert (best.gap, equal.gap.verdict, worse.gap.verdict) == (None, "within noise", "beyond noise")
    assert worse.gap.interval[0] < worse.gap.size < worse.gap.interval[1] < -0.15


def test_the_fastest_row_within_noise_is_a_pick(tmp_path):
    for name, error, fps in ("best", 0.05, 10), ("close", 0.0505, 20), ("fast", 0.1, 30):
        write_scored_run(tmp_path / name, error, fps, settings={"model": name})
    picks = compared(tmp_path).picks
    assert [entry.label for entry in picks.values()] == ["best", "close", "fast"]
    assert picks["Fastest"].gap.verdict == "beyond image noise, seeds untested"


def test_resampling_is_bounded_and_survives_a_damaged_file(tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "MOST_WORK", 1)
    write_rows(tmp_path, [0.03, 0.05, 0.07, 0.09, 0.11, 0.13])
    (tmp_path / "1-0" / "matches.npz").write_bytes(b"half")
    tested = [bool(entry.gap.interval) for entry in compared(tmp_path).entries[1:]]
    assert tested == [False, True, True, True, False]


def test_matches_of_another_checkpoint_give_no_verdict(tmp_path):
    write_rows(tmp_path, [0.03, 0.1])
    shutil.copy(tmp_path / "0-0" / "matches.npz", tmp_path / "1-0")
    assert compared(tmp_path).entries[1].gap.verdict == "untested"
