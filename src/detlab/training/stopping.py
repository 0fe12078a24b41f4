"""SIGTERM and Ctrl-C. A process often gets one request twice, from the terminal or scheduler and from its parent."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from detlab.errors import Interrupted

ECHO_SECONDS = 1.0  # a Ctrl-C so soon after the first is the same one, passed on


@dataclass
class _Request:
    number: int = 0
    at: float = 0.0
    listeners: int = 0


_request = _Request()


def stop_requested() -> int:
    """The number of the signal that asked this process to stop, or 0."""
    return _request.number


@contextmanager
def listening(*, at_once: bool) -> Iterator[None]:
    """In the block, a signal raises `Interrupted` at once, or else is only noted. A second Ctrl-C always raises."""

    def handle(number: int, _frame: Any) -> None:
        if not _request.number:
            _request.number, _request.at = number, monotonic()
            if at_once:
                raise Interrupted(number)
        elif number == signal.SIGINT and monotonic() - _request.at > ECHO_SECONDS:
            raise Interrupted(number)

    main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT) if main}
    _request.listeners += 1
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        _request.listeners -= 1
        if not _request.listeners:
            _request.number = 0
