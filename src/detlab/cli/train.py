"""usage: detlab train [KEY=VALUE ...]        (or: python train.py ...)

Train a detector. With no dataset named, it learns generated shapes.

  detlab train model=retinanet neck=fpn
  detlab train data.root=PATH backbone=resnet18 data.size=320 time=5m
  detlab train experiment=retinanet_coco data.root=PATH trainer.devices=8
  detlab train weights=facebook/detr-resnet-50 data.root=PATH
  detlab train resume=outputs/RUN
  detlab train -m neck=fpn,none seed=0,1,2
  detlab train sweep=optuna box_loss=smooth_l1,giou

`detlab list` shows the options of each group, and `detlab train --cfg job` every setting.
"""

from collections.abc import Sequence
from typing import Any

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import command_line, print_scores, short
from detlab.cli.overrides import key_of
from detlab.cli.resume import resumed_run, undone_if_refused
from detlab.errors import Interrupted
from detlab.runs import RunFolder
from detlab.sweeps.jobs import require_no_run, run_job
from detlab.sweeps.placement import is_first, place, restarted


def main(arguments: Sequence[str]) -> None:
    if "resume" in map(key_of, arguments):
        config, run = resumed_run(arguments)
        with undone_if_refused(run):
            _train(config, run)
    else:
        run_with_hydra("train", arguments, _start, lambda sweep: _sweep(sweep, arguments))


def _sweep(sweep: Any, arguments: Sequence[str]) -> None:
    from detlab.cli.sweep import run_and_report

    run_and_report(sweep, arguments)


def _start(config: dict[str, Any], run: RunFolder) -> None:
    # A scheduler that restarts a job repeats its command, which then means "go on".
    if not (restarted() and run.config.exists() and run.read_config() == place(config)[0]):
        require_no_run(run)
    _train(config, run)


def _train(config: dict[str, Any], run: RunFolder) -> None:
    try:
        results = run_job(config, run)
    except Interrupted:
        if is_first() and run.last.exists():
            print(f"\nInterrupted. To go on:\n  {command_line('train', f'resume={short(run.path)}')}")
        raise
    if results:
        _print_summary(results, run)


def _print_summary(results: dict[str, Any], run: RunFolder) -> None:
    folder, timing = short(run.path), results["timing"]
    print(
        f"\nTrained {results['epochs']:.3g} epochs in {results['train_seconds']:.0f} s. The best checkpoint has:\n"
    )
    print_scores(results)
    print(
        f"\n  {results['params'] / 1e6:.1f}M parameters, {results['gflops']:.1f} GFLOPs, "
        f"{results['fps']:.1f} FPS ({timing['device']}, {timing['precision']})"
        f"\n\nIn {folder}: results.json, curves.png, {'learned.png, ' * run.learned.exists()}samples/ and "
        "checkpoints/. Next, to see where it goes wrong:"
        f"\n  {command_line('eval', f'weights={folder}')}"
        "\nto use it:"
        f"\n  {command_line('predict', f'weights={folder}', 'source=PATH')}"
        "\nor to train on your own images:"
        f"\n  {command_line('train', 'experiment=fast', 'data.root=PATH')}"
    )
