"""Changing the image of one error, by masks or by edited views, and seeing whether it remains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, area, as_corners, iou
from detexplain.core.detections import Proposals
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.errors import Error
from detexplain.evaluation.matching import AP_THRESHOLD, ScoredImage
from detexplain.perturb.perturbation import Perturbation
from detexplain.perturb.views import Edit, Jitter, Viewer, Views, fresh_jitters
from detexplain.probe.probe import Probe
from detexplain.studies.diagnose.causes.observation import Goal, Observation, observe
from detexplain.studies.diagnose.payload import Remedy

NO_EDIT = Remedy(cause="none", text="no edit", edit=Edit())
NEAR_TIE = 0.02  # in confidence
_RIVAL_WEIGHT = 0.7  # under 1, so that erasing both classes gains nothing
_NEARLY_ON = (0.3, 0.6)  # the IoU over which a box goes from no credit to all


@dataclass(frozen=True)
class Attempt:
    """One remedy on some views."""

    remedy: Remedy
    fixed: np.ndarray  # for each view
    margins: np.ndarray  # how near each came, in confidence; only for ranking remedies
    jitters: Sequence[Jitter]

    @property
    def merit(self) -> float:
        return float(np.mean(0.25 * self.fixed + self.margins))

    def plus(self, more: "Attempt") -> "Attempt":
        fixed = np.append(self.fixed, more.fixed)
        margins = np.append(self.margins, more.margins)
        return Attempt(self.remedy, fixed, margins, [*self.jitters, *more.jitters])


class Intervention:
    def __init__(
        self,
        model: Detector,
        pixels: np.ndarray,
        error: Error,
        threshold: float,
        rng: np.random.Generator,
        fill: str = "black",
    ) -> None:
        self.model, self.error, self.threshold, self._rng = model, error, threshold, rng
        self._pixels, self._decoys = pixels, list[Intervention]()
        boxes = np.array([target.xyxy for target in error.targets])
        self.box = as_corners([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])
        self.viewer = Viewer(pixels, self.box, model.prepare)
        self.probe = Probe(model, model.prepare(pixels), error.targets, fill)
        [self.before] = self.hide([np.zeros(self.probe.frame.size[::-1], bool)])
        self.goal: Goal = "remove" if error.truth is None or self.before.right else "fix"

    @property
    def passes(self) -> int:
        return self.probe.passes + sum(decoy.passes for decoy in self._decoys)

    @property
    def is_near_tie(self) -> bool:
        """Whether the threshold alone decides the error, by a hair."""
        deciding = (
            self.error.predicted.confidence if self.error.predicted else self.before.true_confidence
        )
        return bool(deciding) and abs((deciding or 0) - self.threshold) < NEAR_TIE

    def decoys(self, count: int) -> Iterator["Intervention"]:
        """As if the object were missed at random places, where no label of its class fits."""
        truth, size = self.error.truth, np.array(self.viewer.image_size)
        assert truth is not None
        sides = np.minimum(np.subtract(truth.xyxy[2:], truth.xyxy[:2]), 0.6 * size)
        corners = self._rng.random((10 * count, 2)) * (size - sides)
        places = np.hstack([corners, corners + sides])
        real = np.array([box.xyxy for box in self.error.image.truth if box.label == truth.label])
        for place in places[iou(places, real).max(axis=1) < _NEARLY_ON[0]][:count]:
            image = replace(self.error.image, truth=[truth._replace(xyxy=as_corners(place))])
            missed = Error(image, "missed", None, 0)
            self._decoys.append(
                Intervention(self.model, self._pixels, missed, self.threshold, self._rng)
            )
            yield self._decoys[-1]

    def succeeds(self, after: Observation) -> bool:
        if self.goal == "fix":
            return after.right
        return after.wrong_confidence <= self.threshold and after.right == self.before.right

    def hide(self, regions: Sequence[np.ndarray]) -> list[Observation]:
        """Each region in turn, on the image as it is."""
        masking = self.probe.masking(lambda index: ~regions[index], len(regions))
        return self._observe(masking, [None] * len(regions), min(AP_THRESHOLD, self.threshold))

    def view(self, pairs: Sequence[tuple[Remedy, Jitter]]) -> list[Observation]:
        views = Views(self.viewer, [(remedy.edit, jitter) for remedy, jitter in pairs])
        return self._observe(views, [remedy.nms_iou for remedy, _ in pairs], self.threshold / 4)

    def run(self, remedies: Sequence[Remedy], views: int) -> list[Attempt]:
        """The remedies share these fresh views, so they differ by their edits alone."""
        jitters = fresh_jitters(self._rng, views)
        seen = self.view([(remedy, jitter) for remedy in remedies for jitter in jitters])
        fixed = np.reshape(list(map(self.succeeds, seen)), (-1, views))
        margins = np.reshape(list(map(self._margin, seen)), (-1, views))
        return [Attempt(*row, jitters) for row in zip(remedies, fixed, margins, strict=True)]

    def _margin(self, after: Observation) -> float:
        if self.goal == "fix":
            return after.lead
        lost = max(self.threshold - after.true_confidence, 0) if self.before.right else 0
        return self.threshold - after.wrong_confidence - 2 * lost

    def _observe(
        self, changes: Perturbation, nms_ious: Sequence[float | None], floor: float
    ) -> list[Observation]:
        """Everything is compared in the pixels of each pass's input."""
        model, error = self.model, self.error

        def read(number: int, proposals: Proposals) -> Observation:
            moved = zip(
                error.image.truth, changes.move(number, error.image.true_boxes), strict=True
            )
            truth = [box._replace(xyxy=as_corners(xyxy)) for box, xyxy in moved]
            index, predicted = error.truth_index, error.predicted
            if predicted:
                [xyxy] = changes.move(number, np.array([predicted.xyxy]))
                predicted = replace(predicted, xyxy=as_corners(xyxy)) if area(xyxy) > 0 else None
            if not model.is_classifier:  # only boxes that touch the error's can bear on it
                place = changes.move(number, np.array([self.box]))
                proposals = proposals[iou(place, proposals.xyxy)[0] > 0]
            elif index is not None:  # its one box is its whole input, wherever the image lies
                truth, index = [truth[index]._replace(xyxy=as_corners(proposals.xyxy[0]))], 0
            frame, top = changes.frame(number), 1 if model.is_classifier else None
            boxes = model.select(
                proposals, frame, threshold=floor, nms_iou=nms_ious[number], top=top
            )
            table = replace(boxes.table(model.labels), xyxy=frame.to_input(boxes.xyxy))
            lead = 0.0 if index is None else self._lead(proposals, truth[index])
            image = ScoredImage(truth, table, model.labels)
            return observe(image, self.threshold, index, predicted, lead)

        return self.probe.read_each(changes, read)

    def _lead(self, proposals: Proposals, box: TrueBox) -> float:
        """Before NMS and the threshold."""
        overlaps = iou(np.array([box.xyxy]), proposals.xyxy)[0]
        confidence = proposals.objectness[:, None] * proposals.probabilities
        index = self.model.labels.index(box.label)
        true = (confidence[:, index] * np.interp(overlaps, _NEARLY_ON, (0, 1))).max(initial=0)
        rivals = np.delete(confidence[overlaps >= MATCH_IOU], index, axis=1)
        return float(true - _RIVAL_WEIGHT * rivals.max(initial=self.threshold))
