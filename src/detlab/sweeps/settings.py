"""The `sweep` section of the config. It steers the sweep, and is no part of any job's config."""

from typing import Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from detlab.errors import DetlabError
from detlab.settings import Settings


class SweepSettings(Settings):
    fail_fast: bool = False  # after a failure, interrupt the running jobs and start no more
    parallel: PositiveInt | None = None  # at most so many jobs at once; the devices may allow fewer
    if_used: tuple[str, ...] = ()  # groups whose override is left out for a model that has no such part
    trials: PositiveInt | None = None  # search adaptively for so many jobs; with none, run the whole grid
    against_fps: bool = False  # search for the front of `metric` and FPS
    seed: NonNegativeInt = 0  # of the search

    @model_validator(mode="after")
    def _search_applies(self) -> Self:
        if not self.trials and (keys := sorted(self.model_fields_set & {"against_fps", "seed"})):
            raise DetlabError(f"sweep.{keys[0]} only affects a search; add sweep=optuna, or leave it out.")
        return self
