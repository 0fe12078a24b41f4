"""Class lists, which are joined by name and never by position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from detlab.data.rows import offsets_of, take_images, take_objects
from detlab.data.table import Annotations, Classes
from detlab.errors import DetlabError, suggest


def join_classes(table: Annotations, classes: Classes, split: str, owner: str) -> Annotations:
    """`table` with the labels of `classes`, which `owner` has. An object of any other class is an error."""
    known = set(classes.names)
    used = [table.classes.names[label] for label in np.flatnonzero(np.bincount(table.labels))]
    if unknown := [name for name in used if name not in known]:
        listed = ", ".join(map(repr, unknown[:5])) + (" and more" if len(unknown) > 5 else "")
        raise DetlabError(
            f"The split {split} has objects of the class {listed}, which {owner} never saw; "
            "correct the name, or list the classes to use in data.classes=[...]"
            f"{', or pair the names in class_map' * (owner == 'the model')}."
        )
    return relabel(table, classes)


def choose_classes(table: Annotations, wanted: Sequence[str], known: Classes) -> Annotations:
    """Only the objects of the classes in `wanted`, which are names or ids among `known`."""
    label_of = {str(key): label for keys in (known.ids, known.names) for label, key in enumerate(keys)}
    for name in wanted:
        if name not in label_of:
            raise DetlabError(
                f"data.classes names '{name}', which the data lacks; {suggest(name, known.names)}"
            )
    labels = list(dict.fromkeys(label_of[name] for name in wanted))
    table = relabel(
        table, Classes(tuple(known.names[k] for k in labels), tuple(known.ids[k] for k in labels))
    )
    if table.protocol != "open_images":
        return table
    # Where labelling is partial, an image that says nothing of these classes may well hold them.
    informative = np.diff(table.offsets) > 0
    if table.verified is not None:
        informative[table.verified[:, 0]] = True
    return take_images(table, informative)


def all_classes(lists: Sequence[Classes]) -> Classes:
    """Every class of several lists, in order of first appearance."""
    id_of: dict[str, int | str] = {}
    for classes in lists:
        taken = set(id_of.values())
        for name, class_id in zip(classes.names, classes.ids, strict=True):
            id_of.setdefault(name, name if class_id in taken else class_id)
    return Classes(tuple(id_of), tuple(id_of.values()))


def relabel(table: Annotations, classes: Classes) -> Annotations:
    """`table` with the labels of `classes` and its own ids for them.

    Objects of other classes go, unless a class above theirs is kept: a dog stays, as an animal.
    """
    if classes.names == table.classes.names:
        return table
    merged = all_classes([table.classes, classes])
    id_of = dict(zip(merged.names, merged.ids, strict=True))
    new_label = {name: label for label, name in enumerate(classes.names)}
    kept = {old: new_label[name] for old, name in enumerate(table.classes.names) if name in new_label}
    above = table.ancestors or ((),) * len(table.classes)
    upwards = [_nearest_kept(old, above, kept) for old in range(len(above))]
    rows, labels = _spread(table.labels, upwards)
    ancestors_of = {new: tuple(kept[a] for a in above[old] if a in kept) for old, new in kept.items()}
    return replace(
        take_objects(table, rows),
        classes=Classes(classes.names, tuple(id_of[name] for name in classes.names)),
        labels=labels,
        ancestors=table.ancestors and tuple(ancestors_of.get(new, ()) for new in range(len(classes))),
        verified=None if table.verified is None else _relabel_verified(table.verified, above, kept, upwards),
        blacklist=None if table.blacklist is None else _relabel_pairs(table.blacklist, upwards),
    )


def _relabel_pairs(pairs: NDArray[np.int32], targets: list[list[int]]) -> NDArray[np.int32]:
    rows, labels = _spread(pairs[:, 1], targets)
    return np.stack([pairs[rows, 0], labels], axis=1)


def _nearest_kept(label: int, above: Sequence[Sequence[int]], kept: dict[int, int]) -> list[int]:
    if label in kept:
        return [kept[label]]
    candidates = [ancestor for ancestor in above[label] if ancestor in kept]
    return [kept[one] for one in candidates if not any(one in above[other] for other in candidates)]


def _relabel_verified(
    verified: NDArray[np.int32],
    above: Sequence[Sequence[int]],
    kept: dict[int, int],
    upwards: list[list[int]],
) -> NDArray[np.int32]:
    """A dog shows that there is an animal, and the absence of animals that there is no dog."""
    downwards = [[kept[old]] if old in kept else [] for old in range(len(above))]
    for old, new in kept.items():
        for ancestor in set(above[old]) - kept.keys():
            downwards[ancestor].append(new)
    rows, labels = _spread(verified[:, 1] + len(above) * verified[:, 2], downwards + upwards)
    return np.stack([verified[rows, 0], labels, verified[rows, 2]], axis=1)


def _spread(
    labels: NDArray[np.int32], targets: list[list[int]]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Each row once for each target of its label, and that target."""
    starts = offsets_of([len(each) for each in targets])
    counts = np.diff(starts)[labels]
    rows = np.repeat(np.arange(len(labels)), counts)
    nth = np.arange(len(rows)) - offsets_of(counts)[rows]
    flat = np.array([target for each in targets for target in each], np.int32)
    return rows, flat[starts[labels[rows]] + nth]
