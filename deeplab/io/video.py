"""Video files as frames, in and out, through PyAV's FFmpeg."""

import contextlib
import fractions
import tempfile
from collections.abc import Callable, Iterator

import av
import numpy as np

from deeplab.errors import DataError
from deeplab.io import files
from deeplab.io.images import MAX_PIXELS
from deeplab.io.web import is_url

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")

# A playlist under one of those suffixes must not make FFmpeg open other files or addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo"}


class VideoFile:
    def __init__(self, path: str) -> None:
        self.path = path
        if is_url(path):
            raise DataError(f"{path} is a video. Download it first.")
        with self._open() as video:
            stream = video.streams.video[0]
            self.rate = stream.average_rate or stream.guessed_rate or fractions.Fraction(25)
            self.length = stream.frames  # 0 if the file does not say.
            if stream.width * stream.height > MAX_PIXELS:
                raise DataError(f"{path} has more than {MAX_PIXELS:,} pixels a frame. Shrink it.")

    def __iter__(self) -> Iterator[np.ndarray]:
        """uint8 [H, W, 3], upright as a player shows them."""
        with self._open() as video:
            for packet in video.demux(video.streams.video[0]):
                if packet.is_corrupt:
                    raise DataError(f"{self.path} is cut short or damaged. Copy it again.")
                for frame in packet.decode():
                    pixels = frame.to_ndarray(format="rgb24")
                    yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    @contextlib.contextmanager
    def _open(self) -> Iterator[av.container.InputContainer]:
        try:
            with (
                files.open_reader(self.path) as file,
                av.open(file, "r", options=_CONTAINERS) as video,
            ):
                if not video.streams.video:
                    raise DataError(f"{self.path} holds no picture.")
                yield video
        except av.FFmpegError as error:
            raise DataError(f"{self.path} cannot be read as a video ({error.strerror}).") from None


@contextlib.contextmanager
def video_writer(path: str, rate: fractions.Fraction) -> Iterator[Callable[[np.ndarray], None]]:
    """Takes uint8 [H, W, 3] frames of one size, and writes them as H.264 when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        with av.open(draft := f"{folder}/draft.mp4", "w") as video:
            stream = video.add_stream(
                "libx264", rate.limit_denominator(1001), options={"crf": "20"}
            )

            def write(pixels: np.ndarray) -> None:
                # Players take only H.264 whose sides are even.
                even = np.pad(
                    pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge"
                )
                if not stream.codec_context.is_open:
                    stream.height, stream.width = even.shape[:2]
                video.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))

            yield write
            video.mux(stream.encode())
        files.write_bytes(path, files.read_bytes(draft))
