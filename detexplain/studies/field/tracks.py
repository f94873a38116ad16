"""Linking the boxes of consecutive frames into tracks, and measuring how steady each track is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import DetectionTable, Target
from detexplain.studies.field.payload import FrameAt, Stretch

BRIEF = 2  # the most frames of a box that only lasts a moment
_LONGEST_GAP = 0.5  # seconds. After a longer one, a box starts a new track
_LEAST_GAP = 3  # frames, which is allowed at any rate of frames
_LINK_IOU = 0.25  # between a track's expected box and a box of its class
_SAME_BOX = 0.7  # the IoU from which two boxes of one frame are one object under two classes
_STILL_SECONDS, _STILL_IOU = 3, 0.75
_MOTION_FRAMES = 5  # a track's speed is taken over this many of its last boxes


@dataclass(eq=False)
class Track:
    """One object, followed through a stretch. In a photo, each box is a track of its own."""

    stretch: Stretch
    numbers: list[int] = field(default_factory=list)  # the frames in which it has a box
    xyxy: list[np.ndarray] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    @cached_property
    def key(self) -> str:
        """A name that stays the same when the study is run again."""
        corners = ",".join(str(round(value)) for value in self.xyxy[0].tolist())
        return f"{self.stretch.name}#{self.numbers[0]} {corners}"

    @cached_property
    def label(self) -> str:
        """The class that wins a vote of its boxes, each weighted by its confidence."""
        votes: Counter[str] = Counter()
        for label, confidence in zip(self.labels, self.confidences, strict=True):
            votes[label] += confidence  # type: ignore[assignment]
        return votes.most_common(1)[0][0]

    @cached_property
    def best(self) -> int:
        """The index of its most confident box of that class."""
        return int(np.argmax(np.equal(self.labels, self.label) * np.array(self.confidences)))

    @cached_property
    def gaps(self) -> list[range]:
        """The frames of each dropout: where it has no box, between two frames where it has one."""
        pairs = zip(self.numbers, self.numbers[1:], strict=False)
        return [range(before + 1, after) for before, after in pairs if after > before + 1]

    @cached_property
    def class_changes(self) -> int:
        return sum(a != b for a, b in zip(self.labels, self.labels[1:], strict=False))

    @property
    def is_brief(self) -> bool:
        """Whether it lasts only a moment. That is not known where the stretch cuts it off."""
        read = self.stretch.numbers
        is_inside = read.start < self.numbers[0] and self.numbers[-1] < read[-1]
        return is_inside and self.numbers[-1] - self.numbers[0] < BRIEF

    @cached_property
    def is_still(self) -> bool:
        """Whether it stays in one place for three seconds, or for all of a shorter stretch."""
        fps, frames = self.stretch.fps, len(self.stretch.boxes)
        if not fps or len(self.numbers) < max(min(_STILL_SECONDS * fps, 0.95 * frames), fps):
            return False
        boxes = np.array(self.xyxy)
        return bool(np.quantile(iou(np.median(boxes, axis=0)[None], boxes), 0.05) >= _STILL_IOU)

    @cached_property
    def bridged_gaps(self) -> int:
        """How many of its dropouts have a box under the threshold in every frame."""

        def has_weak_box(number: int) -> bool:
            boxes = FrameAt(self.stretch, number).boxes.xyxy
            return bool(iou(self.place(number)[None], boxes).max(initial=0) >= MATCH_IOU)

        return sum(all(map(has_weak_box, gap)) for gap in self.gaps)

    @property
    def unsteadiness(self) -> float:
        """A score by which the tracks are ranked, the least steady first."""
        return 2 * self.class_changes + len(self.gaps) + 0.5 * self.is_brief

    def place(self, number: int) -> np.ndarray:
        """Return its box in a frame. In a dropout, that is interpolated."""
        after = min(int(np.searchsorted(self.numbers, number)), len(self.numbers) - 1)
        if self.numbers[after] <= number or not after:
            return self.xyxy[after]
        share = (self.numbers[after] - number) / (self.numbers[after] - self.numbers[after - 1])
        return share * self.xyxy[after - 1] + (1 - share) * self.xyxy[after]

    def target(self, index: int) -> Target:
        return Target(
            tuple(self.xyxy[index]), self.labels[index], confidence=self.confidences[index]
        )

    def expected(self, number: int) -> np.ndarray:
        """Return where its box should be in a later frame, if it goes on at the same speed."""
        first = max(len(self.numbers) - _MOTION_FRAMES, 0)
        moved = (self.xyxy[-1] - self.xyxy[first]).reshape(2, 2).mean(axis=0)
        speed = moved / max(self.numbers[-1] - self.numbers[first], 1)
        return np.asarray(self.xyxy[-1] + np.tile(speed, 2) * (number - self.numbers[-1]))


def link(stretch: Stretch, labels: Sequence[str], threshold: float) -> list[Track]:
    """Return the tracks of the boxes over the threshold, in the order in which they begin."""
    tracks: list[Track] = []
    alive: list[Track] = []
    longest_gap = max(round(_LONGEST_GAP * (stretch.fps or 0)), _LEAST_GAP)
    for number, table in zip(stretch.numbers, stretch.boxes, strict=True):
        boxes = one_for_each_object(table.above(threshold))
        names = [labels[index] for index in boxes.classes]
        alive = [track for track in alive if number - track.numbers[-1] <= longest_gap + 1]
        owners = _owners(alive, number, boxes.xyxy, names)
        for row, name in enumerate(names):
            if row not in owners:
                owners[row] = Track(stretch)
                tracks.append(owners[row])
                alive.append(owners[row])
            track = owners[row]
            track.numbers.append(number)
            track.xyxy.append(boxes.xyxy[row])
            track.confidences.append(float(boxes.confidence[row]))
            track.labels.append(name)
    return tracks


def one_for_each_object(boxes: DetectionTable) -> DetectionTable:
    """Drop each box that is merely a second class on a more confident box."""
    return boxes[~np.tril(iou(boxes.xyxy, boxes.xyxy) >= _SAME_BOX, -1).any(axis=1)]


def _owners(
    alive: Sequence[Track], number: int, xyxy: np.ndarray, names: Sequence[str]
) -> dict[int, Track]:
    """Match a frame's boxes to tracks. A box of another class must fit its track better."""
    if not (alive and len(xyxy)):
        return {}
    expected = np.array([track.expected(number) for track in alive])
    last = np.array([track.xyxy[-1] for track in alive])
    fits = np.maximum(iou(expected, xyxy), iou(last, xyxy))
    is_same = np.array([[name == track.labels[-1] for name in names] for track in alive])
    # Where two tracks fit alike, the one that was seen last keeps the object.
    recency = np.array([[0.1 / (number - track.numbers[-1])] for track in alive])
    merits = (fits >= np.where(is_same, _LINK_IOU, MATCH_IOU)) * (fits + 0.2 * is_same + recency)
    pairs = zip(*scipy.optimize.linear_sum_assignment(merits, maximize=True), strict=True)
    return {int(row): alive[index] for index, row in pairs if merits[index, row]}
