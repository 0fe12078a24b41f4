"""What only decoding every image can tell: which are damaged, and which are copies of each other."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

from detlab.data.problems import ImageError, Problem
from detlab.data.progress import Progress
from detlab.data.rows import image_names
from detlab.data.split_names import role_of
from detlab.data.table import Annotations

BATCH = 16  # images that a thread takes at a time


def decode_all(table: Annotations, progress: Progress) -> tuple[dict[str, bytes], list[Problem]]:
    """A digest of the pixels of each image that can be read, by its name, and what is wrong with the others."""

    def digest(row: int) -> bytes | Problem:
        try:
            # A JPEG comes at an eighth of its size, which is quicker and still reads every byte.
            pixels = table.images.read(row, at_least=(1, 1))
        except ImageError as error:
            return error.problem
        hashed = hashlib.sha256(table.sizes[row].tobytes())
        hashed.update(pixels.tobytes())
        return hashed.digest()

    rows, outcomes = range(len(table)), []
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for batch in pool.map(lambda start: list(map(digest, rows[start : start + BATCH])), rows[::BATCH]):
            outcomes += batch
            progress("Decoding images", len(outcomes), len(table))
    named = zip(image_names(table), outcomes, strict=True)
    return (
        {name: outcome for name, outcome in named if isinstance(outcome, bytes)},
        [outcome for outcome in outcomes if isinstance(outcome, Problem)],
    )


def copies(names: Mapping[str, list[str]], digests: Mapping[str, bytes]) -> Iterator[Problem]:
    """Images that recur, given each split's. A copy is named beside the first of its kind, not beside every other."""
    groups: dict[bytes, dict[str, list[str]]] = defaultdict(dict)
    halves = {name for split in names if role_of(split) in ("train", "val") for name in names[split]}
    for split, own in names.items():
        for name in own:
            # Of trainval and train, the narrower split says better where an image is.
            if name in digests and (role_of(split) != "trainval" or name not in halves):
                groups[digests[name]].setdefault(split, []).append(name)
    for group in groups.values():
        named: set[str] = set()
        for first, name, problem in _pairs(group):
            if not named.issuperset((first, name)):
                named.update((first, name))
                yield problem


def _pairs(group: Mapping[str, list[str]]) -> Iterator[tuple[str, str, Problem]]:
    """Of the names that one image has in each split: those across splits, and then those within one."""
    for one, other in combinations(group, 2):
        if not _meant_to_overlap(one, other):
            for name in group[other]:
                yield group[one][0], name, _leak(group[one][0], one, name, other)
    for split, (first, *others) in group.items():
        for name in others:
            if name != first:  # the reader reports an image that is labelled twice
                yield (
                    first,
                    name,
                    Problem("duplicate_image", name, f"{name} is a copy of {first}, in {split}."),
                )


def _meant_to_overlap(one: str, other: str) -> bool:
    """As trainval does with train, and test-dev with test."""
    roles = {role_of(one), role_of(other)}
    return roles in ({"trainval", "train"}, {"trainval", "val"}) or (len(roles) == 1 and None not in roles)


def _leak(first: str, first_split: str, second: str, second_split: str) -> Problem:
    pair = (
        f"{first} is in both {first_split} and {second_split}"
        if first == second
        else f"{second} in {second_split} is the same image as {first} in {first_split}"
    )
    return Problem("image_in_two_splits", second, f"{pair}; remove it from one, or scores will flatter.")
