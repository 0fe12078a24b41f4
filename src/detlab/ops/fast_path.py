"""The switch between tuned operations and the plain ones that they must equal. It is on by default."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_enabled = True


def fast_path_enabled() -> bool:
    # Compilers and exporters get the plain operations, which they know how to tune themselves.
    return _enabled and not torch.compiler.is_compiling()


@contextmanager
def fast_path(enabled: bool) -> Iterator[None]:
    global _enabled
    before, _enabled = _enabled, enabled
    try:
        yield
    finally:
        _enabled = before
