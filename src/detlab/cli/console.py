"""Printing. Users' text is never read as markup, and lines are never wrapped, so commands can be copied."""

import io
import logging
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detlab.sweeps.placement import is_first

MOST_CLASSES = 30  # in a printed table; results.json has them all


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through sys.stdout as it is now, which a progress bar replaces so as to stay below what is printed.
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), flush=True)


def show_logs() -> None:
    """Print what the package logs. Of a job's several ranks, only the first speaks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name must not crash a Windows pipe
    logger = logging.getLogger("detlab")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO if is_first() else logging.ERROR)


def short(path: Path) -> Path:
    """Relative to the working folder, if it lies within."""
    path = path.absolute()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def command_line(*words: str) -> str:
    """A detlab command that can be pasted into the user's shell."""
    program = "detlab" if shutil.which("detlab") else str(short(Path(sys.executable).with_name("detlab")))
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([program, *words])


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is text, and the others are figures."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print(
            "  ".join(
                ["", row[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))]
            )
        )


def print_scores(results: Mapping[str, Any]) -> None:
    """The headline figures, then those of each class, the weakest first."""
    if recalls := [
        [name, f"{value:.4f}"] for name, value in results.items() if name.startswith("proposals/")
    ]:
        print_table(["figure", "value"], recalls)
        return
    headlines = [name for name in results if name.rpartition("/")[2] in ("mAP", "AP50", "AP75")]
    print("  " + "   ".join(f"{name} {results[name]:.4f}" for name in headlines) + "\n")
    per_class, counts = results["per_class"], results["per_class_objects"]
    names = sorted(counts, key=lambda name: per_class.get(name, 2))
    rows = [
        [
            name,
            str(counts[name]),
            *(f"{ap[name]:.3f}" if name in ap else "n/a" for ap in (per_class, results["per_class_AP50"])),
        ]
        for name in names[:MOST_CLASSES]
    ]
    print_table(["class", "objects", "AP", "AP50"], rows)
    if len(names) > MOST_CLASSES:
        print(f"  and {len(names) - MOST_CLASSES} more in results.json")
    for split, facts in results["dataset"].items():
        if facts["subset"]:
            print(f"  The {split} split was limited to {facts['images']} images.")
