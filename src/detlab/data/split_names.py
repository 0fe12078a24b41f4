"""What the names of splits mean."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from detlab.errors import DetlabError, suggest

ALL = "all"
UNNAMED = "unnamed"
_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}


@cache
def role_of(name: str) -> str | None:
    """`train`, `val`, `test` or `trainval`, where a word in the name says so: val2017, obj_train_data."""
    roles = [_ROLES[word] for word in _words(name) if word in _ROLES]
    return "trainval" if roles[:2] == ["train", "val"] else next(iter(roles), None)


def is_plain(name: str) -> bool:
    """Whether the name says nothing but a role and perhaps a year."""
    return "".join(_words(name)) in _ROLES


def split_in(parts: Iterable[str]) -> str | None:
    """The one among a path's parts that names a split."""
    named = [part for part in parts if role_of(part)]
    return next(filter(is_plain, named), named[-1] if named else None)


def usual(role: str, names: Iterable[str], key: str) -> str | None:
    """The split that plays `role`. Of train2014, train2017 and train_extra, that is train2017."""
    fitting = sorted(name for name in names if role_of(name) == role)
    fitting = [name for name in fitting if is_plain(name)] or fitting
    years = all(re.search(r"(?<!\d)(19|20)\d\d(?!\d)", name) and is_plain(name) for name in fitting)
    if len(fitting) > 1 and not years and role not in fitting:
        raise which_of(fitting, key)
    return role if role in fitting else fitting[-1] if fitting else None


def which_of(names: Iterable[str], key: str) -> DetlabError:
    return DetlabError(
        f"The splits {', '.join(names)} could each be {key}; set it to one, or several joined by +."
    )


def resolve(wanted: str, names: Collection[str], key: str) -> tuple[str, ...]:
    """The splits that the user's `a+b` stands for."""
    found = []
    for word in [wanted] if wanted in names else map(str.strip, wanted.split("+")):
        same = [word] if word in (*names, ALL) else [name for name in names if name.lower() == word.lower()]
        name = same[0] if same else usual(_ROLES[word], names, key) if word in _ROLES else None
        if name is None:
            raise DetlabError(f"The dataset has no split '{word}' for {key}; {suggest(word, {*names, ALL})}")
        found.append(name)
    return tuple(dict.fromkeys(found))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())
