"""usage: detlab check data.root=PATH [data=FORMAT] [data.size=512] [max_dets=100] [KEY=VALUE ...]

Count a dataset's images and boxes, decode every image, and list what is wrong, file by file.
Writes results.json, report.html and contact_sheet.jpg, and nothing into the dataset.
Every split is read, unless data.train or data.val names some. `detlab check --cfg job` shows every setting.
"""

import tempfile
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import PositiveInt

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import print_table, short
from detlab.cli.overrides import key_of, outputs_lie_in_dataset
from detlab.data.check.inspection import Inspection, inspect_dataset
from detlab.data.settings import DataSettings
from detlab.errors import DetlabError
from detlab.reports.check import by_kind, figures, write_report, write_sheet
from detlab.reports.progress import shown_progress
from detlab.runs import RunFolder
from detlab.settings import Settings
from detlab.sweeps.jobs import recorded, require_no_run

SHEET = "contact_sheet.jpg"
FOR_TRAINING_ONLY = (
    *("batch_size", "workers", "repeat_threshold", "epochs", "labelled_images", "labelled_ratio"),
    *("limit_train", "limit_val", "split_seed", "skip_unreadable"),
)


class CheckConfig(Settings):
    command: Literal["check"]
    choices: dict[str, str]
    max_dets: PositiveInt
    data: DataSettings


def main(arguments: Sequence[str]) -> None:
    for key in FOR_TRAINING_ONLY:
        if f"data.{key}" in map(key_of, arguments):
            raise DetlabError(f"data.{key} does nothing in a check, which reads every image; leave it out.")
    if outputs_lie_in_dataset(arguments):  # where a contact sheet could be taken for one of its images
        arguments = [*arguments, f"hydra.run.dir={tempfile.mkdtemp(prefix='detlab-check-')}"]
    run_with_hydra("check", arguments, _check)


def _check(values: dict[str, Any], run: RunFolder) -> None:
    config = CheckConfig.parse(values)
    data = config.data
    require_no_run(run)
    with recorded(values, run) as results:
        with shown_progress() as progress:
            inspection = inspect_dataset(data, data.resize_rule, config.max_dets, progress)
        results |= figures(inspection) | {"choices": config.choices | {"data": inspection.format}}
        sheet = write_sheet(run.path / SHEET, inspection)
        write_report(
            run.report, inspection, results, sheet, str(data.root or data.annotations or data.format)
        )
    _print_summary(inspection, results)
    print(f"\nIn {short(run.path)}: report.html{f', {SHEET}' * bool(sheet)} and results.json.")


def _print_summary(inspection: Inspection, results: dict[str, Any]) -> None:
    print()
    rows = [
        [name, f"{split['images']:,}", f"{split['boxes']:,}"] for name, split in results["splits"].items()
    ]
    print_table(["split", "images", "boxes"], rows)
    names = results["classes"]
    print(f"\n  Classes ({len(names):,}): {', '.join(names[:10])}{', ...' * (len(names) > 10)}")
    if sizes := results["box_sizes"]["input"]:
        print(
            f"  At data.size={inspection.resize.size}, nine boxes in ten measure {sizes['p5']:.0f} to "
            f"{sizes['p95']:.0f} pixels, and the median {sizes['p50']:.0f}."
        )
    print("\nProblems, with the first of each kind:" if inspection.problems else "\nNo problems found.")
    for kind, problems in by_kind(inspection.problems).items():
        print(f"  {kind} ({len(problems):,}): {problems[0].message}")
