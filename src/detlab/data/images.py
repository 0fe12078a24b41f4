"""The one image decoder, for training and prediction alike."""

import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from detlab.data.problems import MISSING_IMAGE, ImageError
from detlab.data.table import Packed

IMAGE_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES += (".jfif", ".avif", ".jp2", ".gif", ".ppm", ".pgm")
MAX_PIXELS = 500_000_000

type Size = tuple[int, int]
"""Height and width."""
type PixelRange = tuple[float, float]

# Pillow's own limit is below large aerial images, and it only warns up to twice its limit; `opened` refuses.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Named, because Pillow would otherwise hand a PostScript file called .jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_JPEG_SEGMENT = struct.Struct(">BBHxHH")  # the last two are the size, where the segment is a frame
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


@dataclass(frozen=True)
class ImageFiles:
    """A table's images, on disk."""

    paths: Packed
    sizes: NDArray[np.int32]
    pixel_range: PixelRange | None = None

    @classmethod
    def of(
        cls, paths: Iterable[str], sizes: NDArray[np.int32], pixel_range: PixelRange | None = None
    ) -> Self:
        return cls(Packed.of(map(os.fsencode, paths)), sizes, pixel_range)

    def name(self, index: int) -> str:
        return os.fsdecode(self.paths[index])

    def read(self, index: int, at_least: Size | None = None) -> NDArray[np.uint8]:
        height, width = self.sizes[index].tolist()
        return decode(self.name(index), (height, width), at_least, self.pixel_range)


def decode(
    path: str | Path,
    declared: Size | None = None,
    at_least: Size | None = None,
    pixel_range: PixelRange | None = None,
) -> NDArray[np.uint8]:
    """Upright RGB pixels [H, W, 3]. A JPEG comes at 1/2, 1/4 or 1/8 where that still covers `at_least`."""
    with opened(path) as image:
        orientation = _orientation(image)
        if declared:
            orientation = _labelled_orientation(image, orientation, declared, path)
        if at_least:
            image.draft(None, at_least if orientation in _SIDEWAYS else at_least[::-1])
        return _upright_rgb(image, orientation, pixel_range)


def pixels_of(image: Image.Image, pixel_range: PixelRange | None = None) -> NDArray[np.uint8]:
    """What `decode` would give, for an image that is already open."""
    return _upright_rgb(image, _orientation(image), pixel_range)


def upright_size(path: str | Path) -> Size:
    """The size that `decode` gives, from the header alone."""
    size = _plain_jpeg_size(path)
    if size and 0 < size[0] * size[1] <= MAX_PIXELS:
        return size
    with opened(path) as image:
        return _turned_size(image, _orientation(image))


def check_size(path: str | Path, declared: Size) -> None:
    """Raise what `decode` would for a file of another size than its labels say, from the header alone."""
    if upright_size(path) != declared:
        with opened(path) as image:
            _labelled_orientation(image, _orientation(image), declared, path)


def missing_image(path: str | Path) -> ImageError:
    message = f"The image {path} is missing; restore it, or set data.images to the folder that holds it."
    return ImageError(message, str(path), MISSING_IMAGE)


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """The image as stored."""
    with decoding(path), Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@contextmanager
def decoding(path: str | Path) -> Iterator[None]:
    """Whatever goes wrong becomes an error that names the file."""
    try:
        yield
    except FileNotFoundError:
        raise missing_image(path) from None
    except Image.DecompressionBombError:
        message = f"The image {path} has more than {MAX_PIXELS:,} pixels; cut it into tiles."
        raise ImageError(message, str(path)) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        cause = "it is empty or not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise ImageError(
            f"The image {path} can't be read ({cause}); replace or remove it.", str(path)
        ) from None


def _plain_jpeg_size(path: str | Path) -> Size | None:
    """Several times quicker than Pillow, for datasets of millions. None for anything it had better read."""
    try:
        with FileIO(path) as file:
            head = file.read(2048)
        position = 2
        while head.startswith(b"\xff\xd8"):
            start, marker, length, height, width = _JPEG_SEGMENT.unpack_from(head, position)
            if start != 0xFF or marker in (0xE1, 0xFF):  # E1 holds EXIF, which may turn the image
                break
            if marker in _JPEG_FRAMES:
                return height, width
            position += 2 + length
    except OSError, ValueError, struct.error:
        pass
    return None


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    # The base method, because PNG's own decodes every pixel in search of EXIF after them.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _turned_size(image: Image.Image, orientation: int) -> Size:
    return image.size if orientation in _SIDEWAYS else (image.height, image.width)


def _labelled_orientation(image: Image.Image, orientation: int, declared: Size, path: str | Path) -> int:
    """Upright, unless only the stored pixels have the declared size: then the labelling tool ignored EXIF."""
    for candidate in (orientation, 1):
        if _turned_size(image, candidate) == declared:
            return candidate
    height, width = _turned_size(image, orientation)
    raise ImageError(
        f"The image {path} is {width}x{height} but its labels say {declared[1]}x{declared[0]}; "
        "use the image that was labelled, or correct the labels.",
        str(path),
        "size_mismatch",
    )


def _upright_rgb(image: Image.Image, orientation: int, pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image, np.float32), pixel_range))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    return np.array(image)


def to_eight_bits(values: NDArray[np.float32], pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    values = np.nan_to_num(values, posinf=0, neginf=0)
    black, white = pixel_range or _natural_range(float(values.min()), float(values.max()))
    return np.rint(np.clip((values - black) / (white - black), 0, 1) * 255).astype(np.uint8)


def _natural_range(darkest: float, brightest: float) -> PixelRange:
    """The smallest usual bit depth that holds the values: 12-bit cameras write 16-bit files."""
    for bits in (1, 8, 10, 12, 14, 16):
        if darkest >= 0 and brightest <= 2**bits - 1:
            return 0, 2**bits - 1
    return darkest, max(brightest, darkest + 1)
