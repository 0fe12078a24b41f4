"""Comparing what `detlab eval weights=FILE` finds in image files with what the source's own package finds."""

import json

import numpy as np
import torch
from PIL import Image

from detlab.ops.boxes import iou
from tests.in_process import command


def write_images(folder, sizes, names):
    """A COCO dataset of smooth noise at these heights and widths, whose classes have `names` by id."""
    rng, paths = np.random.default_rng(0), []
    (folder / "val").mkdir(parents=True)
    for index, (height, width) in enumerate(sizes):
        coarse = Image.fromarray(rng.integers(256, size=(height // 6, width // 6, 3), dtype=np.uint8))
        paths.append(folder / "val" / f"{index}.png")
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(paths[-1])
    labels = {
        "images": [
            {"id": i, "file_name": f"{i}.png", "height": h, "width": w} for i, (h, w) in enumerate(sizes)
        ],
        "annotations": [{"id": 1, "image_id": 0, "category_id": min(names), "bbox": [2, 2, 20, 20]}],
        "categories": [{"id": key, "name": name} for key, name in names.items()],
    }
    (folder / "val" / "_annotations.coco.json").write_text(json.dumps(labels))
    return paths


def found_by_eval(weights, folder, *overrides):
    """For each image, rows of x1, y1, x2, y2, score and class id."""
    out = folder / "eval"
    words = f"weights={weights}", "data=coco", f"data.root={folder / 'data'}", "trainer.accelerator=cpu"
    command("eval", *words, "report=false", f"hydra.run.dir={out}", *overrides)
    rows = {}
    for row in json.loads((out / "predictions.json").read_text()):
        x, y, width, height = row["bbox"]
        rows.setdefault(row["image_id"], []).append(
            [x, y, x + width, y + height, row["score"], row["category_id"]]
        )
    return [torch.tensor(rows[image]) for image in sorted(rows)]


def assert_found(ours, boxes, scores, ids, path, known, resized):
    """The source's best detections are among ours. We resize in 8 bits, so a `resized` image differs a little."""
    boxes = boxes.clamp(min=0).minimum(torch.tensor(Image.open(path).size * 2))
    usable = torch.isin(ids, torch.tensor(list(known))) & (boxes[:, 2:] - boxes[:, :2] > 1).all(1)
    best = scores.argsort(descending=True)
    best = best[usable[best]][:20]
    assert len(best) == 20
    assert scores[best].std() > 1e-3  # or any order would pass
    overlap, slack, share = (0.95, 0.01, 0.85) if resized else (0.995, 2e-4, 1)
    same = (iou(boxes[best, None], ours[:, :4]) > overlap) & (ids[best, None] == ours[:, 5])
    matched = (same & ((scores[best, None] - ours[:, 4]).abs() < slack)).any(1)
    assert matched.float().mean() >= share, (resized, matched)


def randomise_norms(model):
    """Left as they start they would be identities, and a converter could mix them up unnoticed."""
    for name, value in model.state_dict().items():
        if name.endswith("running_var") or (value.ndim == 1 and name.endswith("weight")):
            value.mul_(torch.empty_like(value).uniform_(0.7, 1.3))
        elif name.endswith(("running_mean", "bias")):
            value.add_(0.1 * torch.randn_like(value))


@torch.no_grad()
def settle_norms(model, run, shift=1.0):
    """One batch sets statistics under which the signal reaches the outputs.

    A deep random network is chaotic unless its activations mostly pass their input, so the norms are shifted up.
    """
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.mul_(0.5)
            layer.bias.add_(shift)
    run(model.train())
    model.eval()
