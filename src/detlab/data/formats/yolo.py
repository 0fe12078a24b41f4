"""YOLO text labels, as Ultralytics, Darknet, Roboflow, CVAT, Label Studio and LabelImg lay them out."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage
from detlab.data.formats.layout import Layout, Split
from detlab.data.formats.yolo_config import ClassNames, Config, is_name_list, read_config
from detlab.data.formats.yolo_rows import looks_like_labels, read_objects
from detlab.data.images import IMAGE_SUFFIXES, upright_size
from detlab.data.locating import before_upload, folder_of, name_of, shared_length, stem_key, stem_of
from detlab.data.problems import Problem, in_no_split
from detlab.data.split_names import ALL, UNNAMED, is_plain, role_of, split_in
from detlab.data.table import Annotations
from detlab.data.text import first_bytes, read_lines

_LAST_IMAGES_FOLDER = re.compile(r"^(.*)/images(?=/|$)")


def recognises(files: DatasetFiles) -> bool:
    texts = _texts(files)
    return any(map(looks_like_labels, texts[:: len(texts) // 200 + 1]))


def find_splits(files: DatasetFiles) -> Layout:
    texts = _texts(files)
    if not texts:
        raise files.lacks("YOLO labels (one text file for each image)")
    if not files.images.paths:
        raise files.no_images()
    config = read_config(files)
    labels = _pair(files, texts)
    images, problems = _images_by_split(files, config, labels)
    used = set(labels.values())
    for path in texts:
        if path not in used and looks_like_labels(path):
            problems.append(
                Problem("unused_labels", path, f"{path} has no image of its name, and is not used.")
            )
    read = partial(_read, files, labels, ClassNames(files, config), config.keypoint_columns)
    splits = {}
    for name, paths in images.items():
        labelled = role_of(name) != "test" or any(path in labels for path in paths)
        splits[name] = Split(partial(read, name, paths, labelled), folder_of(paths[0]), labelled)
    return Layout(splits, tuple(problems))


def _texts(files: DatasetFiles) -> list[str]:
    texts = files.companions(".txt") if files.label_root.is_file() else files.labels(".txt")
    return [path for path in texts if not is_name_list(path)]


def _pair(files: DatasetFiles, texts: list[str]) -> dict[str, str]:
    """Each image's label file. Whole folders are paired, so that a namesake elsewhere is never taken."""
    labels_in: dict[str, dict[str, str]] = defaultdict(dict)
    for path in texts:
        labels_in[folder_of(path)][stem_key(stem_of(path))] = path
    for path in texts:
        labels_in[folder_of(path)].setdefault(before_upload(stem_of(path)), path)
    images_in: dict[str, dict[str, str]] = defaultdict(dict)
    for path in files.images.photographs:
        images_in[folder_of(path)][path] = stem_key(stem_of(path))

    def shared(images: str, labels: str) -> int:
        return len(labels_in.get(labels, {}).keys() & images_in[images].values())

    def fit(images: str, labels: str) -> tuple[int, ...]:
        ours, theirs = images.split("/"), labels.split("/")
        return shared_length(ours[::-1], theirs[::-1]), shared_length(ours, theirs), shared(images, labels)

    spelled = {folder.lower(): folder for folder in labels_in}
    pairs = []
    for folder in images_in:
        usual = (
            spelled.get(each, "")
            for each in (_LAST_IMAGES_FOLDER.sub(r"\1/labels", folder.lower()), folder.lower())
        )
        pairs += [(folder, labels) for labels in usual if shared(folder, labels)][:1]
    others = [
        (images, labels)
        for images in sorted(images_in.keys() - {images for images, _ in pairs})
        for labels in sorted(labels_in.keys() - {labels for _, labels in pairs})
        if shared(images, labels)
        and len({files.role_of_folder(images), files.role_of_folder(labels)} - {None}) < 2
    ]
    # Each remaining folder takes its best fit, so one folder of images can serve several of labels, or the reverse.
    taken: set[tuple[str, str]] = set()
    for images, labels in sorted(others, key=lambda pair: fit(*pair), reverse=True):
        if not taken >= (sides := {("images", images), ("labels", labels)}):
            pairs.append((images, labels))
            taken |= sides
    return {
        path: labels_in[labels][key]
        for images, labels in reversed(pairs)
        for path, key in images_in[images].items()
        if key in labels_in[labels]
    }


