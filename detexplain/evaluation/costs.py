"""The AP50 that each type of error costs: what fixing that type alone would gain."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from detexplain.evaluation.errors import TYPES, Error
from detexplain.evaluation.precision import PrecisionCurve, mean_ap
from detexplain.evaluation.scoreboard import Scoreboard

_RIGHT = "right"
Box = tuple[float, str]  # its confidence, and its type of error


def ap50_costs(board: Scoreboard, errors: Iterable[Error]) -> dict[str, float]:
    """`errors` are all of the board's images', with the ignored ones."""
    objects, missed = Counter(board.object_class), Counter[str]()
    boxes: dict[str, list[Box]] = defaultdict(list)
    recovered: dict[str, list[Box]] = defaultdict(list)  # under the class of its true box
    for label, confidence in zip(board.called[board.hit], board.confidence[board.hit], strict=True):
        boxes[label].append((confidence, _RIGHT))
    for error in errors:
        true_label = error.truth.label if error.truth else ""
        if (row := error.detection_index) is None:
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
        # With every object missed and then excused, nothing is left to get wrong.
        return float(mean_ap(curves, np.ones((1, 1)))[0]) if curves else float(bool(objects))

    before = ap50(None)
    return {kind: max(ap50(kind) - before, 0) for kind in TYPES}
