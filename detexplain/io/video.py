"""Decoding videos with OpenCV. Frames are counted from 0, and come upright as uint8 RGB."""

import atexit
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from detexplain.core.errors import InputError, check_count
from detexplain.io.images import ImageLike, read_image
from detexplain.io.levels import Levels

SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".mts",
    ".wmv",
    ".3gp",
)
_USUAL_FPS = 25.0
_MOST_SKIPPED = 250  # frames that are decoded and dropped, where a seek would cost as much
_MISCOUNT = 0.02  # a container's count of frames is often an estimate, and off by this share

# FFmpeg would print a line for each damaged packet. The callers say what could not be read.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def is_video(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


@dataclass(frozen=True)
class VideoFacts:
    frames: int  # that can be decoded
    declared: int  # by the file's header
    fps: float

    @property
    def is_cut_short(self) -> bool:
        return self.declared - self.frames > max(_MISCOUNT * self.declared, 2)


class _Decoder:
    """An open video, which reads on from where it is whenever that is cheaper than a seek."""

    def __init__(self, path: Path) -> None:
        try:
            self.identity = _identity(path)
            # Given a stream and no name, FFmpeg can't take the path for a URL or a pattern.
            self._file = path.open("rb")
        except OSError as error:
            raise InputError(f"Can't read the video {path}: {error.strerror}.") from error
        self.capture = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        if not self.capture.isOpened():
            self.close()
            raise InputError(
                f"{path} is not a video that can be read. If its recording or its copy was cut "
                "short, copy it again. Otherwise convert it to H.264 in an .mp4."
            )
        self.capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._next = 0
        self._last: np.ndarray | None = None  # the frame before `_next`

    def frame(self, number: int) -> np.ndarray | None:
        """Return a frame, or None if the video ends before it."""
        if number == self._next - 1 and self._last is not None:
            return self._last
        if not 0 <= number - self._next <= _MOST_SKIPPED:
            self.capture.set(cv2.CAP_PROP_POS_FRAMES, number)
            self._next = number
        is_reached = all(self.capture.grab() for _ in range(number - self._next))
        is_read, pixels = self.capture.read() if is_reached else (False, np.empty(0))
        self._last = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if is_read else None
        self._next = number + 1 if is_read else 1 << 62  # after a failure, any frame needs a seek
        return self._last

    def close(self) -> None:
        self.capture.release()
        self._file.close()


def _identity(path: Path) -> tuple[Path, int, int]:
    status = path.stat()
    return path.absolute(), status.st_size, status.st_mtime_ns


_lock = threading.Lock()
_open: list[_Decoder] = []  # the video that was read last


def read_frames(path: Path, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the numbered frames, until one can't be decoded. Rising numbers are read fastest."""
    for number in numbers:
        with _lock:
            if not (_open and path.exists() and _open[0].identity == _identity(path)):
                _close()
                _open.append(_Decoder(path))
            pixels = _open[0].frame(number)
        if pixels is None:
            return
        yield number, pixels


@atexit.register
def _close() -> None:
    while _open:
        _open.pop().close()


def video_facts(path: Path) -> VideoFacts:
    """Return a video's length and rate. If its last frame can't be read, its frames are counted."""
    with closing(_Decoder(path)) as decoder:
        declared = max(int(decoder.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        fps, frames = decoder.capture.get(cv2.CAP_PROP_FPS), declared
        is_whole = declared and decoder.frame(declared - 1) is not None
    if not is_whole:
        with closing(_Decoder(path)) as decoder:
            frames = sum(1 for _ in iter(decoder.capture.grab, False))
    if not frames:
        raise InputError(f"No frame of {path} can be read. Convert it to H.264 in an .mp4.")
    return VideoFacts(frames, declared, fps if 0 < fps < 1000 else _USUAL_FPS)


def read_frame(path: Path, number: int) -> np.ndarray:
    """Return one frame of a video."""
    for _, pixels in read_frames(path, [check_count("frame", number, 0)]):
        return pixels
    last = video_facts(path).frames - 1
    raise InputError(f"{path} has no frame {number:,}. Give --frame from 0 to {last:,}.")


def read_photo_or_frame(image: ImageLike, frame: int | None, levels: Levels) -> np.ndarray:
    """Return any image that `read_image` takes, or the numbered frame of a video."""
    path = Path(image) if isinstance(image, str | os.PathLike) else None
    if not (path and is_video(path)):
        if frame is not None:
            raise InputError(
                f"--frame is for videos, and {path or 'this'} is a photo. Leave it out."
            )
        return read_image(image, levels)
    if frame is None:
        last = video_facts(path).frames - 1
        raise InputError(
            f"{path} is a video. Choose a frame with --frame, from 0 to {last:,}, or look at all "
            "of it with detexplain field."
        )
    return read_frame(path, frame)
