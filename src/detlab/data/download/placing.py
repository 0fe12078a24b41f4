"""The folder that a download fills. Files are made whole in a hidden corner of it, and then moved into view."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from detlab.errors import DetlabError


@dataclass(frozen=True)
class Destination:
    root: Path

    @property
    def hidden(self) -> Path:
        """Readers pass over it. It lies within the root because a rename is atomic only on one filesystem."""
        return self.root / ".download"

    @property
    def fetched(self) -> Path:
        return self.hidden / "fetched"

    @property
    def receipts(self) -> Path:
        return self.hidden / "receipts"

    def require_space(self, needed: int) -> None:
        if needed > (free := shutil.disk_usage(self.root).free):
            raise DetlabError(
                f"This download needs about {in_units(needed)} more under {self.root}, where {in_units(free)} "
                "is free; make room, ask for less, or set data.root to another disk."
            )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder, which is gone after the block."""
        staged = self.hidden / "staged"
        shutil.rmtree(staged, ignore_errors=True)  # what a killed process left
        staged.mkdir()
        try:
            yield staged
        finally:
            shutil.rmtree(staged)


@contextmanager
def holding(root: Path) -> Iterator[Destination]:
    """`root`, for this process alone, with the disk's complaints as a sentence."""
    destination = Destination(root)
    try:
        destination.receipts.mkdir(parents=True, exist_ok=True)
        with FileLock(destination.hidden / "lock", timeout=0):
            yield destination
    except Timeout:
        raise DetlabError(f"Another download is writing to {root}; wait for it, or stop it first.") from None
    except OSError as error:
        raise DetlabError(
            f"Cannot write under {root} ({error.strerror}); put that right and run the command again."
        ) from error


def move_in(staged: Path, folder: Path) -> None:
    """Add what `folder` lacks. If anything there differs from its namesake in `staged`, nothing moves."""
    moves = list(_moves(staged, folder))
    # A list of images makes its split look complete, so lists arrive after what they list.
    for source, target in sorted(moves, key=lambda move: "ImageSets" in move[0].relative_to(staged).parts):
        source.rename(target)


def in_the_way(path: Path) -> DetlabError:
    return DetlabError(
        f"{path} differs from the published file, and is not overwritten; move it away, or choose another data.root."
    )


def in_units(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _moves(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    if not (target.exists() or target.is_symlink()):
        yield source, target
    elif source.is_dir() and target.is_dir():
        for child in source.iterdir():
            yield from _moves(child, target / child.name)
    elif not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
        raise in_the_way(target)
