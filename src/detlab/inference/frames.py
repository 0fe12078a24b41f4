"""The images of a list of files, a video giving one for each frame."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from detlab.data.images import PixelRange, decode
from detlab.errors import DetlabError
from detlab.inference.sources import InputFile

if TYPE_CHECKING:
    from detlab.inference.video import Moment


@dataclass(frozen=True)
class Frame:
    file: InputFile
    pixels: NDArray[np.uint8]
    moment: Moment | None = None

    @property
    def id(self) -> str:
        """With a video's suffix, since frames that were saved beside it are often named after its stem."""
        return (
            f"{self.file.name}{self.file.path.suffix}_{self.moment.index:06d}"
            if self.moment
            else self.file.name
        )


def read_inputs(
    files: Sequence[InputFile],
    pixel_range: PixelRange | None,
    pool: Executor,
    ahead: int,
    on_unreadable: Callable[[InputFile, DetlabError], None],
) -> Iterator[Frame]:
    def decoded(file: InputFile) -> Frame | DetlabError | None:
        try:
            return None if file.is_video else Frame(file, decode(file.path, pixel_range=pixel_range))
        except DetlabError as error:
            return error

    for file, image in zip(files, pool.map(decoded, files, buffersize=ahead), strict=True):
        if isinstance(image, DetlabError):
            on_unreadable(file, image)
        elif image:
            yield image
        else:
            from detlab.inference.video import read_frames  # slow to load

            try:
                yield from (Frame(file, pixels, moment) for moment, pixels in read_frames(file.path))
            except DetlabError as error:
                on_unreadable(file, error)
