"""A tree of classes from a file: Open Images' JSON, Darknet's .tree, or names nested in YAML or JSON."""

from collections import defaultdict, deque
from collections.abc import Collection
from pathlib import Path
from typing import Any

from detlab.data.formats.open_images_classes import read_ancestors
from detlab.data.table import Classes
from detlab.data.text import mentions, read_json, read_lines, read_text, read_yaml
from detlab.errors import DetlabError, suggest

type Tree = dict[str, str | None]
"""Each node's parent; None at the top."""


def read_parents(path: str, classes: Classes) -> list[int]:
    """Each node's parent, or -1 at the top.

    The first nodes are the classes, in their order. The nodes above them that are no class follow, and the
    rest of the file's tree is left out.
    """
    names: dict[str, list[str]] = {}
    suffix = Path(path).suffix.lower()
    if suffix == ".tree":
        tree = _darknet_tree(path)
        names = _names_beside(path, tree)
    elif suffix != ".json":
        tree = _nested_tree(read_yaml(path), path)
    elif Path(path).is_file() and mentions(path, b'"LabelName"'):
        tree = _open_images_tree(path)
    else:
        tree = _nested_tree(read_json(path, Any, "a hierarchy"), path)

    nodes = _nodes_of(classes, tree, names, path)
    number = {node: i for i, node in enumerate(nodes)}
    parents = []
    for node in nodes:  # which grows as ancestors are met
        parent = tree[node]
        if parent is not None and parent not in number:
            number[parent] = len(nodes)
            nodes.append(parent)
        parents.append(-1 if parent is None else number[parent])
    return parents


def _nodes_of(classes: Classes, tree: Tree, names: dict[str, list[str]], path: str) -> list[str]:
    class_at: dict[str, str] = {}
    for name, class_id in zip(classes.names, map(str, classes.ids), strict=True):
        found = [key for key in (name, class_id) if key in tree][:1] or names.get(name, [])
        if not found:
            raise DetlabError(
                f"The class '{name}' is not in {path}, so add or rename it; {suggest(name, names or tree)}"
            )
        if len(found) > 1:
            raise DetlabError(
                f"The class '{name}' could be {' or '.join(found)} in {path}; write its name in place of that id."
            )
        if class_at.setdefault(found[0], name) != name:
            raise DetlabError(
                f"The classes '{class_at[found[0]]}' and '{name}' are one node of {path}; give them one name."
            )
    return list(class_at)


def _darknet_tree(path: str) -> Tree:
    """A line holds a node and its parent's place among the lines, counted from 0, or -1."""
    tree: Tree = {}
    nodes: list[str] = []
    for number, line in read_lines(path):
        node, _, parent = " ".join(line.split()).rpartition(" ")
        if (
            not node
            or node in tree
            or not (parent == "-1" or (parent.isdecimal() and int(parent) < len(nodes)))
        ):
            raise DetlabError(
                f"{path}, line {number}, should hold a new name, then -1 or the index of an earlier line; correct it."
            )
        tree[node] = None if parent == "-1" else nodes[int(parent)]
        nodes.append(node)
    return tree


def _names_beside(path: str, nodes: Collection[str]) -> dict[str, list[str]]:
    """Darknet's 9k.tree holds WordNet ids, and 9k.names their words, line for line."""
    beside = Path(path).with_suffix(".names")
    if not beside.is_file():
        return {}
    words = read_text(str(beside)).strip().splitlines()
    if len(words) != len(nodes):
        raise DetlabError(f"{beside} names {len(words)} nodes, but {path} has {len(nodes)}; correct one.")
    names = defaultdict(list)
    for word, node in zip(words, nodes, strict=True):
        names[word.strip()].append(node)
    return names


def _open_images_tree(path: str) -> Tree:
    """A class with several parents keeps the one nearest the top, as YOLO9000 does with WordNet's."""
    above = read_ancestors(path)
    tree: Tree = {}
    for node, ancestors in above.items():
        # The file's root stands above everything, so it tells nothing apart.
        direct = {a for a in ancestors if a in above}.difference(*(above.get(a, ()) for a in ancestors))
        tree[node] = min(direct, key=lambda parent: (len(above[parent]), parent), default=None)
    return tree


def _nested_tree(content: Any, path: str) -> Tree:
    """A mapping gives each name's children, and a list holds siblings."""
    tree: Tree = {}
    pending: deque[tuple[Any, str | None]] = deque([(content, None)])
    while pending:
        item, parent = pending.popleft()
        if isinstance(item, list):
            pending.extend((sibling, parent) for sibling in item)
        elif item not in (None, ""):
            for name, children in item.items() if isinstance(item, dict) else [(str(item), None)]:
                if name in tree:
                    raise DetlabError(f"{path} holds '{name}' twice; keep it under one parent.")
                tree[name] = parent
                pending.append((children, name))
    return tree
