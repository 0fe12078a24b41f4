"""One W&B run for each job: online when the user is logged in and the server answers, and otherwise offline."""

import logging
import os
import secrets
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from detlab.files import write_text
from detlab.runs import RunFolder
from detlab.training.config import LoggerSettings

log = logging.getLogger(__name__)

SERVER_TIMEOUT = 5  # seconds


@contextmanager
def wandb_run(settings: LoggerSettings, run: RunFolder, config: dict[str, Any]) -> Iterator[Any]:
    """Yields the run, or None if W&B is disabled, and always finishes it with the job's true outcome."""
    mode = os.environ.get("WANDB_MODE", "auto") if settings.mode == "auto" else settings.mode
    if mode == "disabled":
        yield None
        return
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # read when wandb is imported
    started = _start(settings, run, config, mode)
    started.define_metric("*", step_metric="step")
    exit_code = 1
    try:
        yield started
        exit_code = 0
    finally:
        started.finish(exit_code=exit_code)


def _start(settings: LoggerSettings, run: RunFolder, config: dict[str, Any], mode: str) -> Any:
    import wandb

    id_file = run.path / "wandb" / "run_id"
    if not id_file.exists():
        write_text(id_file, secrets.token_hex(6))

    def init(online: bool) -> Any:
        return wandb.init(
            id=id_file.read_text(),
            resume="allow" if online else None,
            mode="online" if online else "offline",
            dir=run.path,
            project=settings.project,
            entity=settings.entity,
            group=settings.group,
            name=settings.name or run.path.resolve().name,
            tags=settings.tags,
            config=config,
            allow_val_change=True,
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                save_code=False,
                init_timeout=6 * SERVER_TIMEOUT,
                x_save_requirements=False,
                # Reading these asks a cloud's metadata server, and an offline run must open no connection.
                x_disable_stats=not online,
                x_disable_machine_info=not online,
            ),
        )

    reason = "as asked" if mode in ("offline", "dryrun") else _why_not_online()
    if reason is None:
        try:
            started = init(online=True)
            log.info("W&B: %s", started.url)
            return started
        except wandb.errors.Error as error:
            reason = f"as the server refused the run ({error})"
    log.info("W&B is offline, %s; `wandb sync` uploads the run later.", reason)
    return init(online=False)


def _why_not_online() -> str | None:
    import wandb

    server = wandb.setup(wandb.Settings(silent=True)).settings.base_url
    try:
        if not wandb.login(prompt=False, verify=False):
            return "as nobody is logged in"
    except wandb.errors.Error as error:
        return f"as the stored login is not usable ({error})"
    # W&B's client would retry a dead server for minutes.
    try:
        urllib.request.urlopen(server, timeout=SERVER_TIMEOUT).close()
    except urllib.error.HTTPError as error:
        return f"as {server} is failing" if error.code >= 500 else None
    except OSError:
        return f"as {server} does not answer"
    return None


def log_results(started: Any, results: dict[str, Any], run: RunFolder, images: bool) -> None:
    """The summary holds the best checkpoint's figures, under the names that results.json gives them."""
    import wandb

    counts, ap50 = results["per_class_objects"], results["per_class_AP50"]
    classes = [[name, ap, ap50[name], counts[name]] for name, ap in results["per_class"].items()]
    curves = [[name, i / 100, p] for name, curve in results["pr_curves"].items() for i, p in enumerate(curve)]
    curve_table = wandb.Table(["class", "recall", "precision"], curves)
    media = {
        "per_class": wandb.Table(["class", "AP", "AP50", "objects"], classes),
        "pr_curves": wandb.plot.line(
            curve_table, "recall", "precision", stroke="class", title="PR at IoU 0.5"
        ),
    }
    if images:
        media["samples"] = [wandb.Image(str(path)) for path in sorted(run.samples.glob("*.jpg"))]
    started.log(media)
    figures = {name: value for name, value in results.items() if isinstance(value, int | float)}
    # Left alone, W&B would show the last epoch's validation beside the best one's figures.
    validation = {f"val/{name}": value for name, value in figures.items() if f"val/{name}" in started.summary}
    started.summary.update(figures | validation)
