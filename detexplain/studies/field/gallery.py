"""The contact sheet of a field run: a tile for each track, with its story over time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.core.frame import size_of
from detexplain.data.account import counted
from detexplain.data.dataset import ImageId
from detexplain.explanation.explanation import Explanation
from detexplain.io.packing import unpack_photo
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.figures import parts_figures
from detexplain.report.gallery import (
    EVIDENCE,
    Card,
    Drawn,
    Figure,
    Gallery,
    GalleryEntry,
    LiveTarget,
    Timeline,
    box_name,
)
from detexplain.report.photos import Photo, crop_frame
from detexplain.runs.run import Run
from detexplain.studies.field.findings import TROUBLE, troubles_of
from detexplain.studies.field.footage import Footage, telling_frames
from detexplain.studies.field.marks import SAMPLE, in_random_order, read_marks
from detexplain.studies.field.payload import FieldPayload, FrameAt, clock, picture_name
from detexplain.studies.field.pictures import kept_picture
from detexplain.studies.field.tracks import Track
from detexplain.viz.overlay import crop

EXAMPLES = {"show": "examples of each class"}
RANDOM = {"show": "random sample"}
_EXAMPLES = 6
_STORY = "Its frames"
_STORY_SIDE = 280


class TrackGallery:
    """Builds the cards of a field run's tracks."""

    def __init__(self, run: Run[FieldPayload, Any], footage: Footage) -> None:
        self._run = run
        self._footage = footage

    def gallery(self) -> Gallery:
        """Return the worst tracks first. Each one's source is its best frame."""
        footage = self._footage
        entries = []
        sample = {
            t: rank for rank, t in enumerate(in_random_order(footage.tracks, footage.seed)[:SAMPLE])
        }
        examples = set(footage.examples[:_EXAMPLES])
        for track in footage.worst_first:
            tags = [
                ("class", track.label),
                *((TROUBLE, name) for name in troubles_of(track, footage)),
            ]
            tags += [*EXAMPLES.items()] * (track in examples) + [*RANDOM.items()] * (
                track in sample
            )
            tags += [("video", track.stretch.name)] * bool(track.stretch.fps)
            best, *others = telling_frames(track)
            maps = [
                key
                for key in footage.records[best.record].map_keys
                if key.startswith(f"{track.key} ")
            ]
            tags += [(EVIDENCE, "map")] * bool(maps)
            kept = sum(
                frame.number in footage.records[frame.record].payload.kept for frame in others
            )
            figures = (kept + 1) // 2 + 2 * len(maps)
            entries.append(
                GalleryEntry(
                    (best.record, best.number),
                    track,
                    tuple(tags),
                    figures,
                    track.confidences[track.best],
                    sample.get(track),
                    name=box_name(track.key, "track"),
                )
            )
        return Gallery(entries, self._open)

    def _open(self, source: tuple[ImageId, int]) -> tuple[Photo, Callable[[Track], Card]]:
        image, number = source
        record = self._run.folder.read(image, maps=True, pictures=True)
        assert record is not None
        assert record.size is not None
        content = record.pictures.get(picture_name(number))
        pixels = unpack_photo(content) if content else self._run.open_frame(record, number)
        return Photo(record.size, {}, pixels), lambda track: self._card(track, record.maps)

    def _card(self, track: Track, maps: Mapping[str, list[Explanation]]) -> Card:
        stretch, box, manifest = track.stretch, track.target(track.best), self._run.manifest
        best = FrameAt(stretch, track.numbers[track.best])
        boxes: list[Drawn] = [("predicted", f"{box.label} {box.confidence:.2f}", box.xyxy)]
        mapped = [one for key, [one] in maps.items() if key.startswith(f"{track.key} ")]
        figures = [
            f
            for one in mapped
            for f in parts_figures(f"Why {box.label} and not {one.target.versus}?", one, boxes)
        ]
        versus = mapped[0].target.versus if mapped else None
        command = explain_command(
            stretch.path,
            manifest.given.flags,
            frame=best.number if stretch.fps else None,
            box=box_flag(box.xyxy),
            label=box.label,
            versus=versus,
            threshold=manifest.threshold,
            seed=self._footage.seed or None,
        )
        mark = read_marks(self._run.path).get(track.key)  # a live page may just have set it
        troubles = troubles_of(track, self._footage)
        return Card(
            title=f"{track.label} {box.confidence:.2f}"
            + (f": {', '.join(troubles)}" if troubles else ""),
            file=stretch.where(best.number),
            boxes=boxes,
            lines=_story(track),
            figures=[*figures, *self._frames(track)],
            command=command,
            subject=LiveTarget(best.image, replace(box, versus=versus)),
            track=Timeline(
                key=track.key,
                video=stretch.name if stretch.fps else None,
                shown=best.number,
                boxes=[
                    (number, label, round(confidence, 2), xyxy.round(1).tolist())
                    for number, label, confidence, xyxy in zip(
                        track.numbers, track.labels, track.confidences, track.xyxy, strict=True
                    )
                ],
                threshold=manifest.threshold,
                mark=mark.model_dump() if mark else None,
            ),
        )

    def _frames(self, track: Track) -> Iterator[Figure]:
        """Yield a close-up of each frame of the track's story that the run has a picture of."""
        frames = sorted(telling_frames(track), key=lambda frame: frame.number)
        kept = {frame: kept_picture(self._run.folder, frame) for frame in frames}
        shown = {frame: pixels for frame, pixels in kept.items() if pixels is not None}
        for frame, pixels in shown.items() if len(shown) > 1 else ():
            place, size = track.place(frame.number), track.stretch.size
            window = crop_frame([place.tolist()], size)
            closeup = crop(pixels, (0, 0, *size), window, _STORY_SIDE)
            inside = (
                (place - np.tile(window[:2], 2)) * size_of(closeup)[0] / (window[2] - window[0])
            ).tolist()
            drawn: Drawn = "other", "no box", inside
            if frame.number in track.numbers:
                box = track.target(track.numbers.index(frame.number))
                drawn = "predicted", f"{box.label} {box.confidence:.2f}", inside
            yield Figure(
                title=f"Frame {frame.number:,}: {drawn[1]}",
                view=_STORY,
                pixels=closeup,
                boxes=[drawn],
            )


def _story(track: Track) -> list[str]:
    """Say how long a track lasts, and what happens to it."""
    if not (fps := track.stretch.fps):
        return []
    first, last = track.numbers[0], track.numbers[-1]
    lines = [
        f"It has a box in {len(track.numbers):,} of the {counted(last - first + 1, 'frame')} from "
        f"{clock(first / fps)} to {clock(last / fps)}."
    ]
    if track.gaps:
        lines.append(
            f"Its box drops out {counted(len(track.gaps), 'time')}, for up to "
            f"{counted(max(map(len, track.gaps)), 'frame')}. "
            f"A weaker box fills {track.bridged_gaps or 'none'} of those dropouts."
        )
    if track.class_changes:
        names = ", ".join(
            f"{label} in {count:,}" for label, count in Counter(track.labels).most_common()
        )
        lines.append(f"Its class changes {counted(track.class_changes, 'time')}: it is {names}.")
    return lines
