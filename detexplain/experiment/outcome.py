"""Reads what a model reports at one box of a picture, and defines how that is judged.

Whether a box is detected, wins or survives an edit is defined here and nowhere else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, Corners, area, as_corners, clipped, iou, overlap
from detexplain.core.detections import DetectionTable, Proposals
from detexplain.core.frame import Frame, Size
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.matching import ScoredImage
from detexplain.perturb.patches import in_fractions, in_pixels

FAINT = 0.005  # a confidence under which a box is as good as absent
_BOXES_PER_PLACE = 100  # the most detections that are read around one place
_NEARLY_ON = (0.3, 0.6)  # the IoUs over which a proposal goes from no credit to full credit
_IN_VIEW = 0.8  # the share of a box that must stay in the picture
_DIGITS = 5


@dataclass(frozen=True)
class Place:
    """A box at which the model is read, in fractions of the picture."""

    xyxy: Corners
    label: str | None = None  # its class, if it is itself a labelled object
    # Other labelled objects that touch it. A detection of one of those says nothing about it.
    neighbours: tuple[TrueBox, ...] = ()
    least_iou: float = MATCH_IOU  # the IoU from which a detection counts as lying on this place


def place_among(
    xyxy: Sequence[float], size: Size, truth: Sequence[TrueBox] = (), index: int | None = None
) -> Place:
    """Return the place of a box in an image's pixels. `index` says which true box it is, if any."""
    box = np.array([xyxy], float)
    touching = overlap(box, np.reshape([other.xyxy for other in truth], (-1, 4)))[0] > 0
    neighbours = tuple(
        TrueBox(in_fractions(other.xyxy, size), other.label, False)
        for number, other in enumerate(truth)
        if touching[number] and number != index and not other.crowd
    )
    label = None if index is None else truth[index].label
    # Without neighbours the label changes no reading, and leaving it out lets results be shared.
    return Place(in_fractions(xyxy, size), label if neighbours else None, neighbours)


@dataclass(frozen=True)
class Outcome:
    """What the model says at one place, in one pass. Classes under 0.005 are left out."""

    confidences: dict[str, float]  # by class, of the detections after NMS, the best first
    # The confidences by class before NMS, discounted for a proposal that fits the place badly.
    # Unlike those after NMS, they change smoothly.
    proposed: dict[str, float]
    threshold: float
    xyxy: Corners | None = None  # the best detection's box, in fractions of the picture
    in_view: bool = True  # False if an edit moved the place out of the picture

    def confidence(self, label: str) -> float:
        """Return the confidence of the class after NMS, or 0."""
        return self.confidences.get(label, 0.0)

    def support(self, label: str) -> float:
        """Return the confidence of the class before NMS, which shows even a slight change."""
        return self.proposed.get(label, 0.0)

    def best_other_support(self, label: str) -> float:
        """Return the highest confidence before NMS of any class but this one."""
        return max((value for name, value in self.proposed.items() if name != label), default=0.0)

    def lead(self, label: str) -> float:
        """Return the log-odds of the class minus those of its best rival, before NMS.

        It still moves where the confidence is near 0 or 1, so searches are steered by it.
        """
        values = np.clip([self.support(label), self.best_other_support(label)], 0.01, 0.99)
        own, rival = np.log(values / (1 - values)).tolist()
        return float(own - rival)

    @property
    def winner(self) -> str | None:
        """The class of the best detection there, or None if none is over the threshold."""
        return next((name for name in self.confidences if self.detected(name)), None)

    def rival(self, label: str) -> str | None:
        """Return the best class but this one that is detected there, if any."""
        others = (name for name in self.confidences if name != label)
        return next((name for name in others if self.detected(name)), None)

    def detected(self, label: str) -> bool:
        """Return whether the model reports the class there, alone or beside a better one."""
        return self.confidence(label) > self.threshold

    def wins(self, label: str) -> bool:
        """Return whether the class is detected there, and no other class is more confident."""
        return self.winner == label

    def survives(self, label: str, before: "Outcome") -> bool:
        """Return whether a detection survives an edit. A class that won must still win."""
        return self.wins(label) if before.wins(label) else self.detected(label)


def read_outcomes(
    model: Detector,
    proposals: Proposals,
    frame: Frame,
    places: Sequence[Place],
    threshold: float,
    nms_iou: float | None = None,
) -> list[Outcome]:
    """Return one pass's outcome at each place. Places refer to the picture that the model got."""
    size = frame.image_size
    boxes = np.array([in_pixels(place.xyxy, size) for place in places]).reshape(-1, 4)
    in_input = frame.to_input(clipped(boxes, size))
    if not (model.is_classifier or model.max_detections):  # far boxes would only cost time
        proposals = proposals[overlap(in_input, proposals.xyxy).any(axis=0)]
    top = model.max_detections or _BOXES_PER_PLACE * max(len(places), 1)
    floor = FAINT if model.is_classifier else min(FAINT, threshold)
    table = model.select(proposals, frame, threshold=floor, nms_iou=nms_iou, top=top)
    detections = table.table(model.labels)
    return [
        replace(
            outcome_of(model, detections, size, place, threshold),
            proposed=_proposed(model, proposals, box),
        )
        for place, box in zip(places, in_input, strict=True)
    ]


def outcome_of(
    model: Detector, detections: DetectionTable, size: Size, place: Place, threshold: float
) -> Outcome:
    """Return the outcome at a place from detections after NMS. Its `proposed` is empty."""
    box = np.array(in_pixels(place.xyxy, size))
    shown = clipped(box, size)
    # A classifier's one box is its whole input, wherever the object lies.
    if not model.is_classifier:
        on_it = iou(shown[None], detections.xyxy)[0] >= place.least_iou
        if place.neighbours and on_it.any():
            on_it &= ~_of_neighbours(model, detections, size, place)
        detections = detections[on_it]
    confidences: dict[str, float] = {}
    for index, confidence in zip(detections.classes, detections.confidence.tolist(), strict=True):
        confidences.setdefault(model.labels[index], confidence)
    return Outcome(
        confidences,
        {},
        threshold,
        in_fractions(detections.xyxy[0], size) if len(detections) else None,
        bool(area(shown) >= _IN_VIEW * area(box)),
    )


def _of_neighbours(
    model: Detector, detections: DetectionTable, size: Size, place: Place
) -> np.ndarray:
    """Return which detections the evaluation would match to the place's neighbours."""
    own = [TrueBox(place.xyxy, place.label, False)] if place.label else []
    truth = [
        box._replace(xyxy=as_corners(clipped(in_pixels(box.xyxy, size), size)))
        for box in (*own, *place.neighbours)
    ]
    return ScoredImage(truth, detections, model.labels).matches[0] >= len(own)


def _proposed(model: Detector, proposals: Proposals, box: np.ndarray) -> dict[str, float]:
    """Return each class's best confidence among the proposals on a box of the model's input."""
    credit = proposals.objectness
    if not model.is_classifier:
        credit = credit * np.interp(iou(box[None], proposals.xyxy)[0], _NEARLY_ON, (0, 1))
    near = credit > FAINT
    best = (credit[near, None] * proposals.probabilities[near]).max(axis=0, initial=0)
    proposed: dict[str, float] = {}
    for index in sorted(np.flatnonzero(best > FAINT).tolist(), key=lambda index: -best[index]):
        proposed.setdefault(model.labels[index], round(float(best[index]), _DIGITS))
    return proposed
