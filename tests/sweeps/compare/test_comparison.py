import shutil

import pytest

from detlab.errors import DetlabError
from detlab.sweeps.compare.rows import Figure
from detlab.sweeps.compare.tables import ablation_table
from tests.sweeps.compare.fabricated import compared, write_run


def write_sweep(folder, *jobs):
    """Each job is (mAP, fps, settings)."""
    for number, (mean, fps, settings) in enumerate(jobs):
        write_run(folder / str(number), mean, fps, settings=settings)
    return folder


def labels(entries):
    return [entry.label for entry in entries]


def test_seeds_fold_into_mean_spread_and_n(tmp_path):
    for seed, mean in enumerate([0.40, 0.42, 0.47]):
        incidental = {"logger.group": str(seed), "data.workers": seed}
        write_run(tmp_path / str(seed), mean, 30 + seed, seed=seed, settings=incidental)
    comparison = compared(tmp_path)
    [entry] = comparison.entries
    assert entry.row.figures["mAP"] == Figure(pytest.approx(0.43), pytest.approx(0.0360555), 3)
    assert entry.row.typical("mAP").name == "1"
    assert ablation_table(comparison)[1] == [
        ["0", "3", "0.430 ± 0.036", "0.645 ± 0.054", "31.0 ± 1.0", "12.00", "8.50"]
    ]
    assert not comparison.flags


def test_a_copy_of_a_run_is_not_another_seed(tmp_path):
    shutil.copytree(write_run(tmp_path / "a").path, tmp_path / "copy")
    comparison = compared(tmp_path)
    assert comparison.entries[0].row.figures["mAP"] == Figure(0.5, None, 1)
    assert comparison.flags["a"].message.endswith("another run: copy.")


def test_a_swapped_group_is_one_column_and_a_changed_key_another(tmp_path):
    write_sweep(
        tmp_path,
        (0.5, 30, {"neck": "fpn", "schedule.lr": 1e-3}),
        (0.4, 30, {"neck": "bifpn", "data.limit_train": 50}),
        (0.3, 30, {"neck": "bifpn", "neck.repeats": 5}),
        (0.2, 30, {"neck": "none", "model": "ssd"}),
    )
    comparison = compared(tmp_path, columns=["mAP"])
    assert ablation_table(comparison) == (
        ["model", "neck", "schedule.lr", "neck.repeats", "data.limit_train", "n", "mAP"],
        [
            ["retinanet", "fpn", "0.001", "-", "-", "1", "0.500"],
            ["retinanet", "bifpn", "0.0003", "3", "50", "1", "0.400"],
            ["retinanet", "bifpn", "0.0003", "5", "-", "1", "0.300"],
            ["ssd", "none", "0.0003", "-", "-", "1", "0.200"],
        ],
    )
    assert labels(comparison.entries)[:3] == [
        "retinanet fpn",
        "retinanet bifpn repeats=3",
        "retinanet bifpn repeats=5",
    ]


@pytest.mark.parametrize(
    ("key", "values", "shown"),
    [
        ("schedule.lr", [0.000123456789, 0.01], ["lr=0.0001235", "lr=0.01"]),
        ("schedule.lr", [0.100001, 0.100002], ["lr=0.100001", "lr=0.100002"]),
        ("data.size", [[320, 512], 512], ["size=[320,512]", "size=512"]),
        ("schedule.ema", [True, False], ["ema=true", "ema=false"]),
        (
            "data.root",
            ["/home/me/sharp/cells", "/home/me/blurred/cells"],
            ["root=sharp/cells", "root=blurred/cells"],
        ),
    ],
)
def test_values_are_short_but_distinct(tmp_path, key, values, shown):
    write_sweep(tmp_path, *((0.5, 30, {key: value}) for value in values))
    assert labels(compared(tmp_path).entries) == shown


