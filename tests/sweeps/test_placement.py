import os

import pytest

from detlab.errors import DetlabError
from detlab.sweeps.placement import is_first, place

TORCHRUN = {"RANK": 5, "LOCAL_RANK": 1, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4, "GROUP_RANK": 1}
SECOND_NODE = {
    "SLURM_JOB_ID": 123,
    "SLURM_JOB_NUM_NODES": 2,
    "SLURM_NODEID": 1,
    "SLURM_JOB_NODELIST": "rack[2-3]-gpu[07,09-12],login1",
}
TASK_PER_RANK = SECOND_NODE | {"SLURM_NTASKS": 4, "SLURM_PROCID": 3, "SLURM_LOCALID": 1}
TASK_PER_NODE = SECOND_NODE | {"SLURM_NTASKS": 2, "SLURM_PROCID": 1, "SLURM_LOCALID": 0}


@pytest.fixture
def placed(monkeypatch):
    def under(variables, devices=1, num_nodes=1):
        monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
        config, places = place({"trainer": {"devices": devices, "num_nodes": num_nodes}})
        return (config["trainer"]["devices"], config["trainer"]["num_nodes"]), places

    return under


def column(places, name):
    return [own[name] for own in places]


def test_without_a_launcher_every_rank_is_ours_and_they_meet_on_loopback(placed):
    _, places = placed({"MASTER_ADDR": "left-over"}, devices=3)
    assert column(places, "RANK") == column(places, "LOCAL_RANK") == ["0", "1", "2"]
    assert {(own["MASTER_ADDR"], own["WORLD_SIZE"]) for own in places} == {("127.0.0.1", "3")}
    assert len(set(column(places, "MASTER_PORT"))) == 1


def test_torchrun_gives_the_counts(placed):
    assert placed(TORCHRUN) == placed(TORCHRUN, devices=4, num_nodes=2) == ((4, 2), [{}])
    assert not is_first()


def test_a_slurm_task_for_each_rank_gets_torchruns_variables(placed):
    counts, (own,) = placed(TASK_PER_RANK | {"SLURM_CPUS_PER_TASK": 6})
    assert counts == (2, 2)
    assert own == {
        **{"RANK": "3", "LOCAL_RANK": "1", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "GROUP_RANK": "1"},
        **{"MASTER_ADDR": "rack2-gpu07", "MASTER_PORT": "15123", "OMP_NUM_THREADS": "6"},
    }


def test_a_slurm_task_for_each_node_starts_that_nodes_ranks(placed):
    counts, places = placed(TASK_PER_NODE | {"MASTER_ADDR": "chosen"}, devices=2)
    assert (counts, column(places, "RANK"), column(places, "LOCAL_RANK")) == ((2, 2), ["2", "3"], ["0", "1"])
    assert {(own["MASTER_ADDR"], own["WORLD_SIZE"]) for own in places} == {("chosen", "4")}
    assert not is_first()


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": 4, "SLURM_PROCID": 0, "ENVIRONMENT": "BATCH"},
        {"SLURM_NTASKS": 4},
        {"SLURM_NTASKS": 4, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1},
    ],
    ids=["batch script", "salloc", "one task of a larger allocation"],
)
def test_a_lone_process_in_an_allocation_waits_for_no_other_task(placed, variables):
    counts, places = placed(variables, devices=2)
    assert (counts, column(places, "RANK")) == ((2, 1), ["0", "1"])


@pytest.mark.parametrize(
    ("variables", "asked", "message"),
    [
        (TORCHRUN, {"devices": 8}, "trainer.devices=8, but torchrun .* set trainer.devices=4"),
        (TASK_PER_RANK, {"num_nodes": 3}, "trainer.num_nodes=3, but srun .* set trainer.num_nodes=2"),
        (TASK_PER_RANK | {"SLURM_NTASKS": 5}, {}, "unevenly"),
        ({}, {"num_nodes": 2}, "needs a launcher"),
    ],
)
def test_counts_that_contradict_the_launcher_are_refused(placed, variables, asked, message):
    with pytest.raises(DetlabError, match=message):
        placed(variables, **asked)
