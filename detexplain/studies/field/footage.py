"""Everything that was seen in the field: the stretches that were read, and their tracks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, records_digest
from detexplain.studies.field.payload import FieldPayload, FrameAt, Stretch, stretches_of
from detexplain.studies.field.settings import NONE
from detexplain.studies.field.tracks import Track, link

_SHOWN_FRAMES = 5  # of one track
_EMPTY_SECONDS = 1


@dataclass(frozen=True)
class Expectation:
    """What the user said can be there."""

    words: tuple[str, ...]  # the model's classes, or ("none",), or nothing if nobody said

    @property
    def is_empty_scene(self) -> bool:
        return self.words == (NONE,)

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.is_empty_scene else self.words

    def allows(self, label: str) -> bool:
        return not self.words or label in self.classes


class Footage:
    """A field run's records, joined into stretches and tracks."""

    def __init__(self, manifest: Manifest, records: Iterable[Record[FieldPayload]]) -> None:
        self.records = {record.image: record for record in records if record.payload.counts}
        self.labels, self.threshold = manifest.model.labels, manifest.threshold
        self.expect = Expectation(tuple(manifest.details.get("expect", ())))
        self.seed = manifest.settings.get("seed", 0)
        self.stretches = stretches_of(self.records.values())
        self.tracks = [t for s in self.stretches for t in link(s, self.labels, self.threshold)]
        self.frames = sum(len(stretch.boxes) for stretch in self.stretches)

    @property
    def digest(self) -> str:
        """Equal for two runs that read the same frames."""
        return records_digest(list(self.records.values()))

    @property
    def unit(self) -> str:
        """What a reader calls one of the pictures that were read."""
        return "frame" if any(stretch.fps for stretch in self.stretches) else "photo"

    @cached_property
    def lasting(self) -> list[Track]:
        """The tracks that count as objects, which leaves out boxes that last only a moment."""
        return [track for track in self.tracks if not track.is_brief]

    @cached_property
    def unexpected(self) -> list[Track]:
        """The tracks of classes that can't be there, the longest and most confident first."""
        wrong = (track for track in self.tracks if not self.expect.allows(track.label))
        return sorted(wrong, key=lambda track: -sum(track.confidences))

    @cached_property
    def worst_first(self) -> list[Track]:
        """All tracks: those of unexpected classes, and then the least steady."""
        rest = (track for track in self.tracks if self.expect.allows(track.label))
        return [
            *self.unexpected,
            *sorted(rest, key=lambda t: (-t.unsteadiness, -sum(t.confidences))),
        ]

    @cached_property
    def examples(self) -> list[Track]:
        """Return each class's clearest track, by the class's count, and then the next clearest."""
        boxes = Counter(label for track in self.tracks for label in track.labels)
        seen, ranks = Counter[str](), {}
        for track in sorted(self.tracks, key=lambda track: -sum(track.confidences)):
            ranks[track] = seen[track.label], -boxes[track.label]
            seen[track.label] += 1
        return sorted(ranks, key=ranks.__getitem__)

    def empty_spans(self) -> Iterator[tuple[Stretch, range]]:
        """Yield each photo with no box, and each run of a second or more of frames with none."""
        for stretch in self.stretches:
            is_empty = [not len(table.above(self.threshold)) for table in stretch.boxes]
            edges = np.flatnonzero(np.diff([0, *is_empty, 0])).reshape(-1, 2) + stretch.start
            least = min(_EMPTY_SECONDS * (stretch.fps or 1), len(is_empty))
            yield from (
                (stretch, range(*ends)) for ends in edges.tolist() if ends[1] - ends[0] >= least
            )


def telling_frames(track: Track) -> list[FrameAt]:
    """Return a few frames that tell a track's story: its best, its faults, and its two ends."""
    numbers = [track.numbers[track.best]]
    others = [
        n for n, label in zip(track.numbers, track.labels, strict=True) if label != track.label
    ]
    longest = max(track.gaps, key=len, default=range(0))
    for group in (others, longest):
        numbers += group[len(group) // 2 :][:1]
    numbers += [track.numbers[0], track.numbers[-1]]
    return [FrameAt(track.stretch, n) for n in list(dict.fromkeys(numbers))[:_SHOWN_FRAMES]]
