"""What a field study stores for one photo or clip, and the stretches that clips are joined into."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.core.frame import Size
from detexplain.data.dataset import ImageId
from detexplain.runs.record import Payload, Record

FRAMES = "frames"  # the table that holds the boxes of all of a clip's frames, one after another


def frame_id(video: str, number: int) -> str:
    """Return the id of a video's frame. A clip has the id of its first frame."""
    return f"{video}#{number}"


def trial_table(trial: str, number: int) -> str:
    """Return the name of the table that holds a frame's boxes under a trial."""
    return f"{trial} at {number}"


def picture_name(number: int) -> str:
    return f"frame {number}"


class FieldPayload(Payload):
    start: int = 0  # the number of the first frame
    fps: float | None = None  # None for a photo
    counts: list[int] = []  # how many rows of the table `FRAMES` each frame has
    kept: list[int] = []  # the frames that have a picture
    looks: dict[int, dict[str, float]] = {}  # the measured properties of some frames
    uprightness: dict[int, list[list[float]]] = {}  # and their features of orientation


@dataclass(eq=False)
class Stretch:
    """Consecutive frames of one video, or a single photo, with the boxes of each frame."""

    name: str
    path: str
    size: Size
    fps: float | None  # None for a photo
    start: int
    boxes: list[DetectionTable] = field(default_factory=list)  # weak ones too
    records: list[ImageId] = field(default_factory=list)  # the record that holds each frame

    @property
    def numbers(self) -> range:
        return range(self.start, self.start + len(self.boxes))

    def where(self, number: int) -> str:
        """Name one of its frames for a reader."""
        return (
            f"{self.name}, frame {number:,} ({clock(number / self.fps)})" if self.fps else self.name
        )


@dataclass(frozen=True)
class FrameAt:
    """One frame of a stretch."""

    stretch: Stretch
    number: int

    @property
    def record(self) -> ImageId:
        return self.stretch.records[self.number - self.stretch.start]

    @property
    def boxes(self) -> DetectionTable:
        return self.stretch.boxes[self.number - self.stretch.start]

    @property
    def image(self) -> str:
        """Its id on a live page."""
        return frame_id(self.stretch.name, self.number) if self.stretch.fps else self.stretch.name


def clock(seconds: float) -> str:
    """Format a time in a video as minutes and seconds."""
    return f"{int(seconds // 60)}:{int(seconds % 60):02d}"


def stretches_of(records: Iterable[Record[FieldPayload]]) -> list[Stretch]:
    """Join the clips that follow each other without a gap."""
    stretches: list[Stretch] = []
    scanned = (record for record in records if record.payload.counts)
    for record in sorted(scanned, key=lambda record: (record.file, record.payload.start)):
        payload, last = record.payload, stretches[-1] if stretches else None
        if not (last and last.name == record.file and last.numbers.stop == payload.start):
            last = Stretch(
                record.file, record.path, record.size or (1, 1), payload.fps, payload.start
            )
            stretches.append(last)
        ends = np.cumsum(payload.counts).tolist()
        table = record.tables[FRAMES]
        last.boxes += [
            table[end - count : end] for count, end in zip(payload.counts, ends, strict=True)
        ]
        last.records += [record.image] * len(ends)
    return stretches


def spread_frames(stretches: Iterable[Stretch], most: int) -> list[FrameAt]:
    """Return up to `most` evenly spread frames, at least half a second apart in a video."""
    frames = [
        FrameAt(stretch, number)
        for stretch in stretches
        for number in stretch.numbers[:: max(round((stretch.fps or 1) / 2), 1)]
    ]
    count = min(most, len(frames))
    return [frames[int((index + 0.5) * len(frames) / count)] for index in range(count)]
