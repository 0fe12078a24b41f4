"""A picture of what a sliding-window detector has learned."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from detlab.files import atomic_write

COLUMNS, MOST_TILES = 4, 48


class Tile(NamedTuple):
    title: str
    pixels: NDArray[Any]  # [H, W] or [H, W, 3], from 0 to 1
    boxes: Sequence[Sequence[float]]


def draw_learned(tiles: Sequence[Tile], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    shown = tiles[:MOST_TILES]
    columns = max(1, min(COLUMNS, len(shown)))
    rows = max(1, -(-len(shown) // columns))
    figure = Figure(figsize=(3 * columns, 3.1 * rows), layout="constrained")
    for number, tile in enumerate(shown):
        axes, (height, width) = figure.add_subplot(rows, columns, number + 1), tile.pixels.shape[:2]
        axes.imshow(tile.pixels, cmap="gray", vmin=0, vmax=1, extent=(0, width, height, 0))
        axes.set_title(tile.title, fontsize=10, parse_math=False)
        axes.set(xticks=[], yticks=[])
        for left, top, right, bottom in tile.boxes:
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor="orange"))
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)
