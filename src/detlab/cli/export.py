"""usage: detlab export weights=RUN [format=onnx|openvino] [int8=true] [KEY=VALUE ...]

Write a model that runs without detlab or PyTorch, and check it against the original on validation images.
INT8 is calibrated on training images. The result works as weights= in eval, predict and bench.
`detlab export --cfg job` shows every setting.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import command_line, short
from detlab.runs import RunFolder
from detlab.sweeps.jobs import require_no_run, require_unused, require_values, run_rank


def main(arguments: Sequence[str]) -> None:
    run_with_hydra("export", arguments, _export)


def _export(config: dict[str, Any], run: RunFolder) -> None:
    require_values(config, weights="outputs/RUN")
    require_no_run(run)
    require_unused(*run.path.glob("model.*"), run.path / "origin.json")
    results = run_rank(config, run)
    path, check = short(Path(results["path"])), results["check"]
    verdict = (
        f"{check['found_again']:.1%} of the {check['detections']} best detections are the same, "
        f"to within {check['box_pixels']:.2g} pixels and {check['score']:.2g} in score"
        if check["detections"]
        else "neither it nor the original finds anything, so the check says little"
    )
    print(
        f"\nWrote {path}. On {check['images']} images, {verdict}.\n\nTo score it and to time it:"
        f"\n  {command_line('eval', f'weights={path}')}\n  {command_line('bench', f'weights={path}')}"
    )
