"""The ways in which a command ends early without a bug of ours."""

import difflib
from collections.abc import Iterable


class DetlabError(Exception):
    """Something the user can fix. The message is one sentence with the cause and the remedy."""


class MeaninglessCombination(DetlabError):
    """Settings that are each valid, but not together. A sweep lists such a job as skipped, not failed."""


class Interrupted(BaseException):
    """A signal stopped the job. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int, results: dict[str, float] | None = None) -> None:
        self.signal_number, self.results = signal_number, results or {}


def missing_extra(what: str, extra: str) -> DetlabError:
    return DetlabError(f"{what} needs the `{extra}` extra; in detlab's checkout, pip install '.[{extra}]'.")


def suggest(word: str, options: Iterable[str]) -> str:
    """The end of a sentence about an unknown `word`: the nearest option, or else the first few."""
    known = sorted(options)
    by_lowercase = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f"did you mean '{by_lowercase[nearest[0]]}'?"
    if not known:
        return "leave it out."
    return f"choose from {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}."
