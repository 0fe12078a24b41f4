"""Writing a comparison into a folder that holds other things, without ever replacing one of those."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from detlab.errors import DetlabError
from detlab.files import write_json, write_text
from detlab.runs import FORMAT_VERSION, RunFolder
from detlab.sweeps.compare.comparison import Comparison
from detlab.sweeps.compare.page import write_report
from detlab.sweeps.compare.tables import as_csv, as_latex, as_markdown, as_results

EXPORTS = {"markdown": ("report.md", as_markdown), "latex": ("report.tex", as_latex)}
LEDGER = ".comparisons"  # a hash of each file written here, which tells them from others' and edited ones


def write_comparison(
    comparison: Comparison, folder: Path, title: str, export: str | None = None
) -> list[Path]:
    """Returns the paths. A name that something else has taken gets the prefix `compare-`."""
    written: list[Path] = []

    @contextmanager
    def claimed(name: str) -> Iterator[Path]:
        written.append(_free_path(folder, name))
        yield written[-1]
        with (folder / LEDGER).open("ab") as ledger:
            ledger.write(_hash(written[-1]) + b"\n")

    run = RunFolder(folder)
    try:
        with claimed("report.html") as path:
            write_report(path, comparison, title)
        with claimed("report.csv") as path:
            write_text(path, as_csv(comparison))
        # Beside a config.yaml, that name is the job's, even before it has started.
        with claimed("compare-" * run.config.exists() + run.results.name) as path:
            write_json(path, {"format_version": FORMAT_VERSION} | as_results(comparison))
        if export:
            name, render = EXPORTS[export]
            with claimed(name) as path:
                write_text(path, render(comparison))
    except OSError as error:
        raise DetlabError(
            f"Cannot write to {folder} ({error.strerror}); choose another folder with hydra.run.dir=PATH."
        ) from error
    return written


def _free_path(folder: Path, name: str) -> Path:
    ours = (folder / LEDGER).read_bytes().split() if (folder / LEDGER).exists() else []
    paths = (folder / ("compare-" * tries + name) for tries in count())
    return next(path for path in paths if not path.exists() or (path.is_file() and _hash(path) in ours))


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
