"""One W&B run for each job: online when the user is logged in and the server answers, and otherwise offline.

The run folder is the record, and W&B only gets a copy. So nothing that W&B does can stop or stall the training.
"""

import logging
import os
import secrets
import shlex
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from detlab.errors import DetlabError, Interrupted
from detlab.files import write_text
from detlab.runs import RunFolder
from detlab.training.wandb_login import import_wandb, why_not_online

if TYPE_CHECKING:
    from detlab.training.config import LoggerSettings

log = logging.getLogger(__name__)

START_TIMEOUT, UPLOAD_TIMEOUT, GRACE = 30, 60, 5  # seconds
CURVE_CLASSES = (
    20  # the commonest; W&B cuts a table off at 10,000 rows, and a chart is unreadable long before
)
CURVES = "pr_curves"
CURVE_FIELDS = {"x": "recall", "y": "precision", "stroke": "class"}


class WandbRun:
    """Makes W&B's calls in order, on a thread of their own. After one has failed, the rest are dropped."""

    def __init__(self, client: Any, folder: Path) -> None:
        self.client, self._folder = client, folder
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="wandb", daemon=True)
        self._thread.start()

    def send(self, call: Callable[[], object]) -> None:
        if self._thread.is_alive():
            self._calls.put(call)

    def log(self, row: dict[str, float]) -> None:
        self.send(lambda: self.client.log(row))

    def finish(self, exit_code: int) -> None:
        self.send(lambda: self.client.finish(exit_code=exit_code))
        self._calls.put(None)
        try:
            self._thread.join(UPLOAD_TIMEOUT + GRACE)
        except KeyboardInterrupt, Interrupted:
            # The job's outcome is settled, and it ends as soon as that is written down.
            self._give_up("it was interrupted")
        else:
            if self._thread.is_alive():
                self._give_up("it does not respond")
        _stop_service(exit_code)

    def _serve(self) -> None:
        try:
            while call := self._calls.get():
                call()
        except Exception as error:
            self._give_up(f"it failed ({_one_line(error)})")

    def _give_up(self, cause: str) -> None:
        command = (
            "" if self.client.offline else f" `{_sync_command(self._folder, '--include-online')}` sends it."
        )
        log.warning(
            "W&B may lack part of this run, as %s. The run's own files are not affected.%s", cause, command
        )


def run_id_file(run: RunFolder) -> Path:
    return run.path / "wandb" / "run_id"


@contextmanager
def wandb_run(settings: LoggerSettings, run: RunFolder, config: dict[str, Any]) -> Iterator[WandbRun | None]:
    """Yields the run, or None without W&B, and always finishes it with the job's exit code."""
    started = _start(settings, run, config)
    exit_code = 1
    try:
        yield started
        exit_code = 0
    except (Interrupted, KeyboardInterrupt) as interruption:
        exit_code = 128 + getattr(interruption, "signal_number", signal.SIGINT)
        raise
    finally:
        if started:
            started.finish(exit_code)


def _start(settings: LoggerSettings, run: RunFolder, config: dict[str, Any]) -> WandbRun | None:
    if settings.mode == "disabled" or (
        settings.mode == "auto" and os.environ.get("WANDB_MODE") == "disabled"
    ):
        return None
    wandb = import_wandb()
    try:
        wandb.Settings(project=settings.project, run_tags=settings.tags)
    except (wandb.errors.UsageError, ValueError) as error:
        cause = error.errors()[0]["ctx"]["error"] if hasattr(error, "errors") else error
        raise DetlabError(f"W&B refuses logger.project or logger.tags ({cause}); change it.") from error
    try:
        client = _connect(settings, run, config)
        if client is None:
            return None
        client.define_metric("train/*", step_metric="step")
        # Left alone, W&B would show the last epoch's validation beside the best one's figures.
        client.define_metric("val/*", step_metric="step", summary="none")
    except Exception as error:
        log.warning("This run goes on without W&B, which failed to start (%s).", _one_line(error))
        _stop_service(1)
        return None
    return WandbRun(client, run_id_file(run).parent)


