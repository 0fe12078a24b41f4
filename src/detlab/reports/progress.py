"""Showing how far a long command is: a bar on a terminal, and a line now and then elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich
from rich import progress as bars

from detlab.data.progress import Progress

SECONDS_BETWEEN_LINES = 30


@contextmanager
def shown_progress() -> Iterator[Progress]:
    if not rich.get_console().is_interactive:
        yield _Lines()
        return
    text = bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(
        text, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), transient=True
    ) as bar:
        task = bar.add_task("", visible=False)

        def show(activity: str, done: int, total: int) -> None:
            if activity != bar.tasks[0].description or done < bar.tasks[0].completed:
                bar.reset(task, description=activity, completed=done)
            bar.update(task, completed=done, total=total, visible=done < total)

        yield show


class _Lines:
    def __init__(self) -> None:
        self.last = time.monotonic()

    def __call__(self, activity: str, done: int, total: int) -> None:
        if time.monotonic() - self.last >= SECONDS_BETWEEN_LINES:
            self.last = time.monotonic()
            print(f"{done / total:4.0%}  {activity}", flush=True)
