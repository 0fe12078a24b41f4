"""A subset of Open Images: the chosen images one by one, with the publisher's rows for them."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from detlab.data.download import catalogue
from detlab.data.download.catalogue import LabelSheets
from detlab.data.download.placing import Destination, in_the_way, in_units, move_in
from detlab.data.download.transfer import Client, NotPublished, bytes_to_come
from detlab.data.folders import DatasetFiles
from detlab.data.formats.open_images_classes import Vocabulary, read_vocabulary
from detlab.data.images import upright_size
from detlab.data.problems import ImageError
from detlab.data.progress import Progress
from detlab.data.source import Source
from detlab.errors import DetlabError, suggest

log = logging.getLogger(__name__)

CONNECTIONS = 16
BATCH = 1000  # images asked of the threads at a time


@dataclass(frozen=True)
class Subset:
    """The work of one command. Asking again for other classes or more images adds to what is there."""

    destination: Destination
    client: Client
    progress: Progress

    def download(self, splits: Mapping[str, LabelSheets], classes: Sequence[str], limit: int | None) -> None:
        wanted = _with_descendants(classes, self._vocabulary())
        fetched = self.destination.fetched
        remotes = [remote for sheets in splits.values() for remote in (sheets.boxes, sheets.verified)]
        if to_come := sum(bytes_to_come(remote, fetched / remote.name) for remote in remotes):
            self.destination.require_space(to_come)
            log.info("Fetching %s of labels to choose from, which stay in %s.", in_units(to_come), fetched)
        for split, sheets in splits.items():
            boxes, verified = (
                self.client.fetch(remote, fetched / remote.name, self.progress)
                for remote in (sheets.boxes, sheets.verified)
            )
            if chosen := self._choose(boxes, wanted, limit):
                self._add(split, chosen, boxes, verified)
            else:
                log.warning("The split %s has no boxes of those classes, and is left out.", split)

    def _vocabulary(self) -> Vocabulary:
        missing = [
            r for r in catalogue.OPEN_IMAGES_VOCABULARY if not (self.destination.root / r.name).exists()
        ]
        with self.destination.staging() as staged:
            for remote in missing:
                self.client.fetch(remote, staged / remote.name)
            _read_vocabulary(staged)  # these have no checksum, and an error page must not take their place
            move_in(staged, self.destination.root)
        return _read_vocabulary(self.destination.root)

    def _choose(self, boxes: Path, wanted: Mapping[bytes, list[str]], limit: int | None) -> list[str]:
        """Images for each wanted class in turn, so that a limit leaves room for the rare ones.

        Ids are hashes, so those that come first are a fair sample, and a larger limit keeps those of a smaller.
        """
        showing: dict[str, dict[bytes, None]] = defaultdict(dict)  # ordered sets
        for row in self._rows(boxes):
            image, _, label, _ = row.split(b",", 3)
            for name in wanted.get(label, ()) if wanted else ("any",):
                showing[name][image] = None
        in_turn = dict.fromkeys(chain.from_iterable(zip_longest(*showing.values())))
        return [image.decode() for image in in_turn if image][:limit]

    def _add(self, split: str, chosen: list[str], boxes: Path, verified: Path) -> None:
        root, arrived = self.destination.root, self.destination.fetched / split
        sheets = {
            root / f"{split}-annotations-human-imagelabels-boxable.csv": verified,
            (own_boxes := root / f"{split}-annotations-bbox.csv"): boxes,
        }
        for sheet in sheets:
            if sheet.exists() and not self._receipt(sheet).exists():
                raise in_the_way(sheet)
        earlier = [_image_of(row).decode() for row in self._rows(own_boxes)] if own_boxes.exists() else []
        images = dict.fromkeys(earlier + chosen)
        absent = [image for image in images if not (root / split / f"{image}.jpg").exists()]
        if not absent and images.keys() == set(earlier) and all(map(Path.exists, sheets)):
            log.info("The %s images of %s are already there.", f"{len(images):,}", split)
            return
        withdrawn = self._fetch_images(split, absent, arrived)
        kept = {image.encode() for image in images if image not in withdrawn}
        # Rows go first: an image without its rows would pass for one with nothing in it.
        with self.destination.staging() as staged:
            for sheet, published in sheets.items():
                self._copy_rows(published, kept, staged / sheet.name)
                self._receipt(staged / sheet.name).touch()
                (staged / sheet.name).replace(sheet)
        (root / split).mkdir(exist_ok=True)
        for image in set(absent) - withdrawn:
            (arrived / f"{image}.jpg").rename(root / split / f"{image}.jpg")
        log.info("The split %s now has %s images.", split, f"{len(kept):,}")

    def _fetch_images(self, split: str, images: list[str], folder: Path) -> set[str]:
        """Returns those that the publisher no longer has."""
        remotes = {image: catalogue.open_images_photograph(split, image) for image in images}
        to_come = sum(bytes_to_come(remote, folder / remote.name) for remote in remotes.values())
        self.destination.require_space(to_come)
        log.info("Fetching %s images of %s, about %s.", f"{len(images):,}", split, in_units(to_come))

        def fetch(image: str) -> NotPublished | None:
            path = folder / remotes[image].name
            try:
                upright_size(self.client.fetch(remotes[image], path))
            except NotPublished as error:
                return error
            except ImageError:
                path.unlink()
                raise DetlabError(
                    f"What arrived for {path.name} is not an image; "
                    "see whether the network wants a login, and run the command again."
                ) from None
            return None

        withdrawn: set[str] = set()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for start in range(0, len(images), BATCH):
                batch = images[start : start + BATCH]
                for done, (image, error) in enumerate(
                    zip(batch, pool.map(fetch, batch), strict=True), start + 1
                ):
                    self.progress(f"Downloading the images of {split}", done, len(images))
                    if error:
                        withdrawn.add(image)
                        if (
                            len(withdrawn) == start + len(batch)
                            and not (self.destination.root / split).exists()
                        ):
                            raise error
        if withdrawn:
            log.warning("%d images are no longer published, such as %s.", len(withdrawn), min(withdrawn))
        return withdrawn

    def _copy_rows(self, published: Path, images: set[bytes], target: Path) -> None:
        with published.open("rb") as source, target.open("wb") as file:
            file.write(source.readline())
            file.writelines(row for row in self._rows(published) if _image_of(row) in images)

    def _rows(self, sheet: Path) -> Iterator[bytes]:
        """The lines below the header, unparsed. A checksum has vouched for the order of the columns."""
        total = sheet.stat().st_size
        with sheet.open("rb") as file:
            file.readline()
            while rows := file.readlines(1 << 22):
                self.progress(f"Reading {sheet.name}", file.tell(), total)
                yield from rows

    def _receipt(self, sheet: Path) -> Path:
        """Exists for the content that a download wrote, and so not for a sheet that someone has edited."""
        with sheet.open("rb") as file:
            return self.destination.receipts / hashlib.file_digest(file, "sha256").hexdigest()


def _image_of(row: bytes) -> bytes:
    return row.partition(b",")[0]


def _read_vocabulary(folder: Path) -> Vocabulary:
    return read_vocabulary(DatasetFiles(Source(root=folder)), challenge=False)


def _with_descendants(names: Sequence[str], vocabulary: Vocabulary) -> dict[bytes, list[str]]:
    """For each label that matters, the wanted classes that it counts as: a dog is an animal too."""
    known = vocabulary.classes(())
    id_of = dict(zip(known.names + known.ids, map(str, known.ids * 2), strict=True))
    if unknown := [name for name in names if name not in id_of]:
        raise DetlabError(f"Open Images has no boxes of '{unknown[0]}'; {suggest(unknown[0], known.names)}")
    wanted = [id_of[name] for name in names]
    counts_as = {
        label.encode(): [each for each in wanted if each == label or each in vocabulary.above.get(label, ())]
        for label in map(str, known.ids)
    }
    return {label: classes for label, classes in counts_as.items() if classes}
