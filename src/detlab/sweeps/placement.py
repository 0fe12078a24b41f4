"""Which ranks of a job this process answers for: one that torchrun or srun gave it, or all of a machine's."""

import os
import re
import socket
import sys
from dataclasses import dataclass
from typing import Any

from detlab.errors import DetlabError

LOOPBACK = "127.0.0.1"
LOOPBACK_INTERFACE = {"linux": "lo", "darwin": "lo0"}


@dataclass(frozen=True)
class World:
    """The processes that a launcher started for one job, and this one's place among them."""

    launcher: str | None = None
    size: int = 1
    nodes: int = 1
    node: int = 0
    task: int = 0  # on this node
    rank: int = 0

    @property
    def tasks(self) -> int:
        """On each node."""
        return self.size // self.nodes


def world() -> World:
    def number(name: str, default: int) -> int:
        return int(os.environ.get(name, default))

    if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys():
        size = number("WORLD_SIZE", 1)
        tasks, rank = number("LOCAL_WORLD_SIZE", size), number("RANK", 0)
        return World("torchrun", size, size // tasks, number("GROUP_RANK", 0), number("LOCAL_RANK", 0), rank)
    # A batch script or salloc's shell sees the allocation's task count too, though it is a single process.
    started_by_srun = "SLURM_PROCID" in os.environ and os.environ.get("ENVIRONMENT") != "BATCH"
    size = number("SLURM_STEP_NUM_TASKS", number("SLURM_NTASKS", 1) if started_by_srun else 1)
    if size == 1:
        return World()
    nodes = number("SLURM_STEP_NUM_NODES", number("SLURM_JOB_NUM_NODES", number("SLURM_NNODES", 1)))
    places = (number(name, 0) for name in ("SLURM_NODEID", "SLURM_LOCALID", "SLURM_PROCID"))
    return World("srun", size, nodes, *places)


def is_first() -> bool:
    """Whether this process is the one of its job that writes and speaks."""
    return world().rank == 0


def restarted() -> bool:
    return any(
        os.environ.get(name, "0") != "0" for name in ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT")
    )


def devices_of(config: dict[str, Any]) -> int:
    return _count(config, "devices")


def _count(config: dict[str, Any], key: str) -> int:
    """A value that is no count stands for 1 here; the job's own checks then say what is wrong with it."""
    value = (config.get("trainer") or {}).get(key)
    return int(float(str(value))) if re.fullmatch(r"[1-9][0-9]*(\.0)?", str(value)) else 1


def place(config: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, str]]]:
    """The config with the launcher's counts filled in, and torchrun's variables for each rank to run here."""
    here = world()
    if here.size % here.nodes or here.task >= here.tasks:
        raise DetlabError(
            f"{here.launcher} spread {here.size} processes unevenly over the machines; start as many on each."
        )
    whole_nodes = here.launcher != "torchrun" and here.tasks == 1
    devices = devices_of(config) if whole_nodes else here.tasks
    for key, count, unit in (
        ("devices", devices, "on each machine"),
        ("num_nodes", here.nodes, "machine(s)"),
    ):
        asked = _count(config, key)
        if asked == 1 and count > 1:
            config = config | {"trainer": config["trainer"] | {key: count}}
        elif asked != count and here.launcher:
            raise DetlabError(
                f"trainer.{key}={asked}, but {here.launcher} started processes for {count} {unit}; "
                f"set trainer.{key}={count}, or change the launch."
            )
        elif asked != count:
            raise DetlabError(
                f"trainer.num_nodes={asked} needs a launcher; start the command on each machine with torchrun or srun."
            )
    if here.launcher == "torchrun":
        return config, [{}]
    shared = {"WORLD_SIZE": devices * here.nodes, "LOCAL_WORLD_SIZE": devices, "GROUP_RANK": here.node}
    shared_text = {name: str(value) for name, value in shared.items()} | _meeting_point(here, devices)
    if whole_nodes:
        places = [(here.rank * devices + local, local) for local in range(devices)]
    else:
        places = [(here.rank, here.task)]
    return config, [shared_text | {"RANK": str(rank), "LOCAL_RANK": str(local)} for rank, local in places]


def _meeting_point(here: World, devices: int) -> dict[str, str]:
    if here.nodes * devices == 1:
        return {}
    defaults = {}
    if here.nodes == 1 and sys.platform in LOOPBACK_INTERFACE:
        # gloo would otherwise listen on whichever address the machine's name resolves to, if it does.
        defaults["GLOO_SOCKET_IFNAME"] = LOOPBACK_INTERFACE[sys.platform]
    if not here.launcher:
        return _unless_set(defaults) | {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": str(free_port())}
    # Every task works these out alike. The ports lie below those that the kernel hands out by itself.
    job, step = (int(os.environ.get(name, 0)) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
    defaults["MASTER_PORT"] = str(15000 + (job + 1009 * step) % 15000)
    defaults["MASTER_ADDR"] = LOOPBACK if here.nodes == 1 else _first_host()
    if here.tasks > 1 and "SLURM_CPUS_PER_TASK" in os.environ:
        defaults["OMP_NUM_THREADS"] = os.environ["SLURM_CPUS_PER_TASK"]
    return _unless_set(defaults)


def _unless_set(defaults: dict[str, str]) -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _first_host() -> str:
    """Of a list such as `rack[2-3]-gpu[07,09-12],login1`."""
    lists = ("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST")
    hosts = next((os.environ[name] for name in lists if name in os.environ), LOOPBACK)
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).split(",")[0]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
