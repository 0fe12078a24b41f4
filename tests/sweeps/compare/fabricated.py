"""Run folders as training leaves them, made in milliseconds through the package's own writers."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from detlab.evaluation.bootstrap import save_matches
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.scores import score
from detlab.reports.samples import draw_samples, sample_rows
from detlab.reports.scoring import describe_split
from detlab.runs import RunFolder
from detlab.sweeps.compare.comparison import compare
from detlab.sweeps.compare.finding import find_runs
from tests.evaluation.cases import table

OPTIONS = {
    "model": {"retinanet": {"width": 256, "nms_iou": 0.5}, "ssd": {"scales": [0.2, 0.9], "nms_iou": 0.45}},
    "backbone": {"resnet18": {"network": "resnet18.a1_in1k"}, "resnet50": {"network": "resnet50.a1_in1k"}},
    "neck": {"fpn": {"extra_levels_from": "backbone"}, "bifpn": {"repeats": 3}, "none": {}},
    "loss": {"focal": {"alpha": 0.25, "gamma": 2.0}},
    "schedule": {"auto": {"lr": 3e-4}},
    "data": {"voc": {"root": "/data/cells", "size": 512, "workers": "auto"}},
    "logger": {"wandb": {"project": "detlab", "entity": None, "group": None}},
}
TIMING = {"device": "NVIDIA A100", "precision": "float16", "batch": 1, "score_threshold": 0.01}
SPLIT = {"images": 87, "fingerprint": "aaaaaaaaaaaa", "subset": False}


def write_run(
    path, mAP=0.5, fps=30.0, *, seed=0, settings=None, timing=None, train=None, val=None, **results
):
    """`settings` are overrides, as one would type them. Other keywords go into results.json."""
    settings = settings or {}
    choices = {group: settings.get(group, next(iter(options))) for group, options in OPTIONS.items()}
    config = {"command": "train", "seed": seed, "time": None, "max_dets": results.get("max_dets", 100)}
    config |= {group: {"name": name} | OPTIONS[group].get(name, {}) for group, name in choices.items()}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        if key not in choices:
            (config[section] if section else config)[name] = value
    run = RunFolder(path)
    run.write_config(config | {"choices": choices})
    run.write_results(
        {"status": "finished", "command": "train", "choices": choices, "seed": seed, "metric": "mAP"}
        | {"mAP": mAP, "AP50": min(1.5 * mAP, 1), "per_class": {"cat": mAP}, "max_dets": 100}
        | {"params": 12_000_000, "gflops": 8.5, "fps": fps, "timing": TIMING | (timing or {})}
        | {"dataset": {"train": SPLIT | (train or {}), "val": SPLIT | (val or {})}}
        | results
    )
    return run


@cache
def labels(images=40, objects=4, names=("cat", "dog", "bird")):
    rng = np.random.default_rng(0)
    count = images * objects
    corners, sides = rng.integers(0, 120, (count, 2)), rng.integers(16, 120, (count, 1))
    where, kinds = np.arange(count) // objects, np.arange(count) % len(names)
    return table(np.column_stack([where, kinds, corners, corners + sides]), names=names)


def write_scored_run(path, error, fps=30.0, *, seed=0, truth=None, guesses=2, **options):
    """With matches, curves and pictures too, of a detector whose boxes are off by about `error` of their size."""
    truth, rng = truth or labels(), np.random.default_rng([seed, int(1e6 * error)])
    rows = np.tile(np.arange(len(truth.labels)), guesses)
    first = np.arange(len(rows)) < len(truth.labels)
    sides = np.tile(truth.boxes[rows, 2:] - truth.boxes[rows, :2], 2)
    shifts = rng.normal(0, np.where(first, error, 0.3)[:, None], (len(rows), 4)).clip(-0.45, 0.45)
    found = Predictions(truth.image_of_each_object(), truth.boxes, np.ones(len(rows)), truth.labels).take(
        rows
    )
    found = replace(found, boxes=found.boxes + shifts * sides, scores=(first + rng.random(len(rows))) / 2)
    scores = score(truth, found).as_dict()
    run = write_run(path, fps=fps, seed=seed, val=describe_split(truth, None), **scores, **options)
    save_matches(run.matches, truth, found, 100)
    history = [
        {"step": 10 * epoch, "epoch": epoch, "seconds": 300 * epoch / fps} | figures
        for epoch in range(1, 11)
        for figures in ({"train/loss": 1 / epoch + error}, {"val/mAP": scores["mAP"] * (1 - 0.5**epoch)})
    ]
    run.history.write_text("".join(json.dumps(row) + "\n" for row in history))
    run.samples.mkdir()
    shown = sample_rows(truth, 2)
    for row, picture in zip(shown, draw_samples(truth, found, shown), strict=True):
        picture.save(run.samples / f"{row}.jpg")
    return run


def compared(*folders, **options):
    return compare(*find_runs(folders), **options)
