"""What a check works with: the objects that the model finds, and a way to ask for passes."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from detexplain.core.boxes import Corners, as_corners, clipped
from detexplain.core.errors import Notice
from detexplain.core.frame import size_of
from detexplain.data.dataset import ImageId, Sample
from detexplain.data.load import image_seed
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Picture
from detexplain.methods.cues import MOST_PASSES, Cue
from detexplain.perturb.edits import Step, edited, moved_boxes
from detexplain.runs.record import Record
from detexplain.runs.setup import Setup
from detexplain.studies.audit.payload import AuditPayload, Sighting
from detexplain.studies.audit.shots import (
    CueSearch,
    Look,
    best_at,
    missing,
    working_picture,
)
from detexplain.viz.outlines import PREDICTED, REGION

Shot = Look | CueSearch
Submit = Callable[[Mapping[ImageId, Sequence[Shot]]], None]  # makes and stores each image's
_SURE = 0.5  # the confidence at which a box stands in for a label
_CENTRE: Corners = (0.2, 0.2, 0.8, 0.8)  # where a classifier's object is taken to be
_UNSEEN = Sighting(label=None, confidence=0, in_view=False)


@dataclass(frozen=True)
class Subject:
    """An object. Its box is in fractions of its image."""

    image: ImageId
    box: Corners
    label: str
    found: bool  # its class wins on its box, over the threshold

    def look(self, *steps: Step) -> tuple[ImageId, Look]:
        return self.image, Look(steps, (self.box,))


class Lab:
    """A check asks again for all that it asked before, so a resumed audit costs only the rest."""

    def __init__(
        self, setup: Setup[AuditPayload], records: Iterable[Record[AuditPayload]], submit: Submit
    ) -> None:
        self.model, self.seed = setup.model, setup.settings.seed
        self._setup, self._submit = setup, submit
        self._samples: dict[ImageId, Sample] = {s.id: s for s in setup.dataset.samples}
        ordered = sorted(records, key=lambda record: image_seed(self.seed, record.image))
        self.records = {record.image: record for record in ordered}
        self.objects = {image: self._objects(record) for image, record in self.records.items()}
        self.picture = lru_cache(maxsize=64)(self._picture)
        self.passes_left = 0  # of the check that is running
        self.evidence = Evidence(setup.folder.path, "")

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(image_seed(self.seed, purpose))

    def wanted(self, label: str) -> bool:
        return not self._setup.classes or label in self._setup.classes

    def subjects(self) -> dict[str, list[Subject]]:
        """By class, the commonest first: the largest object that it finds in each image."""
        by_class = defaultdict(list)
        for objects in self.objects.values():
            for label, subject in {s.label: s for s in objects[::-1] if s.found}.items():
                by_class[label].append(subject)
        return dict(sorted(by_class.items(), key=lambda pair: (-len(pair[1]), pair[0])))

    def look(self, asked: Sequence[tuple[ImageId, Look]]) -> list[list[Sighting]]:
        """For each, a sighting of each of its boxes."""
        self._make(asked, 1)
        return [
            self.records[image].payload.sightings.get(look.key, [_UNSEEN] * len(look.boxes))
            for image, look in asked
        ]

    def labels(self, asked: Sequence[tuple[ImageId, Look]]) -> np.ndarray:
        """`look`, for one box each: what it is called, or None."""
        return np.array([sightings[0].label for sightings in self.look(asked)], object)

    def search(self, asked: Sequence[tuple[ImageId, CueSearch]]) -> list[Cue | None]:
        self._make(asked, MOST_PASSES)
        return [self.records[image].payload.cues.get(search.key) for image, search in asked]

    def show(
        self, image: ImageId, look: Look, caption: str, cues: Sequence[Corners] = ()
    ) -> Picture:
        """The picture of a look that was made, with what the model called its first box."""
        picture = self.picture(image)
        size, seen = size_of(picture), self.records[image].payload.sightings.get(look.key)
        boxes = moved_boxes(np.tile(size, 2) * np.array([look.boxes[0], *cues]), size, look.steps)
        outlines = [(box, REGION) for box in boxes[1:]]
        outlines += [] if self.model.is_classifier else [(boxes[0], PREDICTED)]
        if seen:
            caption += (
                f": {seen[0].label} {seen[0].confidence:.2f}" if seen[0].label else ": not found"
            )
        return self.evidence.save(
            edited(picture, look.steps), caption, self.records[image].file, outlines
        )

    def _make(self, asked: Sequence[tuple[ImageId, Shot]], passes: int) -> None:
        self.passes_left -= passes * len({(image, shot.key) for image, shot in asked})
        by_image = defaultdict(list)
        for image, shot in asked:
            by_image[image].append(shot)
        lacking = {
            i: shots
            for i, all_shots in by_image.items()
            if (shots := missing(all_shots, self.records[i].payload))
        }
        if lacking:
            self._submit(lacking)
        for image in lacking:
            self.records[image] = self._setup.read(image) or self.records[image]

    def _picture(self, image: ImageId) -> np.ndarray:
        sample = self._samples[image]
        with warnings.catch_warnings(action="ignore", category=Notice):  # the run gave them
            pixels = sample.pixels(self.model.levels)
        return working_picture(self.model, pixels)

    def _objects(self, record: Record[AuditPayload]) -> list[Subject]:
        """The largest first. Without labels, the model's own confident boxes."""
        assert record.detections is not None
        assert record.size is not None
        model, shown = self.model, record.detections.above(self._setup.threshold)
        if record.truth is None:
            sure = shown.above(_SURE)
            boxes = [
                (xyxy, model.labels[c]) for xyxy, c in zip(sure.xyxy, sure.classes, strict=True)
            ]
        else:
            boxes = [(np.array(b.xyxy), b.label) for b in record.truth if not b.crowd]
        objects = []
        for xyxy, label in boxes:
            xyxy = clipped(xyxy, record.size)
            box = as_corners((xyxy / np.tile(record.size, 2)).round(4))
            found = best_at(shown, xyxy, model).label == label
            objects.append(
                Subject(record.image, _CENTRE if model.is_classifier else box, label, found)
            )
        return sorted(objects, key=lambda s: -(s.box[2] - s.box[0]) * (s.box[3] - s.box[1]))


def balanced(groups: Iterable[Sequence[Subject]], count: int) -> list[Subject]:
    """One of each group in turn, and at most one of an image."""
    turns = sorted(
        ((rank, subject) for group in groups for rank, subject in enumerate(group)),
        key=lambda turn: turn[0],
    )
    chosen: dict[ImageId, Subject] = {}
    for _, subject in turns:
        chosen.setdefault(subject.image, subject)
    return list(chosen.values())[:count]
