"""One YOLO label file: a row for each object, in fractions of the image."""

import msgspec

from detlab.data.formats.assembly import Object
from detlab.data.images import Size
from detlab.data.text import first_bytes, numbers_in, read_lines
from detlab.errors import DetlabError

_ROUNDING = 0.005  # how far past the edge a row with two decimals can reach
_LOWEST, _HIGHEST = -0.5, 1.5  # a box may hang over the edge, but beyond this the numbers are something else


def looks_like_labels(path: str) -> bool:
    try:
        index, *values = numbers_in(first_bytes(path).decode(errors="replace").partition("\n")[0])
    except ValueError:
        return False
    return index.is_integer() and len(values) >= 4 and max(values[:4]) <= _HIGHEST


def read_objects(path: str, size: Size, names: dict[int, str], keypoint_columns: int) -> list[Object]:
    """Where there are no `names`, each class is called by its number."""
    objects = []
    for line_number, line in read_lines(path):
        try:
            objects.append(_object(line, size, names, keypoint_columns))
        except DetlabError as error:
            raise DetlabError(f"{path}, line {line_number}, {error}") from None
    return objects


def _object(line: str, size: Size, names: dict[int, str], keypoint_columns: int) -> Object:
    try:
        index, *values = numbers_in(line)
    except ValueError:
        raise DetlabError(f"reads '{line[:40]}'; write it as five numbers: class x y width height.") from None
    if not index.is_integer() or index < 0 or (names and index not in names):
        known = f"from {min(names)} to {max(names)}" if names else "from 0"
        raise DetlabError(
            f"has the class {index:g}, and the classes run {known}; correct it or the class names."
        )
    if len(values) == 4 + keypoint_columns:
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise DetlabError(
            f"has {len(values) + 1} columns, which is neither a box nor a polygon; "
            "remove any score or track column, or declare keypoints with kpt_shape in data.yaml."
        )
    for value in values:
        if not _LOWEST <= value <= _HIGHEST:
            raise DetlabError(
                f"has the coordinate {value:g}; write fractions of the image, from 0 to 1, not pixels."
            )

    name, (height, width), mask = names.get(int(index), str(int(index))), size, b""
    if len(values) == 4:
        x, y, across, down = values
        corners = (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
    else:
        xs, ys = values[::2], values[1::2]
        corners = (min(xs), min(ys), max(xs), max(ys))
        mask = msgspec.json.encode(
            [[value for x, y in zip(xs, ys, strict=True) for value in (x * width, y * height)]]
        )
    x1, y1, x2, y2 = map(_without_overshoot, corners)
    return Object(name, [x1 * width, y1 * height, x2 * width, y2 * height], mask=mask)


def _without_overshoot(value: float) -> float:
    return 0.0 if -_ROUNDING <= value < 0 else 1.0 if 1 < value <= 1 + _ROUNDING else value
