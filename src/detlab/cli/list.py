"""usage: detlab list [GROUP ...]

Show every option of every config group, a line each, and the published weights. Choose one with GROUP=OPTION.
"""

from collections.abc import Sequence
from pathlib import Path

from detlab.cli.overrides import CONF, groups
from detlab.errors import DetlabError, suggest
from detlab.weights.published.catalogue import CATALOGUE


def main(arguments: Sequence[str]) -> None:
    known = [*groups(), "weights"]
    for group in arguments or known:
        if group not in known:
            raise DetlabError(f"There is no group '{group}'; {suggest(group, known)}")
        for name, entry in CATALOGUE.items() if group == "weights" else ():
            print(
                f"{f'weights={name}':38} model={entry.model} on COCO, from {entry.publisher} ({entry.licence})."
            )
        for path in sorted((CONF / group).glob("*.yaml")):
            print(f"{f'{group}={path.stem}':28} {_summary(path)}")
        print()


def _summary(path: Path) -> str:
    """An option's file opens with a comment that describes it."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return next((line[2:] for line in lines if line.startswith("# ") and "@package" not in line), "")
