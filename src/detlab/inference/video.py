"""Reading and writing videos, a frame at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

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
    """RGB pixels as a player shows them. An error comes after all the frames that could be read."""
    index, first, seconds, damaged = -1, 0.0, 0.0, []

    def decoded(packet: av.Packet) -> list[Any]:
        try:
            return packet.decode()
        except av.InvalidDataError as error:
            damaged.append(error)
            return []

    try:
        with av.open(str(path)) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise DetlabError(f"The video {path} has no picture; replace or remove it.")
            stream.codec_context.thread_type = "AUTO"  # so it decodes ahead, beside the network
            stated, aspect = stream.average_rate or USUAL_RATE, float(stream.sample_aspect_ratio or 1)
            rate, promised = Fraction(stated.numerator, stated.denominator), _stated_seconds(stream)
            about = stream.frames or round((container.duration or 0) / av.time_base * rate)
            for index, frame in enumerate(chain.from_iterable(map(decoded, container.demux(stream)))):
                seconds = float(index / rate) if frame.time is None else frame.time
                first = first if index else seconds
                yield Moment(index, seconds - first, rate, about), _as_shown(frame, aspect)
            # The decoder takes the end of a file that was cut short for the end of the video.
            short = stream.frames != index + 1 and promised > seconds + 1 / rate + 0.5
    except (av.FFmpegError, OSError) as error:
        where = f" past frame {index}" * (index >= 0)
        raise DetlabError(
            f"The video {path} can't be read{where} ({error.strerror}); replace or remove it."
        ) from None
    if index < 0 or short or damaged:
        raise DetlabError(
            f"The video {path} is damaged or cut short, and gave {index + 1} frames; copy it again."
        )


def _stated_seconds(stream: av.VideoStream) -> float:
    """Of the picture alone, since sound may run on. Matroska keeps it in a tag. 0 where the file does not say."""
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d+)?)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return float((stream.duration or 0) * (stream.time_base or 0))


def _as_shown(frame: av.VideoFrame, aspect: float) -> NDArray[np.uint8]:
    """With square pixels, and turned and mirrored by its display matrix."""
    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * aspect))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        (across, to_down), (to_across, down) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        if abs(to_down) > abs(across):
            pixels, across, down = pixels.swapaxes(0, 1), to_across, to_down
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(pixels, np.uint8)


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
