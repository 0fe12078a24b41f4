"""usage: detlab eval weights=RUN [data=FORMAT data.root=PATH data.val=SPLIT] [KEY=VALUE ...]
       detlab eval predictions=FILE data.root=PATH
       detlab eval predictions=FILE data=coco data.annotations=FILE

Score a run's best checkpoint, by default on its own validation split, or a file in COCO's result format.
`weights=` also takes those that `detlab list weights` shows, with data.root=PATH.
Writes results.json, predictions.json and report.html. `detlab eval --cfg job` shows every setting.
"""

from collections.abc import Sequence
from typing import Any

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import print_scores, short
from detlab.runs import RunFolder
from detlab.sweeps.jobs import require_no_run, run_job


def main(arguments: Sequence[str]) -> None:
    def evaluate(config: dict[str, Any], run: RunFolder) -> None:
        require_no_run(run)
        if results := run_job(config, run):
            _print_summary(results, run)

    run_with_hydra("eval", arguments, evaluate)


def _print_summary(results: dict[str, Any], run: RunFolder) -> None:
    if "per_class" not in results:
        print(
            f"The split has no labels, so nothing was scored. The file to submit is {short(run.predictions)}."
        )
        return
    print()
    print_scores(results)
    print(
        f"\nIn {short(run.path)}: results.json, predictions.json{' and report.html' * run.report.exists()}."
    )
