"""What Hydra's Ray launcher leaves to us: a quiet start, and devices that no other job shares."""

import logging
import os
from typing import Any
from unittest.mock import patch

from omegaconf import DictConfig, OmegaConf, open_dict

from detlab.errors import DetlabError
from detlab.sweeps.placement import devices_of

OBJECT_STORE_BYTES = 80 * 2**20  # about the least that Ray takes; jobs pass nothing through it


def connect(settings: DictConfig) -> None:
    """Join the cluster at `address` or RAY_ADDRESS, or else start a private one for this sweep."""
    options: Any = OmegaConf.to_container(settings, resolve=True)
    address = options.pop("address", None) or os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    defaults: dict[str, Any] = {"logging_level": logging.ERROR}
    if address == "local":
        # Read when Ray is imported. It then keeps to loopback, and does not find its address by way of 8.8.8.8.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        defaults |= {"include_dashboard": False, "object_store_memory": OBJECT_STORE_BYTES}
    import ray

    # Even with the dashboard and the statistics off, Ray's API server asks cloud metadata addresses where it runs.
    with patch("ray._private.services.start_api_server", return_value=(None, None)):
        try:
            ray.init(address, **defaults | options)
        except ConnectionError as error:
            raise DetlabError(
                f"No Ray cluster answers at {address}; start one, or check the address."
            ) from error


def ask_for_devices(remote: DictConfig, config: dict[str, Any]) -> None:
    """The job's GPUs, or on the CPU a whole machine. What the user has set in `remote` stands."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus, gpus = (int(max(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
    accelerator, devices = config["trainer"].get("accelerator"), devices_of(config)
    if accelerator == "cpu" or (accelerator == "auto" and not gpus):
        wanted = {"num_cpus": max(1, cpus)}
    else:
        # Ray would wait for ever for more GPUs than a machine has. With none yet, its autoscaler may bring some.
        wanted = {"num_gpus": min(devices, gpus or devices)}
    with open_dict(remote):
        for key, value in wanted.items():
            remote.setdefault(key, value)
