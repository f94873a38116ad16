"""Computes the AP50 that each type of error costs: the gain from fixing that type alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from detexplain.evaluation.errors import TYPES, Error
from detexplain.evaluation.precision import PrecisionCurve, mean_ap
from detexplain.evaluation.scoreboard import Scoreboard

_RIGHT = "right"
Box = tuple[float, str]  # a detection's confidence, and its type of error or _RIGHT


def ap50_costs(board: Scoreboard, errors: Iterable[Error]) -> dict[str, float]:
    """Return, for each type of error, the AP50 that fixing all errors of that type would gain.

    `errors` must hold the errors of all the board's images, including the ignored ones.
    """
    objects = Counter(board.object_class)
    missed = Counter[str]()
    boxes: dict[str, list[Box]] = defaultdict(list)
    recovered: dict[str, list[Box]] = defaultdict(list)  # keyed by the true box's class
    for label, confidence in zip(board.called[board.hit], board.confidence[board.hit], strict=True):
        boxes[label].append((confidence, _RIGHT))
    for error in errors:
        true_label = error.truth.label if error.truth else ""
        row = error.detection_index
        if row is None:
            missed[true_label] += 1
            continue
        box = float(error.image.detections.confidence[row]), error.kind
        if not error.ignored:
            boxes[error.image.called[row]].append(box)
        if error.recovers:
            recovered[true_label].append(box)

    def ap50(fixed: str | None) -> float:
        curves = []
        for label, count in (objects - missed if fixed == "missed" else objects).items():
            rows = [(p, kind == _RIGHT) for p, kind in boxes[label] if kind != fixed]
            rows += [(p, True) for p, kind in recovered[label] if kind == fixed]
            hit = np.array([right for _, right in sorted(rows, key=lambda row: -row[0])], bool)
            curves.append(PrecisionCurve(hit, np.zeros(len(hit), int), np.array([count])))
        # If every object was missed, fixing the misses removes them all and leaves a perfect score.
        return float(mean_ap(curves, np.ones((1, 1)))[0]) if curves else float(bool(objects))

    before = ap50(None)
    return {kind: max(ap50(kind) - before, 0) for kind in TYPES}
