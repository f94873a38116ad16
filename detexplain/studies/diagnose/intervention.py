"""Checking a blame: hide it, run the detector again, and do the same with random regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Detections, Proposals
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import TrueBox
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.probe.probe import Probe
from detexplain.studies.diagnose.errors import type_errors
from detexplain.studies.diagnose.mistakes import Mistake
from detexplain.studies.diagnose.payload import (
    InterventionResult,
    Said,
)

RANDOM_ROUNDS = 10
_CELLS = (1, 2, 4)
_LARGEST = 0.3  # of the image: hiding more than this tells little


@dataclass(frozen=True)
class Verdict:
    """What the detector says at one mistake's place. Confidences are 0 where it says nothing."""

    label: str | None  # of the best box there
    confidence: float
    true_confidence: float  # of the detection matched to the true box
    wrong_confidence: float  # of the mistaken detection
    right: bool  # the true class wins on its own box, over the threshold


class Intervention:
    """The goal is "fix", or "remove" for a box that is merely extra: a false alarm, or a second
    box on an object that is already found. Erasing something is never called a fix.
    """

    def __init__(
        self,
        model: Detector,
        frame: Frame,
        mistake: Mistake,
        truth: Sequence[TrueBox],
        threshold: float,
        fill: str,
    ) -> None:
        self._model, self._mistake, self._truth, self._threshold = model, mistake, truth, threshold
        self.probe = Probe(model, frame, mistake.targets, fill)
        [self._before] = self._verdicts([np.zeros(frame.size[::-1], bool)])
        self.goal: Literal["fix", "remove"] = (
            "remove" if mistake.truth is None or self._before.right else "fix"
        )

    def check(
        self, partition: Partition, blame: np.ndarray, inside: np.ndarray, rng: np.random.Generator
    ) -> InterventionResult:
        """Hide the one, the two and the four cells with the most `blame`. `inside` is the box."""
        share = partition.areas / partition.areas.sum()
        ranked = [int(cell) for cell in np.argsort(-blame, kind="stable") if blame[cell] > 0]
        sets = dict.fromkeys(tuple(ranked[:count]) for count in _CELLS)
        tries = [list(cells) for cells in sets if 0 < share[list(cells)].sum() <= _LARGEST]
        regions = [np.isin(partition.labels, cells) for cells in tries]

        def random_round() -> bool:
            stand_ins = [_stand_in(region, partition, inside, rng) for region in regions]
            return any(map(self._succeeds, self._verdicts(stand_ins)))

        def rank(one: Verdict) -> float:
            """The first success, which is the smallest; or else the nearest miss."""
            return -np.inf if self._succeeds(one) else one.wrong_confidence - one.true_confidence

        outcomes = zip(tries, self._verdicts(regions), strict=True)
        cells, after = min(outcomes, key=lambda pair: rank(pair[1]), default=([], self._before))
        return InterventionResult(
            goal=self.goal,
            fixed=self.goal == "fix" and self._succeeds(after),
            removed=self.goal == "remove" and self._succeeds(after),
            cells=cells,
            area=float(share[cells].sum()),
            before=self._said(self._before),
            after=self._said(after),
            tries=len(tries),
            random_successes=sum(random_round() for _ in range(RANDOM_ROUNDS)),
            random_rounds=RANDOM_ROUNDS,
        )

    def _succeeds(self, after: Verdict) -> bool:
        if self.goal == "fix":
            return after.right
        return after.wrong_confidence <= self._threshold and after.right == self._before.right

    def _said(self, one: Verdict) -> Said:
        if self.goal == "fix" or self._mistake.predicted is None:
            return Said(label=one.label, confidence=one.confidence)
        label = self._mistake.predicted.label if one.wrong_confidence else None
        return Said(label=label, confidence=one.wrong_confidence)

    def _verdicts(self, regions: list[np.ndarray]) -> list[Verdict]:
        def read(proposals: Proposals) -> Verdict:
            floor, top = (
                min(AP_THRESHOLD, self._threshold),
                1 if self._model.is_classifier else None,
            )
            return self._judge(
                self._model.select(proposals, self.probe.frame, threshold=floor, top=top)
            )

        return self.probe.read_each(lambda index: ~regions[index], len(regions), read)

    def _judge(self, found: Detections) -> Verdict:
        predicted, truth, labels = self._mistake.predicted, self._mistake.truth, self._model.labels
        outcomes = type_errors(self._truth, found.table(labels), labels)
        # A detection that belongs to another true box says nothing about this one.
        matched = {o.detection: self._truth[o.truth or 0] for o in outcomes if o.kind == "correct"}

        def at(xyxy: Sequence[float]) -> list[int]:
            near = np.flatnonzero(iou(np.array([xyxy]), found.xyxy)[0] >= MATCH_IOU).tolist()
            return [row for row in near if matched.get(row, truth) == truth]

        def confidence(rows: list[int]) -> float:
            return float(found.confidence[rows[0]]) if rows else 0.0

        there = at(truth.xyxy) if truth else []
        true = [row for row in there if row in matched]
        nearby = at(predicted.xyxy) if predicted else []
        wrong = [
            r for r in nearby if predicted and found.labels[r] == predicted.label and r not in true
        ]
        right = bool(true) and true[0] == there[0] and confidence(true) > self._threshold
        best = true if right else sorted(there + wrong)
        label = found.labels[best[0]] if best else None
        return Verdict(label, confidence(best), confidence(true), confidence(wrong), right)


def _stand_in(
    region: np.ndarray, partition: Partition, inside: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Random cells, cut to exactly the region's pixel counts inside and outside the box."""
    shuffled = rng.permutation(partition.cells).astype(np.uint16)[partition.labels.ravel()]
    order, hidden = np.argsort(shuffled, kind="stable"), np.zeros(region.size, bool)
    for side in (inside.ravel(), ~inside.ravel()):
        hidden[order[side[order]][: np.count_nonzero(region.ravel() & side)]] = True
    return hidden.reshape(region.shape)
