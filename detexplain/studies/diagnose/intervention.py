"""A one-pass check of a map: hide its top cells, and do the same with random regions."""

from collections.abc import Sequence

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import TrueBox
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.probe.probe import Probe
from detexplain.studies.diagnose.causes.verdict import Goal, Verdict, judge
from detexplain.studies.diagnose.mistakes import Mistake
from detexplain.studies.diagnose.payload import (
    InterventionResult,
    Said,
)

RANDOM_ROUNDS = 10
_CELLS = (1, 2, 4)
_LARGEST = 0.3  # of the image: hiding more than this tells little


class Intervention:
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
        self.goal: Goal = "remove" if mistake.truth is None or self._before.right else "fix"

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
        return after.succeeds(self.goal, self._before, self._threshold)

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
            found = self._model.select(proposals, self.probe.frame, threshold=floor, top=top)
            own, predicted = self._mistake.truth, self._mistake.predicted
            return judge(found, self._model.labels, self._threshold, self._truth, own, predicted)

        return self.probe.read_each(lambda index: ~regions[index], len(regions), read)


def _stand_in(
    region: np.ndarray, partition: Partition, inside: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Random cells, cut to exactly the region's pixel counts inside and outside the box."""
    shuffled = rng.permutation(partition.cells).astype(np.uint16)[partition.labels.ravel()]
    order, hidden = np.argsort(shuffled, kind="stable"), np.zeros(region.size, bool)
    for side in (inside.ravel(), ~inside.ravel()):
        hidden[order[side[order]][: np.count_nonzero(region.ravel() & side)]] = True
    return hidden.reshape(region.shape)
