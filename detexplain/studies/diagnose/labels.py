"""Finding labels to review: places where a confident detection disagrees with the annotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.boxes import MATCH_IOU, area, iou, overlap
from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.evaluation.matching import ScoredImage
from detexplain.studies.diagnose.payload import Prediction, TrueObject

_LEAST_CONFIDENCE = 0.25
_LEAST_SCORE = 0.15
# These two weights were chosen on the COCO images with even ids.
_MISSING = 0.75  # for a missing label, since false alarms are far commoner than missing labels
_NESTED = 0.4  # for a badly drawn label, when one of the two boxes lies inside the other
_WELL_DRAWN = (0.45, 0.7)  # the range of IoU over which a label goes from doubtful to fine


@dataclass(frozen=True)
class ReviewedLabel:
    """A label to review, as the summary lists it. Its fields are JSON keys."""

    kind: str
    score: float
    image: ImageId
    file: str
    key: str
    predicted: Prediction
    truth: TrueObject | None
    text: str


@dataclass(frozen=True)
class Suspicion:
    """A detection that suggests that a label is missing or wrong."""

    kind: str  # "missing", "wrong class" or "badly drawn"
    image: ImageId
    file: str
    detection: int
    predicted: Target
    truth: TrueBox | None
    score: float  # from 0 to 1; it ranks the suspicions, and is not a probability

    def reviewed(self) -> ReviewedLabel:
        """Return the row that a summary has for this suspicion."""
        said, truth = f"{self.predicted.label} at {self.predicted.confidence:.2f}", self.truth
        if truth is None:
            text = f"A label may be missing: the model sees {said} where no label fits."
        elif self.kind == "wrong class":
            text = f"This {truth.label} may have the wrong class: the model sees {said}."
        else:
            text = f"This {truth.label} may be badly drawn: the model's box, {said}, differs."
        return ReviewedLabel(
            kind=self.kind,
            score=self.score,
            image=self.image,
            file=self.file,
            key=f"detection-{self.detection}",
            predicted=Prediction.model_validate(self.predicted, from_attributes=True),
            truth=truth and TrueObject(label=truth.label, xyxy=truth.xyxy),
            text=text,
        )


def suspicions(image: ScoredImage, file: str) -> Iterator[Suspicion]:
    """Yield an image's suspected label errors, at most one per detection and per true box."""
    truth, boxes = image.truth, image.true_boxes
    detections, labels = image.detections, image.labels
    crowd = np.array([box.crowd for box in truth], bool)
    same_class = image.same_class
    overlaps = iou(detections.xyxy, boxes) * ~crowd
    inside = overlap(detections.xyxy, boxes) / area(detections.xyxy)[:, None]
    truth_inside = overlap(detections.xyxy, boxes) / area(boxes)
    # A label that some detection of its class already fits well is unlikely to be wrong.
    fit = np.interp(overlaps, _WELL_DRAWN, (0, 1))
    support = (detections.confidence[:, None] * fit * same_class).max(axis=0, initial=0)
    doubted: set[int] = set()
    for row in range(len(detections.above(_LEAST_CONFIDENCE))):
        confidence = float(detections.confidence[row])
        in_crowd = (same_class[row] & crowd & (inside[row] > MATCH_IOU)).any()
        if in_crowd or image.unchecked[row] or (fit[row] * same_class[row]).max(initial=0) == 1:
            continue
        unbacked = np.clip(1 - 2 * support / confidence, 0, 1)
        known = np.array([box.label in labels for box in truth], bool)
        wrong_class = confidence * fit[row] * ~same_class[row] * unbacked * known
        badly_drawn = (
            confidence
            * same_class[row]
            * unbacked
            * (1 - fit[row])
            * np.interp(overlaps[row], (0.1, 0.25), (0, 1))
        )
        # The model's own bad boxes mostly take a part of an object, or several objects together.
        nested = np.maximum(inside[row], truth_inside[row])
        badly_drawn *= np.interp(nested, (0.7, 0.9), (1, _NESTED))
        # A box that lies on a part of a label of its class, or holds one, has a label already.
        covered = max(overlaps[row].max(initial=0), (nested * same_class[row]).max(initial=0))
        has_label = overlaps[row].max(initial=0) >= MATCH_IOU
        options: list[tuple[float, str, int | None]] = [
            (0 if has_label else _MISSING * confidence * (1 - covered), "missing", None)
        ]
        for scores, kind in ((wrong_class, "wrong class"), (badly_drawn, "badly drawn")):
            if len(scores) and (best := int(scores.argmax())) not in doubted:
                options.append((float(scores[best]), kind, best))
        score, kind, index = max(options, key=lambda option: option[0])
        if score >= _LEAST_SCORE:
            doubted.add(-1 if index is None else index)
            label = None if index is None else truth[index]
            predicted = detections.target(row, labels)
            yield Suspicion(kind, image.id, file, row, predicted, label, float(score))


def ranked(suspected: Sequence[Suspicion]) -> list[Suspicion]:
    """Return the suspicions with the most suspect first.

    A pair of classes that recurs is ranked lower, since it may be the model's own confusion.
    """

    def pair(suspicion: Suspicion) -> frozenset[str]:
        return frozenset(
            (suspicion.predicted.label, suspicion.truth.label if suspicion.truth else "")
        )

    pairs = Counter(pair(suspicion) for suspicion in suspected if suspicion.kind == "wrong class")
    scored = [
        replace(suspicion, score=suspicion.score / pairs[pair(suspicion)] ** 0.15)
        if suspicion.kind == "wrong class"
        else suspicion
        for suspicion in suspected
    ]
    return sorted(scored, key=lambda suspicion: -suspicion.score)
