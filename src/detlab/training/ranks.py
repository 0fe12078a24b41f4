"""What the processes of one job tell each other. It goes from host to host, so no device is waited for."""

import atexit
from functools import cache
from typing import Any

import torch
import torch.distributed as dist


def distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


@cache
def host_group() -> Any:
    # A group that is still held when Python ends keeps its threads, which can then abort the process.
    atexit.register(host_group.cache_clear)
    return dist.new_group(backend="gloo") if distributed() else None


def maximum_over_ranks(*values: float) -> list[float]:
    tensor = torch.tensor(values, dtype=torch.float64)
    if distributed():
        dist.all_reduce(tensor, dist.ReduceOp.MAX, group=host_group())
    return tensor.tolist()


def wait_for_ranks() -> None:
    maximum_over_ranks(0)


def from_every_rank[T](value: T) -> list[T]:
    if not distributed():
        return [value]
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value, group=host_group())
    return values
