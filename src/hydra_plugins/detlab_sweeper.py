"""The sweeper of `detlab train -m`. Hydra imports this at every start, so the work is left to detlab.sweeps."""

from collections.abc import Mapping
from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class DetlabSweeper(Sweeper):
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = [f"{key}={value}" for key, value in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> Any:
        """Calls the task once, for the whole sweep."""
        self.arguments = arguments
        task: Any = self.task_function
        return task(self.config, self)
