"""Proposals that need no learning, from OpenCV. Each maps RGB pixels [H, W, 3] to whole-pixel corners, best first."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.errors import missing_extra


def opencv() -> Any:
    try:
        import cv2

        cv2.ximgproc  # noqa: B018 (only the contrib builds have it)
    except (ImportError, AttributeError) as error:
        raise missing_extra("Selective search or Edge Boxes", "region") from error
    cv2.setNumThreads(0)  # images are shared among processes instead, and a pool would not survive the fork
    return cv2


@dataclass(frozen=True)
class BoxFinder(ABC):
    """Its `repr` names all that the boxes depend on, beside the pixels."""

    side: int  # a larger image is first shrunk to this

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.int16]:
        cv2, size = opencv(), np.array(pixels.shape[1::-1])
        working = np.maximum(1, np.rint(size * min(1, self.side / size.max()))).astype(int)
        image = cv2.resize(
            np.ascontiguousarray(pixels[..., ::-1]), working.tolist(), interpolation=cv2.INTER_AREA
        )
        boxes = np.array(self.rectangles(image), np.float64).reshape(-1, 2, 2).cumsum(1) * size / working
        return np.rint(boxes).clip(0, size).astype(np.int16).reshape(-1, 4)

    @abstractmethod
    def rectangles(self, image: NDArray[np.uint8]) -> Any:
        """BGR pixels -> x, y, width and height."""


@dataclass(frozen=True)
class HierarchicalGrouping(BoxFinder):
    """Uijlings et al., "Selective Search for Object Recognition", 2013, in its fast mode.

    In HSV and in Lab, Felzenszwalb's segments at each threshold are merged by texture, size and fill, with and
    without colour.
    """

    thresholds: tuple[int, ...]
    sigma: float = 0.8

    def rectangles(self, image: NDArray[np.uint8]) -> Any:
        cv2 = opencv()
        library = cv2.ximgproc.segmentation
        search = library.createSelectiveSearchSegmentation()
        search.setBaseImage(image)
        for space in (cv2.COLOR_BGR2HSV, cv2.COLOR_BGR2Lab):
            search.addImage(cv2.cvtColor(image, space))
        for threshold in self.thresholds:
            search.addGraphSegmentation(library.createGraphSegmentation(self.sigma, threshold, threshold))
        for measures in (("Color", "Texture", "Size", "Fill"), ("Texture", "Size", "Fill")):
            each = (
                getattr(library, f"createSelectiveSearchSegmentationStrategy{name}")() for name in measures
            )
            search.addStrategy(library.createSelectiveSearchSegmentationStrategyMultiple(*each))
        return ranked(np.unique(search.process(), axis=0))


def ranked(rectangles: NDArray[np.int32]) -> NDArray[np.int32]:
    """By place from the top of the hierarchy, times a random number that is the same on every call.

    OpenCV keeps the places to itself, and its own order puts the first segments ahead of the objects. Since the measure
    of size makes regions grow evenly, a box's place among the areas stands in.
    """
    largest_first = rectangles[np.argsort(-rectangles[:, 2:].prod(1), kind="stable")]
    ranks = np.arange(1, len(rectangles) + 1) * np.random.default_rng(0).random(len(rectangles))
    return largest_first[ranks.argsort()]


@dataclass(frozen=True)
class EnclosedContours(BoxFinder):
    """Zitnick and Dollár, "Edge Boxes", 2014: a box scores by the contours that lie wholly inside it.

    The paper's edges come from a trained structured forest, which OpenCV does not ship. These are Canny's on the
    Lab image, each as strong as its gradient.
    """

    most: int
    min_area: int
    sigma: float = 1.5

    def rectangles(self, image: NDArray[np.uint8]) -> Any:
        cv2 = opencv()
        scorer = cv2.ximgproc.createEdgeBoxes(
            alpha=0.65,
            beta=0.75,
            minScore=1e-4,
            maxBoxes=self.most,
            maxAspectRatio=3,
            minBoxArea=self.min_area,
        )
        boxes = np.array(scorer.getBoundingBoxes(*self.edges(image))[0]).reshape(-1, 4)
        return boxes - (1, 1, 0, 0)  # it counts pixels from 1

    def edges(self, image: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Thin edges of strength 0 to 1, and the angle of their normals from 0 to pi."""
        cv2 = opencv()
        smooth = cv2.GaussianBlur(
            cv2.cvtColor(image, cv2.COLOR_BGR2Lab).astype(np.float32), (0, 0), self.sigma
        )
        slopes = np.stack([cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
        steepest = np.square(slopes).sum(0).argmax(-1)[None, ..., None]
        dx, dy = np.take_along_axis(slopes, steepest, -1)[..., 0]
        strength = np.hypot(dx, dy)
        strong = max(float(np.quantile(strength, 0.99)), 1.0)
        whole = (np.rint(16 * slope).astype(np.int16) for slope in (dx, dy))
        thin = cv2.Canny(*whole, 16 * 0.1 * strong, 16 * 0.2 * strong, L2gradient=True) > 0
        return (np.minimum(strength / strong, 1) * thin).astype(np.float32), np.arctan2(dy, dx) % np.float32(
            np.pi
        )
