"""Picking frames of a field run to train with: those to label, and empty ones with false alarms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from detexplain.core.boxes import as_corners, clipped
from detexplain.core.errors import InputError
from detexplain.data.dataset import Sample, TrueBox
from detexplain.data.near_duplicates import fingerprint, near_duplicate_groups
from detexplain.data.sources import ImageArray, ImageFile
from detexplain.studies.field.footage import Footage, telling_frames
from detexplain.studies.field.marks import TrackMark, read_marks
from detexplain.studies.field.payload import FrameAt, Stretch, spread_frames
from detexplain.studies.field.results import FieldRun
from detexplain.studies.field.tracks import Track

MOST_TO_LABEL, MOST_EMPTY = 30, 100
_APART = 1.0  # seconds between two picked frames of a video


def useful_frames(run: FieldRun) -> list[Sample]:
    """Return the frames that are most worth labelling, each with draft boxes.

    Frames in which the model errs come first. Each frame must show another track or lie in another
    second, and frames that are spread over the footage fill the rest, since misses leave no track.
    """
    footage, marks = run.footage, read_marks(run.path)

    def worth(track: Track) -> float:
        mark = marks.get(track.key)
        is_wrong = mark.verdict != "right" if mark else not footage.expect.allows(track.label)
        return 5 * is_wrong + min(track.unsteadiness, 3) + 1 - float(np.mean(track.confidences))

    seen: Counter[str] = Counter()
    ranks = {}
    for track in sorted(footage.tracks, key=worth, reverse=True):
        seen[track.label] += 1
        ranks[track] = worth(track) / seen[track.label] ** 0.5  # so that no class takes them all
    tracks = sorted(ranks, key=ranks.__getitem__, reverse=True)
    faults = [
        (telling_frames(t)[1:] if t.unsteadiness else telling_frames(t)) or telling_frames(t)
        for t in tracks
    ]
    first = _apart([frames[0] for frames in faults], 2 * MOST_TO_LABEL // 3)
    picked = _apart(
        [*first, *spread_frames(footage.stretches, MOST_TO_LABEL - len(first))], MOST_TO_LABEL
    )
    by_stretch = defaultdict(list)
    for track in footage.tracks:
        by_stretch[track.stretch].append(track)
    samples = [_sample(run, f, _drafts(f, by_stretch[f.stretch], footage, marks)) for f in picked]
    return _without_copies(samples, picked)


def empty_scenes(run: FieldRun) -> list[Sample]:
    """Return frames of an empty scene that drew a false alarm, the most confident alarms first."""
    alarms = sorted(run.footage.unexpected, key=lambda track: -max(track.confidences))
    best = [FrameAt(track.stretch, track.numbers[track.best]) for track in alarms]
    others = [FrameAt(track.stretch, number) for track in alarms for number in track.numbers]
    return [_sample(run, frame, ()) for frame in _apart([*best, *others], MOST_EMPTY)]


def _apart(frames: Iterable[FrameAt], most: int) -> list[FrameAt]:
    """Take up to `most` frames in order, passing over any within a second of one that is taken."""
    taken: list[FrameAt] = []
    for frame in frames:
        gap = _APART * (frame.stretch.fps or 1)
        near = (other for other in taken if other.stretch.name == frame.stretch.name)
        if len(taken) < most and all(abs(other.number - frame.number) >= gap for other in near):
            taken.append(frame)
    return taken


def _without_copies(samples: Sequence[Sample], frames: Sequence[FrameAt]) -> list[Sample]:
    """Keep one of each set of near-duplicate photos. A fixed camera's frames are all kept."""
    groups = near_duplicate_groups([fingerprint(sample.pixels(None)) for sample in samples])
    firsts = set(np.unique(groups, return_index=True)[1].tolist())
    return [
        s
        for n, (s, f) in enumerate(zip(samples, frames, strict=True))
        if f.stretch.fps or n in firsts
    ]


def _drafts(
    frame: FrameAt, tracks: Sequence[Track], footage: Footage, marks: Mapping[str, TrackMark]
) -> tuple[TrueBox, ...]:
    """Return a frame's draft boxes, with dropouts filled in and the user's marks applied."""
    boxes = []
    for track in tracks:
        mark = marks.get(track.key)
        if track.numbers[0] <= frame.number <= track.numbers[-1] and not (
            mark and mark.verdict == "no object"
        ):
            label = (mark and mark.label) or track.label
            if not footage.expect.allows(label) and len(footage.expect.classes) == 1 and not mark:
                [label] = footage.expect.classes
            xyxy = clipped(track.place(frame.number), frame.stretch.size)
            boxes.append(TrueBox(as_corners(xyxy), label, False))
    return tuple(boxes)


def _sample(run: FieldRun, frame: FrameAt, truth: tuple[TrueBox, ...]) -> Sample:
    """Read a frame from its file. The group of a video's frame is the video's checksum."""
    stretch: Stretch = frame.stretch
    record, path = run.footage.records[frame.record], Path(run.located(stretch.path))
    if (pixels := run.open_frame(record, frame.number)) is None:
        raise InputError(
            f"{stretch.path} is gone, or is no longer the file that {run.path} read. Put it back, "
            "or run detexplain field again."
        )
    if not stretch.fps:
        source = (
            ImageArray(pixels)
            if truth or not run.footage.expect.is_empty_scene
            else ImageFile(path)
        )
        return Sample(frame.image, path.name, source, stretch.size, truth)
    name = f"{path.stem[:20]}_frame_{frame.number:06}.jpg"
    video = record.sha256.partition("+")[0]
    return Sample(frame.image, name, ImageArray(pixels), stretch.size, truth, group=video)
