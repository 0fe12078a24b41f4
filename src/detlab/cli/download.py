"""usage: detlab download NAME data.root=PATH [splits=[A,B]] [mirror=URL]
       detlab download open_images data.root=PATH [data.classes=[Cat,Dog]] [limit=IMAGES]

Fetch a dataset from its publisher. Run the same command again to go on after an interruption.

  NAME          splits (* by default)
  voc           2007_trainval*  2007_test*  2012_trainval*
  coco          train2017*  val2017*  test-dev2017  train2014  val2014
  open_images   train*  validation*  test        `limit` counts the images of each split
  bccd          all*
  cityscapes and imagenet_det need an account; the command says where.
"""

from collections.abc import Sequence
from pathlib import Path

from detlab.cli.console import command_line, short
from detlab.data.dataset import open_dataset
from detlab.data.download.catalogue import PUBLICATIONS
from detlab.data.download.datasets import download, publication_of
from detlab.data.source import Source
from detlab.errors import DetlabError, suggest
from detlab.reports.progress import shown_progress

KEYS = ("data", "data.root", "data.classes", "splits", "limit", "mirror")


def main(arguments: Sequence[str]) -> None:
    given = _settings(arguments)
    if "data" not in given:
        raise DetlabError(f"Name a dataset to download; choose from {', '.join(PUBLICATIONS)}.")
    publication = publication_of(given["data"])
    if "data.root" not in given:
        raise DetlabError("data.root has no value; set it to the folder to download into.")
    root, classes = Path(given["data.root"]).expanduser().absolute(), _items(given.get("data.classes", ""))
    with shown_progress() as progress:
        download(
            given["data"],
            root,
            splits=_items(given.get("splits", "")),
            classes=classes,
            limit=_limit(given.get("limit")),
            mirror=given.get("mirror"),
            progress=progress,
        )
    _print_next(publication.format, root, classes)


def _settings(arguments: Sequence[str]) -> dict[str, str]:
    """Not Hydra's business: a download has no config to compose, and no folder of results."""
    given: dict[str, str] = {}
    for argument in arguments:
        key, _, value = (argument if "=" in argument else f"data={argument}").partition("=")
        if key not in KEYS:
            raise DetlabError(f"'{key}' is not a setting of a download; {suggest(key, KEYS)}")
        if key in given or not value.strip("[] "):
            raise DetlabError(f"Cannot read '{argument}'; name one dataset, and give each KEY=VALUE once.")
        given[key] = _unquoted(value)
    return given


def _items(value: str) -> list[str]:
    return [_unquoted(item) for item in value.strip("[]").split(",") if item.strip()]


def _unquoted(value: str) -> str:
    """Quotes that Hydra would need for the same value are not part of it."""
    value = value.strip()
    return value[1:-1] if value[0] == value[-1] and value[0] in "'\"" else value


def _limit(value: str | None) -> int | None:
    if value and not (value.isdecimal() and int(value)):
        raise DetlabError(f"limit={value} is not valid: it should be a number of images, from 1.")
    return int(value) if value else None


def _print_next(format: str, root: Path, classes: Sequence[str]) -> None:
    dataset = open_dataset(Source(format=format, root=root))
    words = [f"data={format}", f"data.root={short(root)}"]
    words += [f"data.classes=[{','.join(classes)}]"] if classes else []
    splits = dataset.layout.splits
    first = min(splits, key=lambda name: not splits[name].labelled)
    if not splits[first].labelled:
        print("\nThese images have no public labels. To write a file to submit:")
        print(f"  {command_line('eval', 'weights=RUN', *words, f'data.val={first}')}")
        return
    words += [] if dataset.train_names() else [f"data.train={first}"]
    print(f"\nTo train on it:\n  {command_line('train', *words)}")
