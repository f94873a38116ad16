"""The passes that checks ask of one image, and the job that makes them on any worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, Corners, area, as_corners, clipped, iou
from detexplain.core.detections import DetectionTable, Proposals, Target
from detexplain.core.frame import shrink, size_of
from detexplain.evaluation.slices import REFERENCE_SIDE
from detexplain.io.files import digest
from detexplain.methods.cues import Cue, Region, class_lead, search_cue
from detexplain.perturb.edits import MEDIAN, Edits, Hide, Step, moved_boxes
from detexplain.probe.probe import Probe
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.audit.payload import AuditPayload, Sighting
from detexplain.studies.audit.properties import measure

_IN_VIEW = 0.8  # of a box


@dataclass(frozen=True)
class Look:
    """One pass on an edited copy. Boxes are fractions of the image."""

    steps: tuple[Step, ...]
    boxes: tuple[Corners, ...]
    least_iou: float = MATCH_IOU

    @cached_property
    def key(self) -> str:
        return digest(self)[:20]


@dataclass(frozen=True)
class CueSearch:
    steps: tuple[Step, ...]  # that make the scene to search
    box: Corners
    label: str
    seed: int

    @cached_property
    def key(self) -> str:
        return digest(self)[:20]


def working_picture(model: Detector, pixels: np.ndarray) -> np.ndarray:
    """Edits are made at this size, so that a blur or a noise means the same in every photo."""
    return shrink(pixels, max(REFERENCE_SIDE, *model.prepare(pixels).size))


def labelled_boxes(record: Record[AuditPayload], model: Detector) -> list[Corners]:
    assert record.size is not None
    boxes = [] if model.is_classifier else [box.xyxy for box in record.truth or ()]
    return [as_corners(np.round(box / np.tile(record.size, 2), 4)) for box in boxes]


def best_at(
    table: DetectionTable, xyxy: np.ndarray, model: Detector, least_iou: float = MATCH_IOU
) -> Sighting:
    """The best of these detections on a box. A classifier's one class is on any."""
    on_it = model.is_classifier | (iou(xyxy[None], table.xyxy)[0] >= least_iou)
    if not on_it.any():
        return Sighting(label=None, confidence=0)
    row = int(on_it.argmax())
    return Sighting(label=model.labels[table.classes[row]], confidence=table.confidence[row])


@dataclass(frozen=True)
class AuditJob:
    model: Detector
    threshold: float
    shots: Sequence[Look | CueSearch] = ()  # each task brings its image's own

    def is_done(self, record: Record[AuditPayload]) -> bool:
        payload = record.payload
        measured = payload.measured_around == labelled_boxes(record, self.model)
        return measured and not missing(self.shots, payload)

    def extend(self, record: Record[AuditPayload], image: LoadedImage) -> Record[AuditPayload]:
        payload, picture = record.payload, working_picture(self.model, image.pixels)
        if payload.measured_around != (boxes := labelled_boxes(record, self.model)):
            measured = {"properties": measure(picture, boxes), "measured_around": boxes}
            payload = payload.model_copy(update=measured)
        if not (shots := missing(self.shots, payload)):
            return replace(record, payload=payload)
        whole = Target((0, 0, *size_of(picture)), self.model.labels[0])
        probe = Probe(self.model, self.model.prepare(picture), [whole])
        looks = [shot for shot in shots if isinstance(shot, Look)]
        sightings = zip(
            (look.key for look in looks), self._look(probe, picture, looks), strict=True
        )
        cues = {s.key: self._search(probe, picture, s) for s in shots if isinstance(s, CueSearch)}
        outcomes = {"sightings": payload.sightings | dict(sightings), "cues": payload.cues | cues}
        passes = record.passes + probe.passes * self.model.passes_per_image
        return replace(record, payload=payload.model_copy(update=outcomes), passes=passes)

    def _look(self, probe: Probe, picture: np.ndarray, looks: list[Look]) -> list[list[Sighting]]:
        model, size = self.model, size_of(picture)

        def read(index: int, proposals: Proposals) -> list[Sighting]:
            look = looks[index]
            table = model.select(proposals, probe.frame, threshold=self.threshold).table(
                model.labels
            )
            boxes = moved_boxes(
                np.tile(size, 2) * np.reshape(look.boxes, (-1, 4)), size, look.steps
            )
            return [
                best_at(table, cut, model, look.least_iou).model_copy(
                    update={"in_view": bool(area(cut) >= _IN_VIEW * area(box))}
                )
                for box, cut in zip(boxes, clipped(boxes, size), strict=True)
            ]

        return probe.read_each(Edits(picture, [look.steps for look in looks], model.prepare), read)

    def _search(self, probe: Probe, picture: np.ndarray, search: CueSearch) -> Cue | None:
        model, index = self.model, self.model.labels.index(search.label)
        box = probe.frame.to_input(np.tile(size_of(picture), 2) * np.array(search.box))

        def lead(_: int, proposals: Proposals) -> float:
            return class_lead(proposals, None if model.is_classifier else box, index)

        def margins(regions: Sequence[Region]) -> np.ndarray:
            series = [(*search.steps, Hide(region, MEDIAN)) for region in regions]
            return np.array(probe.read_each(Edits(picture, series, model.prepare), lead))

        return search_cue(margins, search.box, np.random.default_rng(search.seed))


def missing(shots: Sequence[Look | CueSearch], payload: AuditPayload) -> list[Look | CueSearch]:
    asked = {shot.key: shot for shot in shots}
    return [
        s for key, s in asked.items() if key not in payload.sightings and key not in payload.cues
    ]
