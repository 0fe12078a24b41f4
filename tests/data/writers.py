"""Random datasets, and a writer for each format: `WRITERS[format](root, splits)`.

`splits` maps "train" and "val" to lists of `Sample`. Each writer lays its files out as the format's
publisher does, so `Source(format=format, root=root)` reads them back.
"""

import csv
import json
import random
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from PIL import Image

# Cityscapes' own, since that format has no others.
CLASSES = ("person", "car", "bicycle")
COLOURS = {"person": (230, 40, 40), "car": (40, 230, 40), "bicycle": (40, 40, 230)}


@dataclass(frozen=True)
class Sample:
    stem: str
    height: int
    width: int
    objects: tuple  # of (class name, (x1, y1, x2, y2)), in whole pixels


def random_splits(seed=0, train=6, val=4):
    """Each split has every class, and ends with an empty image. Sizes vary, and boxes don't overlap."""
    rng = random.Random(seed)
    return {
        split: [_random_sample(rng, f"{split}_{n:04d}", n, count) for n in range(count)]
        for split, count in {"train": train, "val": val}.items()
    }


def _random_sample(rng, stem, position, count):
    height, width = rng.randint(48, 96), rng.randint(48, 96)
    names = (
        CLASSES
        if position == 0
        else rng.choices(CLASSES, k=0 if position == count - 1 else rng.randint(1, 4))
    )
    half_height, half_width = height // 2, width // 2
    objects = []
    for name, quarter in zip(names, rng.sample(range(4), len(names)), strict=True):
        left, top = quarter % 2 * half_width, quarter // 2 * half_height
        x1, y1 = left + rng.randint(0, 6), top + rng.randint(0, 6)
        objects.append(
            (name, (x1, y1, left + half_width - rng.randint(0, 6), top + half_height - rng.randint(0, 6)))
        )
    return Sample(stem, height, width, tuple(objects))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def write_image(path, sample):
    pixels = np.random.default_rng(list(sample.stem.encode())).integers(
        0, 40, (sample.height, sample.width, 3)
    )
    for name, (x1, y1, x2, y2) in sample.objects:
        pixels[y1:y2, x1:x2] = COLOURS.get(name, 255)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def class_names(splits):
    """`CLASSES` and any others that the objects have."""
    used = (name for samples in splits.values() for sample in samples for name, _ in sample.objects)
    return list(dict.fromkeys([*CLASSES, *used]))


def coco_content(samples, category_ids):
    objects = [(number, *each) for number, sample in enumerate(samples) for each in sample.objects]
    return {
        "images": [
            {"id": number, "file_name": f"{sample.stem}.jpg", "height": sample.height, "width": sample.width}
            for number, sample in enumerate(samples)
        ],
        "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": category_ids[name],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
                "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]],
            }
            for number, (image, name, (x1, y1, x2, y2)) in enumerate(objects)
        ],
    }


def write_coco(root, splits):
    category_ids = {name: 7 * label for label, name in enumerate(class_names(splits))}
    for split, samples in splits.items():
        content = json.dumps(coco_content(samples, category_ids), indent=1)
        write(root / f"annotations/instances_{split}2017.json", content)
        for sample in samples:
            write_image(root / f"{split}2017/{sample.stem}.jpg", sample)


def voc_xml(sample, file_name, offsets=(1, 1, 0, 0)):
    def add(parent, tag, **children):
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    root = ElementTree.Element("annotation")
    ElementTree.SubElement(root, "filename").text = file_name
    add(root, "size", width=sample.width, height=sample.height)
    for name, box in sample.objects:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), np.add(box, offsets).tolist(), strict=True))
        add(add(root, "object", name=name), "bndbox", **corners)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def write_voc(root, splits):
    for split, samples in splits.items():
        write(root / f"ImageSets/Main/{split}.txt", "".join(f"{sample.stem}\n" for sample in samples))
        for sample in samples:
            write(root / f"Annotations/{sample.stem}.xml", voc_xml(sample, f"{sample.stem}.jpg"))
            write_image(root / f"JPEGImages/{sample.stem}.jpg", sample)


def write_imagenet_det(root, splits):
    for split, samples in splits.items():
        folder = "ILSVRC2014_train_0000/" if split == "train" else ""
        listed = (f"{folder}{sample.stem} {number}\n" for number, sample in enumerate(samples, start=1))
        write(root / f"ImageSets/DET/{split}.txt", "".join(listed))
        for sample in samples:
            xml = voc_xml(sample, sample.stem, offsets=(0, 0, -1, -1))
            write(root / f"Annotations/DET/{split}/{folder}{sample.stem}.xml", xml)
            write_image(root / f"Data/DET/{split}/{folder}{sample.stem}.JPEG", sample)


