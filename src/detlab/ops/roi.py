"""Reading regions out of a pyramid of feature maps."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from detlab.ops.portable import exporting

SAMPLES = 2  # along each side of a bin


class Maps:
    """Feature maps [B, C, H, W] of one width. A region is a box [N, 4] in pixels, its image [N] and its level [N]."""

    def __init__(self, maps: Sequence[Tensor], strides: Sequence[float]) -> None:
        self.maps, self.strides = list(maps), list(strides)

    @cached_property
    @torch.enable_grad()  # whoever asks first, since the next may be learning
    def _pixels(self) -> Tensor:
        """[P, C] all the maps end to end, so that one operation reads regions of every level."""
        rows = [x.permute(0, 2, 3, 1).flatten(0, 2) for x in self.maps]
        return (torch.cat(rows) if len(rows) > 1 else rows[0]).float()

    def _places(self, images: Tensor, levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first of `_pixels` that belongs to each image's map, and that map's height and width."""
        starts = accumulate((len(x) * x.shape[2] * x.shape[3] for x in self.maps), initial=0)
        numbers = [n for x, start in zip(self.maps, starts, strict=False) for n in (start, *x.shape[2:])]
        table = torch.tensor(numbers, device=levels.device).view(
            -1, 3
        )  # `new_tensor` would freeze an export's sizes
        start, height, width = table[levels].unbind(-1)
        return start + images * height * width, height, width

    def align(
        self,
        boxes: Tensor,
        images: Tensor,
        levels: Tensor,
        size: int,
        half_pixel: bool = True,
        shifts: Tensor | None = None,
        image_per_bin: bool = False,
    ) -> Tensor:
        """He et al.'s RoIAlign: [N, C, size, size], each bin the mean of 2 x 2 bilinear samples.

        `shifts` [N, size, size, 2] move each bin along x and y, in units of its box's sides. With `image_per_bin`,
        each bin reads the image after the last one's.
        """
        first, height, width = (each.view(-1, 1, 1, 1) for each in self._places(images, levels))
        if image_per_bin:
            first = first + torch.arange(size**2, device=first.device).view(size, size, 1) * height * width
        starts, lengths = spans(boxes / boxes.new_tensor(self.strides)[levels, None], half_pixel)
        xs = sample_points(starts[:, 0], lengths[:, 0], size, SAMPLES, SAMPLES)[:, None]
        ys = sample_points(starts[:, 1], lengths[:, 1], size, SAMPLES, SAMPLES)[:, :, None]
        if shifts is not None:
            moves = shifts * lengths[:, None, None]
            xs, ys = xs + moves[..., :1], ys + moves[..., 1:]
        (columns, across), (rows, down) = bilinear_taps(xs, width), bilinear_taps(ys, height)
        index = (first + rows * width)[..., None] + columns[..., None, :]
        weights = (down / SAMPLES**2)[..., None] * across[..., None, :]
        # A bin is a weighted sum of 16 whole rows of channels, which is what a bag of embeddings is.
        bags = (-1, (2 * SAMPLES) ** 2)
        index, weights = index.view(bags), weights.view(bags)
        if exporting():  # there a bag would become a loop over the bins
            taps = zip(index.unbind(1), weights.unbind(1), strict=True)
            bins = reduce(
                torch.add, (F.embedding(rows, self._pixels) * share[:, None] for rows, share in taps)
            )
        else:
            bins = F.embedding_bag(index, self._pixels, per_sample_weights=weights, mode="sum")
        return bins.unflatten(0, (len(boxes), size, size)).permute(0, 3, 1, 2)

    def pool(
        self, operation: Callable[..., Tensor], boxes: Tensor, images: Tensor, levels: Tensor, size: int
    ) -> Tensor:
        """One of torchvision's RoI operations, which take a single map."""
        regions = torch.cat([images[:, None], boxes], dim=1)
        if exporting():  # every level pools every region, since their shares are not known
            each = zip(self._planes, self.strides, strict=True)
            first, *others = (operation(x, regions, size, 1 / stride) for x, stride in each)
            for level, own in enumerate(others, 1):
                first = torch.where((levels == level)[:, None, None, None], own, first)
            return first
        order = levels.argsort(stable=True)
        shares = regions[order].split(levels.bincount(minlength=len(self.maps)).tolist())
        pooled = [
            operation(x, own, size, 1 / stride)
            for x, own, stride in zip(self._planes, shares, self.strides, strict=True)
        ]
        return torch.cat(pooled)[order.argsort()] if len(pooled) > 1 else pooled[0]

    @cached_property
    @torch.enable_grad()
    def _planes(self) -> list[Tensor]:
        return [x.float().contiguous() for x in self.maps]

    def patches(self, images: Tensor, levels: Tensor, cells: Tensor) -> Tensor:
        """[..., 9 C] what a padded 3x3 convolution reads at these cells, which are counted row by row."""
        first, height, width = (each[..., None] for each in self._places(images, levels))
        taps = torch.arange(9, device=cells.device)
        ys, xs = cells[..., None] // width + taps // 3 - 1, cells[..., None] % width + taps % 3 - 1
        inside = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width)
        return (F.embedding((first + ys * width + xs) * inside, self._pixels) * inside[..., None]).flatten(-2)


def spans(boxes: Tensor, half_pixel: bool) -> tuple[Tensor, Tensor]:
    """Starts and lengths [N, 2], on axes whose whole numbers are the centres of cells.

    Without `half_pixel` it is the first RoIAlign, which torchvision's detectors keep: half a cell off, and no
    smaller than one.
    """
    starts, lengths = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    return (starts - 0.5, lengths) if half_pixel else (starts, lengths.clamp(min=1))


def sample_points(starts: Tensor, lengths: Tensor, bins: int, samples: Tensor | int, most: int) -> Tensor:
    """[N, bins, most] along one axis. The first `samples`, a number or [N, 1, 1], divide each bin evenly."""
    within = (torch.arange(most, device=starts.device) + 0.5) / samples
    places = torch.arange(bins, device=starts.device)[:, None] + within
    return starts[:, None, None] + places * (lengths / bins)[:, None, None]


def bilinear_taps(points: Tensor, extent: Tensor | int) -> tuple[Tensor, Tensor]:
    """[..., n] -> the cells before and then those after each point, and their weights; [..., 2n] each.

    A point within a cell of the edge reads the edge, and one further out reads nothing.
    """
    near = (points >= -1) & (points <= extent)
    last = torch.as_tensor(extent - 1, device=points.device)
    points = points.clamp(min=0).minimum(last)
    before = points.detach().nan_to_num().long()
    share = points - before
    return torch.cat([before, (before + 1).minimum(last)], -1), torch.cat(
        [(1 - share) * near, share * near], -1
    )
