"""The work on one photo or clip: finding boxes in every frame, and trying changes on a few."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import notify
from detexplain.core.frame import Frame, shrink
from detexplain.data.sources import VideoClip
from detexplain.io.packing import pack_photo
from detexplain.probe.executor import Executor
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage, detection_cap
from detexplain.studies.field.changes import FrameChange
from detexplain.studies.field.looks import measure_look, uprightness
from detexplain.studies.field.payload import FRAMES, FieldPayload, picture_name, trial_table

_WEAK = 1 / 3  # boxes are stored from this share of the threshold, to see what fills a dropout
_AT_ONCE = 16  # frames that are held, prepared for the model, unless its batches are larger
_PICTURE_SIDE = 640
Stored = Record[FieldPayload]


def weak_threshold(threshold: float) -> float:
    return round(_WEAK * threshold, 3)


def _frames(image: LoadedImage, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the numbered frames of a clip. A photo is its own frame 0."""
    if isinstance(image.source, VideoClip):
        return image.source.frames(numbers)
    return ((number, image.pixels) for number in numbers)


@dataclass(frozen=True)
class _PreparedFrames:
    frames: Sequence[Frame]

    def __len__(self) -> int:
        return len(self.frames)

    def pixels(self, indices: range) -> list[np.ndarray]:
        return [self.frames[index].pixels for index in indices]


@dataclass(frozen=True)
class ScanJob:
    """Stores the boxes of every frame."""

    model: Detector
    threshold: float

    def is_done(self, record: Stored) -> bool:
        return bool(record.payload.counts)

    def extend(self, record: Stored, image: LoadedImage) -> Stored:
        assert record.detections is not None
        tables, payload = [record.detections.above(weak_threshold(self.threshold))], FieldPayload()
        if isinstance(clip := image.source, VideoClip):
            payload = FieldPayload(start=clip.start, fps=clip.fps)
            frames = (self.model.prepare(pixels) for _, pixels in clip.frames(clip.numbers[1:]))
            at_once = max(_AT_ONCE, self.model.batch_size * self.model.threads)
            while prepared := list(islice(frames, at_once)):
                tables += self._detect(prepared)
            if len(tables) < clip.count:
                notify(
                    f"{record.file} is damaged after frame {clip.start + len(tables) - 1:,}. The "
                    "frames that could be read are used."
                )
        rows = DetectionTable.from_rows(np.concatenate([table.to_rows() for table in tables]))
        payload = payload.model_copy(update={"counts": list(map(len, tables))})
        return replace(record, payload=payload, tables=record.tables | {FRAMES: rows})

    def _detect(self, frames: Sequence[Frame]) -> list[DetectionTable]:
        model, floor = self.model, weak_threshold(self.threshold)
        top = detection_cap(model, None)
        return Executor(model).run(
            _PreparedFrames(frames),
            lambda i, found: model.select(found, frames[i], threshold=floor, top=top).table(
                model.labels
            ),
        )


@dataclass(frozen=True)
class DetailJob:
    """Stores some frames' pictures, their measured look, and their boxes under each change."""

    model: Detector
    threshold: float
    changes: Sequence[FrameChange]
    # Each task brings its own frames for these three.
    kept: Sequence[int] = ()
    measured: Sequence[int] = ()
    tried: Sequence[int] = ()

    def is_done(self, record: Stored) -> bool:
        return not any(self._lacking(record))

    def _lacking(self, record: Stored) -> tuple[set[int], set[int], set[int]]:
        """Return the frames that still lack their picture, their look, and any change's boxes."""
        tried = {
            number
            for number in self.tried
            if any(trial_table(change.name, number) not in record.tables for change in self.changes)
        }
        payload = record.payload
        return set(self.kept) - set(payload.kept), set(self.measured) - set(payload.looks), tried

    def extend(self, record: Stored, image: LoadedImage) -> Stored:
        kept, measured, tried = self._lacking(record)
        payload, tables, pictures = record.payload.model_copy(deep=True), dict(record.tables), {}
        for number, pixels in _frames(image, sorted(kept | measured | tried)):
            if number in kept:
                pictures[picture_name(number)] = pack_photo(
                    shrink(pixels, _PICTURE_SIDE), quality=70
                )
                payload.kept.append(number)
            if number in measured:
                payload.looks[number] = measure_look(pixels)
                payload.uprightness[number] = uprightness(pixels).round(4).tolist()
            for change in self.changes if number in tried else ():
                if (name := trial_table(change.name, number)) not in tables:
                    tables[name] = change.detect(pixels, self.threshold)
        return replace(record, payload=payload, tables=tables, pictures=record.pictures | pictures)
