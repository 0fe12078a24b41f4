"""usage: detlab list [GROUP ...]

Show every option of every config group, a line each, and the published weights. Choose one with GROUP=OPTION.
"""

from collections.abc import Sequence

from detlab.errors import DetlabError, suggest
from detlab.options import groups, installed, summaries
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
        for name, summary in summaries(group).items():
            print(f"{f'{group}={name}':28} {summary}")
        for name, part in installed(group).items():
            print(f"{f'{group}={name}':28} From {part.module}.")
        print()
