"""A W&B workspace of the compared runs, saved as a view of their project."""

import re
from collections.abc import Sequence
from typing import Any

from detlab.errors import DetlabError, missing_extra
from detlab.sweeps.compare.comparison import Comparison
from detlab.sweeps.compare.finding import CLASS_PREFIX, Run
from detlab.sweeps.compare.rows import differing_settings, fold_seeds
from detlab.training.wandb_login import import_wandb, why_not_online
from detlab.training.wandb_run import CURVE_FIELDS, CURVES, run_id_file

GROUPS = ("model", "backbone", "neck", "loss", "schedule")


def save_dashboard(comparison: Comparison, title: str) -> str:
    """Returns the view's address."""
    wandb = import_wandb()
    workspace = build_workspace(comparison, title)
    if reason := why_not_online():
        raise DetlabError(
            f"The dashboard needs W&B's server, but {reason}; log in with `wandb login`, go online and try again."
        )
    try:
        workspace.entity = workspace.entity or wandb.Api().settings["entity"] or wandb.Api().default_entity
        return str(workspace.save().url)
    except Exception as error:  # the client has no one class for what a server refuses
        raise DetlabError(
            f"W&B did not save the dashboard ({error}); check the login, and upload offline runs first with "
            "`wandb sync SWEEP/*/wandb`."
        ) from error


def build_workspace(comparison: Comparison, title: str) -> Any:
    """Its entity is empty where the runs went to the user's default one."""
    import_wandb()
    try:
        import wandb_workspaces.workspaces as ws
    except ModuleNotFoundError as error:
        raise missing_extra("--wandb", "dashboard") from error

    runs = [run for run in comparison.runs if run_id_file(run.folder).exists()]
    places = {(_logger(run).get("entity") or "", _logger(run).get("project")) for run in runs}
    if len(places) != 1:
        cause = "lie in several W&B projects" if places else "were not logged to W&B"
        raise DetlabError(f"These runs {cause}; compare runs of one project, or leave out --wandb.")
    [(entity, project)] = places
    ids = [run_id_file(run.folder).read_text() for run in runs]
    # A class's AP is only in a table there.
    score = "mAP" if comparison.score.startswith(CLASS_PREFIX) else comparison.score
    return ws.Workspace(
        entity=str(entity),
        project=str(project),
        name=re.sub(r"[^\w ,.-]", " ", title),  # the client refuses symbols, such as = and +
        sections=[ws.Section(name, panels, is_open=True) for name, panels in _panels(score, runs).items()],
        runset_settings=ws.RunsetSettings(
            filters=ws.And(ws.Metric("ID").isin(ids)), order=[ws.Ordering(ws.Summary(score), ascending=False)]
        ),
    )


def _logger(run: Run) -> dict[str, Any]:
    return dict(run.config.get("logger", {}))


def _panels(score: str, runs: Sequence[Run]) -> dict[str, list[Any]]:
    import wandb_workspaces.reports.v2 as wr

    def axis(key: str) -> Any:
        is_group = any(key in run.facts.choices for run in runs)
        return wr.ParallelCoordinatesPlotColumn(wr.Config(f"choices.{key}" if is_group else key), key)

    against = {"fps": "FPS", "params": "parameters", "gflops": "GFLOPs"}
    curves = dict.fromkeys([f"val/{score}", "val/mAP", "val/AP50", "train/loss", "train/lr"])
    precision = wr.CustomChart.from_table(f"{CURVES}_table", CURVE_FIELDS, {"title": "PR at IoU 0.5"})
    precision.chart_name = "wandb/line/v0"
    return {
        "Accuracy against cost": [
            wr.ScatterPlot(
                title=f"{score} against {name}", x=wr.SummaryMetric(key), y=wr.SummaryMetric(score)
            )
            for key, name in against.items()
        ],
        "Ablation": [
            wr.ParallelCoordinatesPlot(
                title=f"From the parts to {score}",
                columns=[
                    *map(axis, dict.fromkeys([*GROUPS, *differing_settings(fold_seeds(runs))])),
                    *(wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric(key)) for key in ("fps", score)),
                ],
            )
        ],
        "Curves": [*(wr.LinePlot(title=key, x="epoch", y=[key]) for key in curves), precision],
    }
