"""Masks kept as they were written, and drawn only when a mask model or its scoring asks."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from detlab.data.table import Packed
from detlab.errors import DetlabError

NO_MASK = (b"", b"[]", b"null", b"[[]]", b"{}", b'""')


class _RunLengths(msgspec.Struct):
    counts: list[int] | str
    size: tuple[int, int]


_SEGMENTATION = msgspec.json.Decoder(list[list[float] | float] | _RunLengths | None, strict=False)


@dataclass(frozen=True)
class Segmentations:
    """Each object's mask as the JSON text of a COCO `segmentation`: polygons, or either form of RLE."""

    texts: Packed
    origin: str  # the file or folder to name in an error

    def rle(self, index: int, height: int, width: int) -> bytes | None:
        try:
            return rle_of(self.texts[index], height, width)
        except (msgspec.DecodeError, ValueError) as error:
            raise DetlabError(f"A mask in {self.origin} can't be read ({error}); export it again.") from None


def rle_of(text: bytes, height: int, width: int) -> bytes | None:
    segmentation = None if text in NO_MASK else _SEGMENTATION.decode(text)
    if not segmentation:
        return None
    if isinstance(segmentation, list):
        return _fill(segmentation, height, width)
    if segmentation.size != (height, width):
        raise ValueError(f"its size is {list(segmentation.size)}, and its image's is {[height, width]}")
    if isinstance(segmentation.counts, str):
        return segmentation.counts.encode()
    return compress(segmentation.counts, height, width)


def compress(counts: list[int], height: int, width: int) -> bytes:
    """COCO's compressed form of run lengths that go down the columns, background first."""
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError(f"its runs don't add up to {width}x{height} pixels")
    return coco_mask.frPyObjects({"counts": counts, "size": [height, width]}, height, width)["counts"]


def encode(mask: NDArray[np.bool_]) -> bytes:
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]


def box_of(rle: bytes, height: int, width: int) -> list[float]:
    """The mask's extent as x, y, width, height."""
    return coco_mask.toBbox({"counts": rle, "size": [height, width]}).tolist()


def _fill(outlines: list[Any], height: int, width: int) -> bytes | None:
    if not isinstance(outlines[0], list):  # one polygon, written without the outer list
        outlines = [outlines]
    # Fewer than three points enclose nothing, and pycocotools would take two for a box.
    polygons = [outline for outline in outlines if isinstance(outline, list) and len(outline) >= 6]
    if not polygons:
        return None
    # pycocotools allocates in proportion to a polygon's perimeter.
    if not all(np.abs(polygon).max() <= 100 * max(height, width) for polygon in polygons):
        raise ValueError("a polygon reaches far outside its image")
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))["counts"]