def _connect(settings: LoggerSettings, run: RunFolder, config: dict[str, Any]) -> Any:
    wandb, id_file = import_wandb(), run_id_file(run)
    # Under `auto`, W&B's own setting holds, be it from WANDB_MODE or from `wandb offline`.
    own = {} if settings.mode == "auto" else {"mode": settings.mode}
    if wandb.setup(wandb.Settings(silent=True, **own)).settings.mode == "disabled":
        return None
    if not id_file.exists():
        write_text(id_file, secrets.token_hex(6))

    def init(mode: str, **more: Any) -> Any:
        return wandb.init(
            id=id_file.read_text(),
            resume="allow",
            mode=mode,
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
                symlink=False,  # a copy that followed `latest-run` would be synced twice
                x_save_requirements=False,
                init_timeout=START_TIMEOUT,
                finish_timeout=UPLOAD_TIMEOUT,
                finish_timeout_raises=True,
                **more,
            ),
        )

    reason = why_not_online()
    parts = id_file.parent.glob("offline-run-*/*.wandb")
    if not reason and not all(part.with_suffix(".wandb.synced").exists() for part in parts):
        reason = "this run's earlier part has yet to be uploaded"  # and would then follow the later one
    if not reason:
        try:
            client = init("online")
            log.info("W&B: %s", client.url)
            return client
        except wandb.errors.Error as error:
            reason = f"the server did not take the run ({_one_line(error)})"
            _stop_service(1)  # which would hold on to the run's id
    log.info("W&B is offline, as %s. To upload the run later: %s", reason, _sync_command(id_file.parent))
    # Reading the machine's statistics may ask a cloud's metadata server, and an offline run opens no connection.
    return init("offline", x_disable_stats=True, x_disable_machine_info=True)


def _stop_service(exit_code: int) -> None:
    """End W&B's helper process now, as its hook at exit would wait without a limit."""

    def stop() -> None:
        with suppress(Exception, SystemExit):  # a helper that is dead already raises either
            import_wandb().teardown(exit_code)

    stopping = threading.Thread(target=stop, daemon=True)
    stopping.start()
    stopping.join(GRACE)


def _sync_command(folder: Path, *flags: str) -> str:
    inside = folder.is_relative_to(Path.cwd())
    return shlex.join(["wandb", "sync", *flags, str(folder.relative_to(Path.cwd()) if inside else folder)])


def _one_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def log_results(started: WandbRun, results: dict[str, Any], run: RunFolder, images: bool) -> None:
    """The summary holds the best checkpoint's figures, under the names that results.json gives them."""
    wandb, client = import_wandb(), started.client
    figures = {name: value for name, value in results.items() if isinstance(value, int | float)}
    figures |= {f"timing/{name}": results["timing"][name] for name in ("device", "precision")}
    counts, ap50, curves = results["per_class_objects"], results["per_class_AP50"], results["pr_curves"]
    classes = [[name, ap, ap50[name], counts[name]] for name, ap in results["per_class"].items()]
    commonest = sorted(curves, key=lambda name: -counts[name])[:CURVE_CLASSES]
    points = [[name, i / 100, precision] for name in commonest for i, precision in enumerate(curves[name])]

    def table(key: str, columns: list[str], rows: list[list[Any]]) -> Any:
        # As a file of the run. W&B would make it an artifact, which waits outside the run's folder, and is
        # lost when that is copied to another machine to be synced.
        made = wandb.Table(columns, rows)
        made.bind_to_run(client, key, "summary")
        return made

    def log_media() -> None:
        curve_table = table(f"{CURVES}_table", ["class", "recall", "precision"], points)
        media = {
            "per_class": table("per_class", ["class", "AP", "AP50", "objects"], classes),
            CURVES: wandb.plot.line(curve_table, **CURVE_FIELDS, title="PR at IoU 0.5"),
        }
        if images:
            media["samples"] = [wandb.Image(str(path)) for path in sorted(run.samples.glob("*.jpg"))]
        client.log(media)

    started.send(lambda: client.summary.update(figures))
    started.send(log_media)
