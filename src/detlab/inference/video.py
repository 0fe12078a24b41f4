"""Reading and writing videos, a frame at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detlab.errors import DetlabError

TICK = Fraction(1, 90_000)  # seconds
USUAL_RATE = Fraction(25)  # for a stream that states none


@dataclass(frozen=True)
class Moment:
    """Where a frame lies in its video."""

    index: int
    seconds: float
    rate: Fraction
    frames: int  # about how many there are, or 0 if the file does not say


def read_frames(path: Path) -> Iterator[tuple[Moment, NDArray[np.uint8]]]:
    """RGB pixels, turned as a player shows them. An error comes after the frames that could be read."""
    index, first, seconds = -1, 0.0, 0.0
    try:
        with av.open(str(path)) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise DetlabError(f"The video {path} has no picture; replace or remove it.")
            stream.codec_context.thread_type = "AUTO"  # so it decodes ahead, beside the network
            stated = stream.average_rate or USUAL_RATE
            rate, count = Fraction(stated.numerator, stated.denominator), stream.frames
            about = count or round((container.duration or 0) / av.time_base * rate)
            promised = float((stream.duration or 0) * (stream.time_base or 0))
            for index, frame in enumerate(container.decode(stream)):
                seconds = float(index / rate) if frame.time is None else frame.time
                first = first if index else seconds
                pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Moment(index, seconds - first, rate, about), np.ascontiguousarray(pixels, np.uint8)
    except (av.FFmpegError, OSError) as error:
        where = f" past frame {index}" * (index >= 0)
        raise DetlabError(
            f"The video {path} can't be read{where} ({error.strerror}); replace or remove it."
        ) from None
    # The decoder takes the end of a file that was cut short for the end of the video.
    if index < 0 or (count > index + 1 and promised > seconds - first + 1 / rate + 0.5):
        raise DetlabError(f"The video {path} ends early, after {index + 1} frames; replace or remove it.")


class VideoWriter:
    """H.264 in MP4, which every player takes, with the frames at their own times and no sound."""

    def __init__(self, path: Path, size: tuple[int, int], rate: Fraction) -> None:
        self._container = av.open(str(path.absolute()), "w")
        self._stream = self._container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)  # 4:2:0 needs even sides
        codec.pix_fmt, codec.time_base = "yuv420p", TICK
        self._tick = -1

    def add(self, picture: Image.Image, seconds: float) -> None:
        frame = av.VideoFrame.from_image(picture)
        self._tick = max(self._tick + 1, round(seconds / TICK))
        frame.pts, frame.time_base = self._tick, TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
