"""The dashboard, as a stand-in server on loopback receives it."""

import json
import sys
from functools import reduce

import pytest

from detlab.errors import DetlabError
from detlab.files import write_text
from detlab.runs import RunFolder
from detlab.sweeps.dashboard import build_workspace
from detlab.training.wandb_run import run_id_file
from tests import commands
from tests.sweeps.compare.fabricated import compared, write_run
from tests.wandb_files import logged_runs
from tests.wandb_server import ENTITY, wandb_server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")


def write_logged_run(folder, **settings):
    write_text(run_id_file(write_run(folder, settings=settings)), f"id{folder.name}")


def test_every_panel_refers_to_a_key_that_a_real_run_logs(tmp_path):
    sweep = tmp_path / "lr=1+1"
    commands.detlab(tmp_path, "train", *commands.TINY, "trainer.max_epochs=1", f"hydra.run.dir={sweep / '0'}")
    [logged] = logged_runs(sweep)
    [real] = compared(sweep).runs
    twin = RunFolder(sweep / "1")
    twin.write_config(real.config | {"time": "5m", "schedule": real.config["schedule"] | {"lr": 0.1}})
    twin.write_results(real.folder.read_results())
    write_text(run_id_file(twin), "twin")
    with wandb_server() as server:
        output = commands.detlab(tmp_path, "compare", sweep, "--wandb", **server.variables())

    [view] = server.views
    assert f"The dashboard is at {server.url}/{ENTITY}/detlab?nw=" in output
    assert (view["entityName"], view["projectName"]) == (ENTITY, logged.project)
    spec = json.loads(view["spec"])["section"]
    assert logged.id in json.dumps(spec["runSets"][0]["filters"])

    panels = [panel for section in spec["panelBankConfig"]["sections"] for panel in section["panels"]]
    used = [keys_of(panel) for panel in panels]
    assert used[0] == ["summary:fps", "summary:mAP"]
    groups = [f"config:choices.value.{group}" for group in ("model", "backbone", "neck", "loss", "schedule")]
    swept = {"config:time.value", "config:schedule.value.lr"}
    assert {*groups, *swept, "summary:fps", "summary:mAP"} in map(set, used)
    assert ["history:epoch", "history:val/mAP"] in used
    assert [key for keys in used for key in keys if not is_logged(key, logged)] == []


def keys_of(panel):
    config = panel["config"]
    match panel["viewType"]:
        case "Scatter Plot":
            return [config["xAxis"], config["yAxis"]]
        case "Parallel Coordinates Plot":
            return [column["accessor"] for column in config["columns"]]
        case "Run History Line Plot":
            return [f"history:{key}" for key in (config["xAxis"], *config["metrics"])]
        case "Vega2":
            fields = {field["name"]: field for field in config["userQuery"]["queryFields"][0]["fields"]}
            [table] = fields["summaryTable"]["args"]
            return [f"table:{table['value']}.{column}" for column in config["fieldSettings"].values()]
    raise AssertionError(f"This test does not know a {panel['viewType']}")


def is_logged(key, logged):
    section, _, name = key.partition(":")
    if section == "config":
        *parents, last = name.replace(".value", "", 1).split(".")
        return last in reduce(dict.get, parents, logged.config)
    if section == "table":
        table, column = name.split(".")
        return column in logged.table(table)[0]
    return any(name in row for row in (logged.history if section == "history" else [logged.summary]))


@pytest.mark.parametrize(
    ("key", "status", "message"), [(None, 200, "nobody is logged in"), ("f" * 40, 403, "W&B did not save")]
)
def test_without_the_server_the_report_is_still_written(tmp_path, key, status, message):
    write_logged_run(tmp_path / "sweep" / "0")
    with wandb_server() as server:
        server.status["POST"] = status
        output = commands.detlab(tmp_path, "compare", "sweep", "--wandb", status=1, **server.variables(key))
    assert message in output
    assert "Traceback" not in output
    assert (tmp_path / "sweep" / "report.html").exists()


def test_runs_of_no_project_or_of_two_are_refused(tmp_path):
    write_run(tmp_path / "unlogged")
    with pytest.raises(DetlabError, match="were not logged to W&B"):
        build_workspace(compared(tmp_path), "sweep")
    for name in "ab":
        write_logged_run(tmp_path / name, **{"logger.project": name})
    with pytest.raises(DetlabError, match="several W&B projects"):
        build_workspace(compared(tmp_path), "sweep")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    write_logged_run(tmp_path)
    monkeypatch.setitem(sys.modules, "wandb_workspaces.workspaces", None)
    with pytest.raises(DetlabError, match=r"\.\[dashboard\]"):
        build_workspace(compared(tmp_path), "sweep")