def _images_by_split(
    files: DatasetFiles, config: Config, labels: dict[str, str]
) -> tuple[dict[str, list[str]], list[Problem]]:
    """By the config where its paths lead somewhere, else by lists such as train.txt, else by folders."""
    lists = [path for path in files.companions(".txt") if is_plain(stem_of(path))]
    splits = {stem_of(path): _listed(files, path) for path in lists if _lists_images(path)}
    problems = []
    for name, places in config.splits.items():
        if paths := [path for place in places for path in _at(files, place, config.file)]:
            splits = {other: each for other, each in splits.items() if role_of(other) != role_of(name)}
            splits[name] = list(dict.fromkeys(paths))

    folders = set(map(folder_of, labels))
    taken = {path for paths in splits.values() for path in paths}
    rest = [
        path
        for path in files.images.photographs
        if path not in taken and (folder_of(path) in folders or "images" in map(str.lower, files.parts(path)))
    ]
    roles = set(map(role_of, splits))
    for name, paths in _by_folder(
        files, rest or ([] if splits else files.images.photographs), labels
    ).items():
        if role_of(name) not in roles and not (name in (ALL, UNNAMED) and "train" in roles):
            splits[UNNAMED if name == ALL and splits else name] = paths
        else:
            problems += [in_no_split(path) for path in paths]

    trained = {path for name, paths in splits.items() if role_of(name) == "train" for path in paths}
    for name in [
        name for name, paths in splits.items() if role_of(name) != "train" and set(paths) == trained
    ]:
        del splits[name]
        message = f"The split {name} names the training images again, so it is not used."
        problems.append(Problem("split_overlap", config.file, message))
    return splits, problems


def _by_folder(files: DatasetFiles, paths: list[str], labels: dict[str, str]) -> dict[str, list[str]]:
    """Where the images' folder names no split, their label files' may."""
    plain = {folder for folder in set(map(folder_of, paths)) if not files.role_of_folder(folder)}
    images_of = defaultdict(list)
    for path in paths:
        images_of[labels.get(path, path) if folder_of(path) in plain else path].append(path)
    return {
        name: [path for key in keys for path in images_of[key]]
        for name, keys in files.by_split(images_of).items()
    }


def _lists_images(path: str) -> bool:
    return any(suffix.encode() in first_bytes(path).lower() for suffix in IMAGE_SUFFIXES)


def _listed(files: DatasetFiles, list_file: str) -> list[str]:
    finder, split = files.images, stem_of(list_file)
    lines = (line.strip('"') for _, line in read_lines(list_file))
    return list(dict.fromkeys(finder.find(line, list_file, split) or finder.expected(line) for line in lines))


def _at(files: DatasetFiles, written: str, config_file: str) -> list[str]:
    """The images in the folder or list whose path ends most like `written`, which may be stale."""
    wanted = [part for part in written.replace("\\", "/").lower().split("/") if part not in ("", ".", "..")][
        ::-1
    ]
    if not wanted:
        return []
    if wanted[0].endswith(".txt"):
        places = set(files.companions(".txt"))
    else:
        folders = [folder.split("/") for folder in set(map(folder_of, files.images.photographs))]
        top = len(files.image_root.parts) if files.image_root else 0
        places = {"/".join(parts[:end]) for parts in folders for end in range(top, len(parts) + 1)}
    role = role_of(split_in(wanted) or "")

    def fit(place: str) -> tuple[int, int, int]:
        parts = place.split("/")
        ending = shared_length([part.lower() for part in parts[::-1]], wanted)
        # ../valid/images must not be taken for train/images just because both end alike.
        if role and role_of(split_in(files.parts(place)) or "") != role:
            ending = 0
        return ending, shared_length(parts, config_file.split("/")), -len(parts)

    best = max(sorted(places), key=fit, default="")
    if not fit(best)[0]:
        return []
    if wanted[0].endswith(".txt"):
        return _listed(files, best)
    return [path for path in files.images.photographs if path.startswith(best + "/")]


def _read(
    files: DatasetFiles,
    labels: dict[str, str],
    names: ClassNames,
    keypoint_columns: int,
    split: str,
    paths: list[str],
    labelled: bool,
) -> Annotations:
    assembly = Assembly(files, split)

    def read(path: str) -> LabelledImage:
        size = upright_size(path)
        if label_file := labels.get(path):
            classes = names.beside(folder_of(label_file))
            return LabelledImage(path, size, read_objects(label_file, size, classes, keypoint_columns))
        if labelled:
            assembly.note(
                "missing_labels", path, f"The image {path} has no label file, and so counts as empty."
            )
        return LabelledImage(path, size)

    label_files = Counter(labels[path] for path in paths if path in labels)
    if labelled and not label_files:
        message = f"No image in the split {split} has a label file; set data.annotations to their folder."
        assembly.note("missing_labels", folder_of(paths[0]), message, fatal=True)
    for label_file in (label_file for label_file, uses in label_files.items() if uses > 1):
        rivals = " and ".join(name_of(path) for path in paths if labels.get(path) == label_file)
        assembly.note(
            "repeated_image", label_file, f"{label_file} fits both {rivals}; remove one.", fatal=True
        )
    images = assembly.each(paths, read)
    folders = dict.fromkeys(map(folder_of, label_files or paths))
    declared = dict.fromkeys(name for folder in folders for name in names.beside(folder).values())
    return replace(assembly.table_of(images, list(declared)), labelled=labelled)
