"""Tables in a form that is easy to compare with what was written."""

from pathlib import Path

from detlab.data.dataset import open_dataset
from detlab.data.source import Source


def objects_in(table):
    """{image stem: sorted (class name, box)}"""
    found = {}
    for image in range(len(table)):
        rows = table.objects_of(image)
        names = [table.classes.names[label] for label in table.labels[rows]]
        boxes = map(tuple, table.boxes[rows].round(3).tolist())
        found[Path(table.images.name(image)).stem.removesuffix("_leftImg8bit")] = sorted(
            zip(names, boxes, strict=True)
        )
    assert len(found) == len(table)
    return found


def objects_written(samples):
    return {sample.stem: sorted(sample.objects) for sample in samples}


def read_split(root, split="all", **settings):
    """One split as a check sees it: with its problems, and whether or not it could be trained on."""
    return open_dataset(Source(root=root, **settings)).read((split,))


def kinds(problems):
    return [problem.kind for problem in problems]


def rewrite(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8", newline="")
