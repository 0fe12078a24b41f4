"""Datasets that come as zip and tar files."""

import hashlib
import json
import logging
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from detlab.data.download.catalogue import Archive
from detlab.data.download.placing import Destination, in_units, move_in
from detlab.data.download.transfer import Client, bytes_to_come
from detlab.data.progress import Progress
from detlab.errors import DetlabError
from detlab.files import write_json

log = logging.getLogger(__name__)


class _Unusable(Exception):
    """What is wrong with an archive."""


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_plain_file: bool
    extract_to: Callable[[Path], object]


def download_archives(
    archives: Sequence[Archive], destination: Destination, client: Client, progress: Progress
) -> None:
    """Each archive is deleted once it is unpacked, and a receipt lists what it held."""
    pending = [archive for archive in archives if not _is_in_place(archive, destination)]
    if not pending:
        log.info("Everything is already there.")
        return
    remotes = {archive.remote for archive in pending}
    to_come = sum(bytes_to_come(remote, destination.fetched / remote.name) for remote in remotes)
    # The largest archive lies beside its contents for a while.
    destination.require_space(to_come + max(remote.size for remote in remotes))
    log.info("Fetching about %s.", in_units(to_come))
    while pending:
        archive = pending.pop(0)
        file = client.fetch(archive.remote, destination.fetched / archive.remote.name, progress)
        try:
            with destination.staging() as staged:
                names = _unpack(file, archive, staged, destination, progress)
                move_in(staged / archive.top, destination.root)
        except (_Unusable, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            file.unlink()
            raise DetlabError(
                f"{file.name} can't be unpacked ({error}), and was discarded; "
                "run the command again, or set mirror= to another host."
            ) from error
        write_json(_receipt(archive, destination), names)
        if archive.remote not in [later.remote for later in pending]:
            file.unlink()
        log.info("Unpacked %s.", " and ".join(archive.wanted))


def _receipt(archive: Archive, destination: Destination) -> Path:
    key = hashlib.sha256(repr(archive.wanted).encode()).hexdigest()[:8]
    return destination.receipts / f"{archive.remote.name}.{key}.json"


def _is_in_place(archive: Archive, destination: Destination) -> bool:
    receipt = _receipt(archive, destination)
    return receipt.exists() and all(
        (destination.root / name).exists() for name in json.loads(receipt.read_bytes())
    )


def _unpack(
    file: Path, archive: Archive, staged: Path, destination: Destination, progress: Progress
) -> list[str]:
    """The paths of the files unpacked, below the archive's top folder."""
    with _members_of(file) as members:
        for member in members:
            path = PureWindowsPath(member.name)  # which parts at either slash, and knows drives
            if path.anchor or ".." in path.parts or not member.is_plain_file:
                raise _Unusable(f"{member.name!r} is a link, a device or a path that leads outside")
        chosen = [member for wanted in archive.wanted for member in _under(archive.top, wanted, members)]
        destination.require_space(sum(member.size for member in chosen))
        for done, member in enumerate(chosen, start=1):
            member.extract_to(staged)
            progress(f"Unpacking {file.name}", done, len(chosen))
    return [PurePosixPath(member.name).relative_to(archive.top).as_posix() for member in chosen]


def _under(top: str, wanted: str, members: list[_Member]) -> list[_Member]:
    place = PurePosixPath(top, wanted)
    if found := [member for member in members if PurePosixPath(member.name).is_relative_to(place)]:
        return found
    raise _Unusable(f"it lacks {wanted}")


@contextmanager
def _members_of(file: Path) -> Iterator[list[_Member]]:
    """Everything but the folders."""
    if file.suffix == ".zip":
        with zipfile.ZipFile(file) as zipped:
            yield [
                _Member(
                    each.filename,
                    each.file_size,
                    not stat.S_ISLNK(each.external_attr >> 16),
                    partial(zipped.extract, each),
                )
                for each in zipped.infolist()
                if not each.is_dir()
            ]
        return
    with tarfile.open(file, "r:") as tarred:
        yield [
            _Member(each.name, each.size, each.isfile(), partial(tarred.extract, each, set_attrs=False))
            for each in tarred
            if not each.isdir()
        ]
