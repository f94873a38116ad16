"""The AP50 that each type of error costs: what fixing that type alone would gain."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.studies.diagnose.errors import TYPES, Outcome

_RECALLS = np.linspace(0, 1, 101)


class APAccumulator:
    """Collects outcomes an image at a time."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._positives: Counter[str] = Counter()
        self._missed: Counter[str] = Counter()
        # By class: confidence and kind. A fixed detection moves to the class of its true box.
        self._found: dict[str, list[tuple[float, str]]] = defaultdict(list)
        self._recovered: dict[str, list[tuple[float, str]]] = defaultdict(list)

    def add(
        self, truth: Sequence[TrueBox], detections: DetectionTable, outcomes: list[Outcome]
    ) -> None:
        self._positives.update(b.label for b in truth if not b.crowd and b.label in self._labels)
        for outcome in outcomes:
            true_label = "" if outcome.truth is None else truth[outcome.truth].label
            if outcome.detection is None:
                self._missed[true_label] += 1
                continue
            confidence = float(detections.confidence[outcome.detection])
            index = detections.classes[outcome.detection]
            if not outcome.in_crowd:
                self._found[self._labels[int(index)]].append((confidence, outcome.kind))
            if outcome.recovers:
                self._recovered[true_label].append((confidence, outcome.kind))

    def costs(self) -> dict[str, float]:
        before = self.ap50()
        return {kind: max(self.ap50(kind) - before, 0) for kind in TYPES}

    def ap50(self, fixed: str = "") -> float:
        found = []
        for label, count in self._positives.items():
            if fixed == "missed":
                count -= self._missed[label]
            if count:
                rows = [(p, kind == "correct") for p, kind in self._found[label] if kind != fixed]
                rows += [(p, True) for p, kind in self._recovered[label] if kind == fixed]
                found.append(_average_precision(rows, count))
        # With every true box missed and then excused, nothing is left to get wrong.
        return float(np.mean(found)) if found else float(bool(self._positives))


def _average_precision(rows: list[tuple[float, bool]], positives: int) -> float:
    hits = np.cumsum([right for _, right in sorted(rows, key=lambda row: -row[0])])
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(hits / positives, _RECALLS)].mean())