def test_the_pareto_front_and_the_order(tmp_path):
    points = {
        "slow": (0.6, 10),
        "beaten": (0.4, 20),
        "middle": (0.5, 30),
        "tie": (0.5, 25),
        "fast": (0.2, 90),
    }
    write_sweep(tmp_path, *((*point, {"model": name}) for name, point in points.items()))
    comparison = compared(tmp_path)
    assert labels(comparison.entries) == ["slow", "middle", "tie", "beaten", "fast"]
    assert labels(e for e in comparison.entries if e.on_front) == ["slow", "middle", "fast"]
    assert labels(comparison.by_interest) == ["slow", "middle", "fast", "tie", "beaten"]
    assert {why: entry.label for why, entry in comparison.picks.items()} == {
        "Most accurate": "slow",
        "Fastest": "fast",
    }


def test_metric_chooses_the_figure(tmp_path):
    write_run(tmp_path / "a", 0.5, AP50=0.6, params=9, settings={"model": "a"}, metric="AP50")
    write_run(tmp_path / "b", 0.4, AP50=0.7, params=20, AP_small=0.1, settings={"model": "b"}, metric="AP50")
    for metric, first in {None: "b", "mAP": "a", "AP_small": "b", "AP/cat": "a", "params": "a"}.items():
        assert compared(tmp_path, metric=metric).entries[0].label == first
    assert compared(tmp_path, metric="params").picks["Most accurate"].label == "b"
    with pytest.raises(DetlabError, match="did you mean 'mAP'"):
        compared(tmp_path, metric="map")
    with pytest.raises(DetlabError, match="did you mean 'AP_small'"):
        compared(tmp_path, columns=["APsmall"])


@pytest.mark.parametrize(
    ("change", "kind", "text"),
    [
        ({"val": {"fingerprint": "b"}}, "validation data", "87 images with labels b in odd"),
        ({"val": {"subset": True}}, "subset", "scored on a subset of the split: odd"),
        ({"train": {"images": 9}}, "training data", "9 images"),
        ({"max_dets": 300}, "max_dets", "300 in odd, against 100"),
        ({"timing": {"score_threshold": 0.2}}, "score threshold", "0.2 in odd, against 0.01"),
        ({"timing": {"device": "CPU"}}, "timing device", "CPU in odd, against NVIDIA A100"),
        ({"timing": {"precision": "float32"}}, "timing precision", "float32 in odd"),
    ],
)
def test_a_run_under_other_conditions_is_flagged(tmp_path, change, kind, text):
    write_sweep(tmp_path, (0.5, 30, {"model": "a"}), (0.4, 40, {"model": "b"}))
    write_run(tmp_path / "odd", settings={"model": "odd"}, **change)
    comparison = compared(tmp_path)
    [flag] = comparison.flags.values()
    assert flag.kind == kind
    assert text in flag.message
    assert labels(entry for entry in comparison.entries if entry.flags) == ["odd"]


def test_easier_data_or_a_faster_device_wins_nothing(tmp_path):
    write_sweep(tmp_path, (0.5, 30, {"model": "a"}), (0.4, 40, {"model": "b"}))
    write_run(tmp_path / "easy", 0.9, 99, settings={"model": "easy"}, val={"fingerprint": "b"})
    write_run(tmp_path / "gpu", 0.45, 999, settings={"model": "gpu"}, timing={"device": "H100"})
    comparison = compared(tmp_path)
    assert labels(comparison.entries) == ["a", "gpu", "b", "easy"]
    assert labels(e for e in comparison.entries if e.on_front) == ["a", "b"]
    assert comparison.entries[-1].gap is None


def test_seeds_on_edited_labels_stay_apart_and_another_devices_fps_stays_out_of_the_mean(tmp_path):
    for seed, (fps, device) in enumerate([(30, "A100"), (99, "H100"), (32, "A100")]):
        write_run(tmp_path / str(seed), fps=fps, seed=seed, timing={"device": device})
    write_run(tmp_path / "edited", seed=3, val={"fingerprint": "b"}, timing={"device": "A100"})
    first, second = (entry.row.figures for entry in compared(tmp_path).entries)
    assert (first["mAP"].n, first["fps"].n, first["fps"].mean, second["mAP"].n) == (3, 2, 31, 1)
