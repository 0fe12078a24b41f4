"""What `detlab check` writes: the figures of results.json, a contact sheet and a page."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detlab.data.check.boxes import SMALL_SIDE, input_sides
from detlab.data.check.inspection import Inspection, class_counts
from detlab.data.drawing import captioned, contact_sheet, draw_boxes, read_scaled
from detlab.data.locating import name_of
from detlab.data.problems import Problem
from detlab.data.rows import image_names, take_images
from detlab.data.table import Annotations
from detlab.files import atomic_write
from detlab.reports.charts import Chart, Series, line_chart
from detlab.reports.pages import image_uri, write_page
from detlab.reports.samples import sample_rows

SHEET_IMAGES, SHEET_COLUMNS, SIDE = 24, 4, 384
EXAMPLES = 3  # pictures for each kind of faulty box
LISTED = 200  # problems of each kind on the page; results.json has them all
PERCENTILES = (5, 25, 50, 75, 95)

# The gravest first. A kind that is not here, which some reader found, follows the damaged files.
TITLES = {
    "unreadable_labels": "Label files that can't be read",
    "missing_image": "Missing images",
    "unreadable_image": "Images that can't be decoded",
    "size_mismatch": "Images of another size than their labels say",
    "image_in_two_splits": "Images in two splits",
    "broken_box": "Broken boxes",
    "vanishing_box": "Boxes under one input pixel",
    "clipped_box": "Boxes that leave their image",
    "repeated_box": "Repeated boxes",
    "absent_class": "Classes absent from a split",
    "too_many_objects": "Images with more objects than max_dets",
    "duplicate_image": "Copies within a split",
    "small_object": f"Boxes under {SMALL_SIDE} input pixels",
    "unused_class": "Classes without objects",
}
_OTHER_KINDS = list(TITLES).index("size_mismatch") + 0.5


@dataclass(frozen=True)
class _Example:
    uri: str
    name: str


def by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    """The gravest kinds first."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.kind].append(problem)
    rank = {kind: float(place) for place, kind in enumerate(TITLES)}
    return dict(sorted(groups.items(), key=lambda item: rank.get(item[0], _OTHER_KINDS)))


def figures(inspection: Inspection) -> dict[str, Any]:
    splits, names = inspection.splits, inspection.whole.classes.names
    counts = {split: class_counts(table).tolist() for split, table in splits.items()}
    return {
        "format": inspection.format,
        "classes": list(names),
        "splits": {
            split: {"images": len(table), "boxes": len(table.labels)} for split, table in splits.items()
        },
        "empty_images": {
            split: int((np.diff(table.offsets) == 0).sum())
            for split, table in splits.items()
            if table.labelled
        },
        "per_class": {
            name: {split: own[label] for split, own in counts.items()} for label, name in enumerate(names)
        },
        "box_sizes": _box_sizes(inspection),
        "problems": [
            {"kind": problem.kind, "file": _as_text(problem.file), "message": _as_text(problem.message)}
            for problems in by_kind(inspection.problems).values()
            for problem in problems
        ],
    }


def write_sheet(path: Path, inspection: Inspection) -> Image.Image | None:
    """Images with their labels, among them one of each of the rarest classes. None if no image can be read."""
    table = inspection.whole
    table = take_images(table, np.array([name in inspection.readable for name in image_names(table)], bool))
    if not len(table):
        return None
    _, firsts, counts = np.unique(table.labels, return_index=True, return_counts=True)
    rare = table.image_of_each_object()[firsts[np.argsort(counts, kind="stable")]].tolist()
    rows = dict.fromkeys(rare[: SHEET_IMAGES // 2])
    spread = [row for row in sample_rows(table, SHEET_IMAGES) if row not in rows]
    pictures = [
        captioned(_drawn(table, row, table.objects_of(row)), name_of(table.images.name(row)))
        for row in [*rows, *spread[::2], *spread[1::2]][:SHEET_IMAGES]
    ]
    sheet = contact_sheet(pictures, min(SHEET_COLUMNS, len(pictures)))
    with atomic_write(path) as file:
        sheet.save(file, "JPEG", quality=90)
    return sheet


def write_report(
    path: Path, inspection: Inspection, results: dict[str, Any], sheet: Image.Image | None, title: str
) -> None:
    write_page(
        path,
        "check.html",
        title=title,
        inspection=inspection,
        results=results,
        problems=by_kind(inspection.problems),
        titles=TITLES,
        listed=LISTED,
        examples=_examples(inspection),
        classes=_class_rows(inspection),
        sizes=_size_chart(inspection),
        sheet=sheet and image_uri(sheet),
    )


def _as_text(words: str) -> str:
    """A file's name need not be valid Unicode, and JSON must be."""
    return words.encode(errors="backslashreplace").decode()


def _sizes(sides: NDArray[np.float64]) -> NDArray[np.float64]:
    """The side of a square of each box's area; NaN for a broken box."""
    return np.sqrt(np.multiply(*np.where(sides > 0, sides, np.nan).T))


def _percentiles(sizes: NDArray[np.float64], points: Iterable[float]) -> list[float]:
    sizes = sizes[np.isfinite(sizes)]
    return np.percentile(sizes, list(points)).round(1).tolist() if len(sizes) else []


def _box_sizes(inspection: Inspection) -> dict[str, dict[str, float]]:
    table = inspection.whole
    sides = {
        "labelled": table.boxes[:, 2:] - table.boxes[:, :2],
        "input": input_sides(table, inspection.resize),
    }
    return {
        where: {
            f"p{p}": size
            for p, size in zip(PERCENTILES, _percentiles(_sizes(own), PERCENTILES), strict=False)
        }
        for where, own in sides.items()
    }


def _size_chart(inspection: Inspection) -> Chart:
    shares = np.linspace(0, 100, 201)
    series = [
        Series(split, sizes, shares)
        for split, table in inspection.splits.items()
        if (sizes := _percentiles(_sizes(input_sides(table, inspection.resize)), shares))
    ]
    return line_chart(series, "Size in input pixels", "% of boxes up to that size", size=(520, 280))


def _class_rows(inspection: Inspection) -> list[tuple[str, int, list[float]]]:
    """Each class that has boxes, the commonest first: its name, their number, and their median size if any."""
    table = inspection.whole
    counts = class_counts(table)
    sizes = _sizes(input_sides(table, inspection.resize))[np.argsort(table.labels, kind="stable")]
    per_class = np.split(sizes, np.cumsum(counts))
    return [
        (table.classes.names[label], int(counts[label]), _percentiles(per_class[label], [50]))
        for label in np.argsort(-counts, kind="stable")
        if counts[label]
    ]


def _examples(inspection: Inspection) -> dict[str, list[_Example]]:
    """For each kind of faulty box, a few images with only those boxes drawn."""
    found: dict[str, dict[str, _Example]] = defaultdict(dict)
    for fault in inspection.faults:
        own = found[fault.kind]
        for row, objects in fault.by_image():
            if len(own) == EXAMPLES:
                break
            if (name := fault.table.images.name(row)) in inspection.readable and name not in own:
                own[name] = _Example(image_uri(_drawn(fault.table, row, objects)), name_of(name))
    return {kind: list(own.values()) for kind, own in found.items()}


def _drawn(table: Annotations, row: int, objects: slice | NDArray[np.int64]) -> Image.Image:
    pixels, scale = read_scaled(table, row, SIDE)
    return draw_boxes(pixels, table.boxes[objects] * scale, table.labels[objects], table.classes.names)
