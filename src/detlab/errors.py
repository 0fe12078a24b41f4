"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable


class DetlabError(Exception):
    """Something the user can fix. The message is one sentence with the cause and the remedy."""


def suggest(word: str, options: Iterable[str]) -> str:
    """The end of a sentence about an unknown `word`: the nearest option, or else the first few."""
    known = sorted(options)
    by_lowercase = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f"did you mean '{by_lowercase[nearest[0]]}'?"
    if not known:
        return "leave it out."
    return f"choose from {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}."