def write_yolo(root, splits):
    names = class_names(splits)
    folders = "".join(f"{split}: images/{split}\n" for split in splits)
    write(root / "data.yaml", f"{folders}names: {json.dumps(names, ensure_ascii=False)}\n")
    for split, samples in splits.items():
        for sample in samples:
            rows = []
            for name, (x1, y1, x2, y2) in sample.objects:
                box = np.divide(
                    [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], [sample.width, sample.height] * 2
                )
                rows.append(" ".join(map(str, [names.index(name), *box.tolist()])) + "\n")
            write(root / f"labels/{split}/{sample.stem}.txt", "".join(rows))
            write_image(root / f"images/{split}/{sample.stem}.jpg", sample)


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_open_images(root, splits):
    """Every class is verified in every image, and there is no hierarchy."""
    ids = {name: f"/m/0{label}" for label, name in enumerate(class_names(splits))}
    write_csv(root / "class-descriptions-boxable.csv", [(mid, name) for name, mid in ids.items()])
    for split, samples in splits.items():
        folder = "validation" if split == "val" else split
        boxes = [
            ("ImageID", "Source", "LabelName", "Confidence", "XMin", "XMax", "YMin", "YMax", "IsGroupOf")
        ]
        verified = [("ImageID", "Source", "LabelName", "Confidence")]
        for sample in samples:
            for name, (x1, y1, x2, y2) in sample.objects:
                corners = (x1 / sample.width, x2 / sample.width, y1 / sample.height, y2 / sample.height)
                boxes.append((sample.stem, "xclick", ids[name], 1, *corners, 0))
            present = {name for name, _ in sample.objects}
            verified += [
                (sample.stem, "verification", mid, int(name in present)) for name, mid in ids.items()
            ]
            write_image(root / f"{folder}/{sample.stem}.jpg", sample)
        write_csv(root / f"{folder}-annotations-bbox.csv", boxes)
        write_csv(root / f"{folder}-annotations-human-imagelabels-boxable.csv", verified)


def write_cityscapes(root, splits):
    label_ids = {"person": 24, "car": 26, "bicycle": 33}
    for split, samples in splits.items():
        for sample in samples:
            instances = np.full((sample.height, sample.width), 7, np.uint16)  # road
            polygons = []
            for number, (name, (x1, y1, x2, y2)) in enumerate(sample.objects):
                instances[y1:y2, x1:x2] = 1000 * label_ids[name] + number
                polygons.append(
                    {"label": name, "polygon": [[x1, y1], [x2 - 1, y1], [x2 - 1, y2 - 1], [x1, y2 - 1]]}
                )
            content = {"imgHeight": sample.height, "imgWidth": sample.width, "objects": polygons}
            file = write(root / f"gtFine/{split}/ulm/{sample.stem}_gtFine_polygons.json", json.dumps(content))
            Image.fromarray(instances).save(file.with_name(f"{sample.stem}_gtFine_instanceIds.png"))
            write_image(root / f"leftImg8bit/{split}/ulm/{sample.stem}_leftImg8bit.png", sample)


def label_studio_task(number, sample):
    results = [
        {
            "id": f"region{index}",
            "type": "rectanglelabels",
            "original_width": sample.width,
            "original_height": sample.height,
            "image_rotation": 0,
            "value": {
                "x": 100 * x1 / sample.width,
                "y": 100 * y1 / sample.height,
                "width": 100 * (x2 - x1) / sample.width,
                "height": 100 * (y2 - y1) / sample.height,
                "rotation": 0,
                "rectanglelabels": [name],
            },
        }
        for index, (name, (x1, y1, x2, y2)) in enumerate(sample.objects)
    ]
    return {
        "id": number,
        "data": {"image": f"/data/upload/1/0a1b2c3d-{sample.stem}.jpg"},
        "annotations": [{"id": number, "was_cancelled": False, "result": results}],
    }


def write_label_studio(root, splits):
    for split, samples in splits.items():
        tasks = [label_studio_task(number, sample) for number, sample in enumerate(samples, start=1)]
        write(root / f"{split}.json", json.dumps(tasks, indent=1))
        for sample in samples:
            write_image(root / f"images/{sample.stem}.jpg", sample)


WRITERS = {
    "coco": write_coco,
    "voc": write_voc,
    "yolo": write_yolo,
    "open_images": write_open_images,
    "imagenet_det": write_imagenet_det,
    "cityscapes": write_cityscapes,
    "label_studio": write_label_studio,
}
