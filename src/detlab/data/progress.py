"""How long work on a dataset says how far it is, without printing."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called often, from the caller's thread, with what is being done, how much of it is done, and of how much."""


def unseen(activity: str, done: int, total: int) -> None:
    """The progress that nobody watches."""
