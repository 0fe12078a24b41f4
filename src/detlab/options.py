"""The options of the config groups: the files of conf/, and the parts that other packages have installed."""

import re
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

# conf/ lies inside the package in a wheel, and at the top of a checkout.
_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def groups() -> list[str]:
    return sorted(folder.name for folder in CONF.iterdir() if folder.is_dir() and folder.name != "hydra")


@cache
def summaries(group: str) -> dict[str, str]:
    """Each built-in option's description, which is the comment that opens its file."""
    found = {}
    for path in sorted((CONF / group).glob("*.yaml")):
        lines = path.read_text(encoding="utf-8").splitlines()
        found[path.stem] = next(
            (line[2:] for line in lines if line.startswith("# ") and "@package" not in line), ""
        )
    return found


def installed(group: str) -> dict[str, EntryPoint]:
    """The options that other packages add, as entry points."""
    found = _entry_points().select(group=f"detlab.{'formats' if group == 'data' else group}")
    return {entry.name: entry for entry in found if entry.name not in summaries(group)}


_entry_points = cache(entry_points)


def year_of(model: str) -> int | None:
    """Of the paper that the model's description cites. A size of a design, such as ssd512, has the design's."""
    for option in sorted(summaries("model"), key=len, reverse=True):
        if model.startswith(option) and (cited := re.search(r"(\d{4})\)", summaries("model")[option])):
            return int(cited[1])
    return None
