"""Running `train -m`, and its closing table."""

import logging
from collections.abc import Sequence
from typing import Any

from detlab.cli.console import command_line, print_table, short
from detlab.cli.overrides import key_of
from detlab.errors import DetlabError, Interrupted
from detlab.sweeps.folders import Job
from detlab.sweeps.scheduling import SETTLED
from detlab.sweeps.supervisor import LOG_FILE
from detlab.sweeps.sweep import Outcome, Sweep, run_sweep

log = logging.getLogger(__name__)


def run_and_report(sweep: Sweep, arguments: Sequence[str]) -> None:
    log.info("The sweep's folder is %s. Each job's output goes to its own %s.", short(sweep.path), LOG_FILE)
    outcome = run_sweep(sweep)
    print()
    _print_jobs(outcome, searched=bool(sweep.settings.trials))
    for job in outcome.with_status("skipped"):
        print(f"\n{job.name} was skipped: {outcome.results[job]['reason']}")
    for job in outcome.with_status("failed"):
        print(f"\n{job.name} failed: {outcome.results[job]['error']}\n  {short(job.run.traceback)}")

    unfinished = len(outcome.results) - len(outcome.with_status(*SETTLED))
    if unfinished or outcome.stopped_by:
        kept = [argument for argument in arguments if key_of(argument) != "hydra.sweep.dir"]
        print(
            f"\nTo do what is unfinished:\n  {command_line('train', *kept, f'hydra.sweep.dir={short(sweep.path)}')}"
        )
    if outcome.with_status("finished"):
        print(
            f"\nNext, to compare the runs:\n  {command_line('compare', str(short(sweep.path)))}", flush=True
        )
    if outcome.stopped_by:
        raise Interrupted(outcome.stopped_by)
    if unfinished:
        failed = len(outcome.with_status("failed"))
        count = f"{failed or unfinished} of {len(outcome.results)} jobs"
        raise DetlabError(f"{count} {'failed' if failed else 'did not finish'}; see above.")


def _print_jobs(outcome: Outcome, searched: bool) -> None:
    """A grid's names say what varies. A search's don't, so its table does, with the best trial first."""
    jobs = list(outcome.results)
    metrics = list(dict.fromkeys(job.config["metric"] for job in jobs))
    keys = list(jobs[0].varied) if searched and jobs else []
    if searched:
        jobs.sort(key=lambda job: -outcome.results[job].get(job.config["metric"], -1))

    def row(job: Job, results: dict[str, Any]) -> list[str]:
        formats = dict.fromkeys(metrics, ".4f") | {"fps": ".1f", "train_seconds": ".0f"}
        figures = [format(results[name], spec) if name in results else "" for name, spec in formats.items()]
        return [job.name, *(job.varied[key] for key in keys), results["status"], *figures]

    print_table(
        ["job", *keys, "status", *metrics, "FPS", "seconds"], [row(j, outcome.results[j]) for j in jobs]
    )
