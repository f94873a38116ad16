"""Checking a blame: hide it, run the detector again, and do the same with random regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.archive import Json
from detexplain.core.boxes import coverage, iou
from detexplain.core.detections import Detections, Proposals
from detexplain.core.detector import Detector
from detexplain.core.partition import Partition
from detexplain.core.score import MATCH_IOU
from detexplain.diagnosis.mistakes import Mistake
from detexplain.masking.probe import Probe
from detexplain.metrics.precision import AP_THRESHOLD

SUSPECTS = 6  # cells tried alone, and then together
RANDOM_ROUNDS = 5
_LARGEST = 0.3  # of the image: hiding more than this tells little


@dataclass(frozen=True)
class Verdict:
    """What the detector says about one mistake's place."""

    label: str | None  # of the best box there
    confidence: float
    right: bool  # the true class wins over the threshold, at IoU 0.5 or more
    persists: bool  # the wrong detection is still over the threshold
    margin: float  # how far toward right; it only orders the tries


class Intervention:
    def __init__(self, model: Detector, probe: Probe, mistake: Mistake, threshold: float) -> None:
        self._model, self._probe, self._mistake, self._threshold = model, probe, mistake, threshold
        self._inside = coverage(probe.boxes[0], probe.frame.size).ravel() >= 0.5
        [self._before] = self._verdicts([np.zeros(probe.frame.size[::-1], bool)])

    def check(self, partition: Partition, blame: np.ndarray, rng: np.random.Generator) -> Json:
        """Try the cells with the most `blame`, alone and then together, the most helpful first."""
        share = partition.areas / partition.areas.sum()
        ranked = np.argsort(-blame, kind="stable")
        suspects = [int(c) for c in ranked if blame[c] > 0 and share[c] <= _LARGEST][:SUSPECTS]

        def regions(sets: Sequence[Sequence[int]]) -> list[np.ndarray]:
            return [np.isin(partition.labels, cells) for cells in sets]

        tries = [[cell] for cell in suspects]
        verdicts = self._verdicts(regions(tries))
        order = [suspects[i] for i in np.argsort([-one.margin for one in verdicts], kind="stable")]
        unions = [order[:n] for n in range(2, len(order) + 1) if share[order[:n]].sum() <= _LARGEST]
        tries, verdicts = tries + unions, verdicts + self._verdicts(regions(unions))

        def random_round() -> bool:
            stand_ins = [self._stand_in(region, partition, rng) for region in regions(tries)]
            return any(map(self._succeeds, self._verdicts(stand_ins)))

        # The smallest region that succeeds, or else the one that came nearest.
        cells, after = min(
            zip(tries, verdicts, strict=True),
            key=lambda pair: (
                (0, share[pair[0]].sum()) if self._succeeds(pair[1]) else (1, -pair[1].margin)
            ),
            default=([], self._before),
        )
        succeeded = bool(cells) and self._succeeds(after)
        return {
            "fixed": succeeded and self._mistake.truth is not None,
            "removed": succeeded and self._mistake.truth is None,
            "cells": cells,
            "area": float(share[cells].sum()),
            "before": {"label": self._before.label, "confidence": self._before.confidence},
            "after": {"label": after.label, "confidence": after.confidence},
            "tries": len(tries),
            "random_successes": sum(random_round() for _ in range(RANDOM_ROUNDS)),
            "random_rounds": RANDOM_ROUNDS,
        }

    def _succeeds(self, after: Verdict) -> bool:
        if self._mistake.truth is None:  # a false alarm has no true class to win
            return not after.persists
        # Where the truth was already found, or only the box was wrong, the extra box must also go.
        must_go = self._before.right or self._mistake.kind == "localization"
        return after.right and not (must_go and after.persists)

    def _stand_in(
        self, region: np.ndarray, partition: Partition, rng: np.random.Generator
    ) -> np.ndarray:
        """Random cells, cut to exactly the region's pixel counts inside and outside the box."""
        order = np.argsort(
            rng.permutation(partition.cells).astype(np.uint16)[partition.labels.ravel()],
            kind="stable",
        )
        hidden = np.zeros(region.size, bool)
        for side in (self._inside, ~self._inside):
            hidden[order[side[order]][: np.count_nonzero(region.ravel() & side)]] = True
        return hidden.reshape(region.shape)

    def _verdicts(self, regions: list[np.ndarray]) -> list[Verdict]:
        def read(proposals: Proposals) -> Verdict:
            floor = min(AP_THRESHOLD, self._threshold)
            return self._judge(self._model.select(proposals, self._probe.frame, threshold=floor))

        return self._probe.read_each(lambda index: ~regions[index], len(regions), read)

    def _judge(self, found: Detections) -> Verdict:
        predicted, truth = self._mistake.predicted, self._mistake.truth

        def at(xyxy: Sequence[float]) -> list[int]:
            return np.flatnonzero(iou(np.array([xyxy]), found.xyxy)[0] >= MATCH_IOU).tolist()

        def confidence(rows: list[int]) -> float:
            return float(found.confidence[rows[0]]) if rows else 0.0

        there = at(truth.xyxy) if truth else []
        true = [row for row in there if truth and found.labels[row] == truth.label][:1]
        wrong = (
            [r for r in at(predicted.xyxy) if found.labels[r] == predicted.label and r not in true]
            if predicted
            else []
        )
        right = bool(true) and true[0] == there[0] and confidence(true) > self._threshold
        best = sorted(there[:1] + wrong[:1])[:1] if not right else true
        return Verdict(
            label=found.labels[best[0]] if best else None,
            confidence=confidence(best),
            right=right,
            persists=confidence(wrong) > self._threshold,
            margin=confidence(true) - confidence(wrong),
        )
