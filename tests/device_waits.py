"""Finding the operations that would make the host wait for a GPU, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class _Listener(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operation.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = bool(
                {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
            )
        if waits:
            self.waits.append(str(operation))
        return operation(*args, **(kwargs or {}))


@contextmanager
def count_device_waits() -> Iterator[list[str]]:
    """Yields a list that gains each operation whose value, or whose result's shape, the host must read."""
    with _Listener() as listener:
        yield listener.waits
