"""The range of pyramid levels that a model's settings name. Level l, the papers' P_l, has stride 2^l."""

from typing import Annotated

from pydantic import Field

from detlab.errors import DetlabError

type LevelNumber = Annotated[int, Field(ge=2, le=9)]


def strides_of(min_level: int, max_level: int) -> list[int]:
    if min_level > max_level:
        raise DetlabError(f"model.min_level={min_level} lies above model.max_level={max_level}; lower it.")
    return [2**level for level in range(min_level, max_level + 1)]
