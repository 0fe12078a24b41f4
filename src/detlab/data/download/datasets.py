"""Downloading a dataset by name."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from detlab.data.download.archives import download_archives
from detlab.data.download.catalogue import PUBLICATIONS, REGISTRATIONS, LabelSheets, Publication
from detlab.data.download.open_images import Subset
from detlab.data.download.placing import holding
from detlab.data.download.transfer import Client
from detlab.data.progress import Progress, unseen
from detlab.errors import DetlabError, suggest

log = logging.getLogger(__name__)


def publication_of(name: str) -> Publication:
    if name in REGISTRATIONS:
        raise DetlabError(
            f"{name} is only given to registered users; {REGISTRATIONS[name]}, "
            f"then train with data={name} data.root=PATH."
        )
    if name not in PUBLICATIONS:
        raise DetlabError(
            f"There is no download named '{name}'; {suggest(name, PUBLICATIONS | REGISTRATIONS)}"
        )
    return PUBLICATIONS[name]


def download(
    name: str,
    root: Path,
    *,
    splits: Sequence[str] = (),
    classes: Sequence[str] = (),
    limit: int | None = None,
    mirror: str | None = None,
    progress: Progress = unseen,
) -> None:
    """Fetch what `root` lacks of the splits. `classes` and `limit`, for each split, choose among Open Images."""
    publication, client = publication_of(name), Client(mirror)
    parts = {split: publication.splits[split] for split in _split_names(splits, publication, name)}
    sheets = {split: part for split, part in parts.items() if isinstance(part, LabelSheets)}
    if not sheets and (classes or limit):
        raise DetlabError(
            f"{name} comes in whole archives; leave out data.classes and limit here, "
            "and give data.classes or data.limit_train to `detlab train`."
        )
    with holding(root) as destination:
        log.info("%s", publication.terms)
        if sheets:
            Subset(destination, client, progress).download(sheets, classes, limit)
        else:
            archives = [archive for part in parts.values() if isinstance(part, tuple) for archive in part]
            download_archives(archives, destination, client, progress)


def _split_names(wanted: Sequence[str], publication: Publication, name: str) -> list[str]:
    """Half a name, such as 2007 or val, stands for the usual splits that have it, or else for all that do."""
    names = []
    for word in wanted or publication.usual:
        fitting = [
            split for split in publication.splits if word in (split, *re.findall(r"\d+|[a-z]+", split))
        ]
        if not fitting:
            raise DetlabError(f"{name} has no split '{word}'; choose from {', '.join(publication.splits)}.")
        names += [split for split in fitting if split in publication.usual] or fitting
    return names
