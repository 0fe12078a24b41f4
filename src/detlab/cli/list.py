"""usage: detlab list [GROUP ...]

Show every option of every config group, a line each. Choose one with GROUP=OPTION.
"""

from collections.abc import Sequence
from pathlib import Path

from detlab.cli.overrides import CONF, groups
from detlab.errors import DetlabError, suggest


def main(arguments: Sequence[str]) -> None:
    for group in arguments or groups():
        if group not in groups():
            raise DetlabError(f"There is no group '{group}'; {suggest(group, groups())}")
        for path in sorted((CONF / group).glob("*.yaml")):
            print(f"{f'{group}={path.stem}':28} {_summary(path)}")
        print()


def _summary(path: Path) -> str:
    """An option's file opens with a comment that describes it."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return next((line[2:] for line in lines if line.startswith("# ") and "@package" not in line), "")
