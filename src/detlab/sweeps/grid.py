"""Every combination of the values that a sweep's overrides list."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.types import Override

from detlab.errors import DetlabError
from detlab.sweeps.folders import Job, SweepFolder, name_for

MOST_JOBS = 10_000

type Compose = Callable[[list[str]], dict[str, Any]]
"""From overrides to a resolved config."""


def values_of(override: Override) -> list[str]:
    if override.is_interval_sweep():
        raise DetlabError(
            f"A grid can't list the interval of {override.key_or_group}; add sweep=optuna, or name its values as a,b,c."
        )
    values = list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))
    if not values:
        raise DetlabError(f"The sweep over {override.key_or_group} has no values; check it.")
    return values


def combinations(space: Sequence[Override]) -> Iterator[dict[str, str]]:
    axes = {override.key_or_group: values_of(override) for override in space if override.is_sweep_override()}
    if math.prod(map(len, axes.values())) > MOST_JOBS:
        raise DetlabError(
            f"The grid has more than {MOST_JOBS:,} jobs; list fewer values, or add sweep=optuna."
        )
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def overrides_at(space: Sequence[Override], point: Mapping[str, str]) -> list[str]:
    return [
        f"{override.get_key_element()}={point[override.key_or_group]}"
        if override.is_sweep_override()
        else str(override.input_line)
        for override in space
    ]


class Grid:
    """Composes every job first, so that a misspelt option stops the sweep before anything runs."""

    def __init__(self, space: Sequence[Override], compose: Compose, folder: SweepFolder) -> None:
        by_name: dict[str, Job] = {}
        for point in combinations(space):
            overrides = overrides_at(space, point)
            job = folder.job(compose(overrides), overrides, point, name_for(point))
            by_name.setdefault(job.name, job)  # a value that is listed twice runs once
        self.jobs = list(by_name.values())
        self.size = len(self.jobs)
        self._queue = iter(self.jobs)

    def ask(self) -> Job | None:
        return next(self._queue, None)

    def tell(self, job: Job, results: dict[str, Any]) -> None:
        """A grid does not depend on results."""
