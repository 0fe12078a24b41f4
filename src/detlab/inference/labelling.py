"""Results as a dataset, to correct in a labelling tool and train on. Each writer is a context, and streams."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import hotcoco
import numpy as np
import yaml
from PIL import Image

from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.table import Classes
from detlab.evaluation.predictions import to_xywh
from detlab.files import json_list, write_text
from detlab.inference.frames import Frame
from detlab.inference.result import Result

type Writer = Callable[[Frame, Result], None]


def coco_objects(result: Result) -> list[dict[str, Any]]:
    """What COCO's labels and its results have in common."""
    objects: list[dict[str, Any]] = [{"bbox": box} for box in to_xywh(result.boxes).tolist()]
    for each, counts in zip(objects, result.run_lengths or (), strict=False):
        each["segmentation"] = {"size": result.size, "counts": counts.decode()}
    return objects


@contextmanager
def coco(folder: Path, classes: Classes) -> Iterator[Writer]:
    ids = classes.ids if all(isinstance(each, int) for each in classes.ids) else range(1, len(classes) + 1)
    image_ids, object_ids = count(1), count(1)

    def write(frame: Frame, result: Result) -> None:
        image_id, (height, width) = next(image_ids), result.size
        name = _stored_image(frame, folder / "images")
        add_image({"id": image_id, "file_name": name, "width": width, "height": height})
        for each, label in zip(coco_objects(result), result.labels, strict=True):
            mask = each.get("segmentation")
            area = int(hotcoco.mask.area(mask)) if mask else round(each["bbox"][2] * each["bbox"][3], 3)
            facts = {"id": next(object_ids), "image_id": image_id, "category_id": ids[label]}
            add_object(facts | each | {"area": area, "iscrowd": 0})

    (folder / "annotations").mkdir(parents=True)
    with (
        (folder / "annotations/instances.json").open("wb") as file,
        tempfile.TemporaryFile(dir=folder) as objects,
    ):
        with json_list(file, b'{"categories":') as add_class:
            for class_id, name in zip(ids, classes.names, strict=True):
                add_class({"id": class_id, "name": name})
        try:
            with (
                json_list(file, b',"images":') as add_image,
                json_list(objects, b',"annotations":') as add_object,
            ):
                yield write
        finally:
            objects.seek(0)
            shutil.copyfileobj(objects, file)
            file.write(b"}")


@contextmanager
def voc(folder: Path, classes: Classes) -> Iterator[Writer]:
    def write(frame: Frame, result: Result) -> None:
        height, width = result.size
        root = _element("annotation", {"filename": _stored_image(frame, folder / "JPEGImages")})
        root.append(_element("size", {"width": width, "height": height, "depth": 3}))
        for name, box in zip(result.names, result.boxes.round().astype(int).tolist(), strict=True):
            # VOC counts pixels from 1, and names the last one inside.
            left, top = min(box[0] + 1, width), min(box[1] + 1, height)
            corners = {"xmin": left, "ymin": top, "xmax": max(left, box[2]), "ymax": max(top, box[3])}
            root.append(each := _element("object", {"name": name, "difficult": 0}))
            each.append(_element("bndbox", corners))
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / "Annotations" / f"{frame.id}.xml", "utf-8")

    (folder / "Annotations").mkdir(parents=True)
    yield write


@contextmanager
def yolo(folder: Path, classes: Classes) -> Iterator[Writer]:
    def write(frame: Frame, result: Result) -> None:
        _stored_image(frame, folder / "images")
        starts, ends = np.hsplit(result.boxes / (result.size[::-1] * 2), 2)
        rows = zip(result.labels, np.hstack([(starts + ends) / 2, ends - starts]), strict=True)
        lines = (f"{label} {' '.join(f'{value:.6f}' for value in row)}\n" for label, row in rows)
        (folder / "labels" / f"{frame.id}.txt").write_text("".join(lines))

    (folder / "labels").mkdir(parents=True)
    config = {"train": "images", "names": dict(enumerate(classes.names))}
    write_text(folder / "data.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    yield write


WRITERS = {"coco": coco, "voc": voc, "yolo": yolo}


def _stored_image(frame: Frame, folder: Path) -> str:
    """A copy, and not a link, since labelling tools may write to their images."""
    folder.mkdir(exist_ok=True)
    suffix = frame.file.path.suffix
    if frame.moment or suffix.lower() not in IMAGE_SUFFIXES:
        suffix = ".jpg"
        Image.fromarray(frame.pixels).save(folder / (frame.id + suffix), quality=95)
    else:
        shutil.copyfile(frame.file.path, folder / (frame.id + suffix))
    return frame.id + suffix


def _element(tag: str, children: dict[str, Any]) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
