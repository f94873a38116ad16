"""Checking whether a model's confidences take only a few distinct values.

An int8 export whose scores share one quantisation scale with its boxes can't rank its detections.
AP then falls, and no threshold can separate detections that share a value.
"""

from collections.abc import Iterator

import numpy as np

from detexplain.findings.finding import Finding

_MOST_VALUES = 32
_LEAST_REPEATS = 10  # the fewest detections per distinct value, on average, for a finding


def coarse_score_findings(confidences: np.ndarray) -> Iterator[Finding]:
    """Yield a finding if many detections share only a few distinct confidences."""
    values = np.unique(confidences.round(5))
    has_enough_boxes = len(confidences) >= max(_LEAST_REPEATS * len(values), 50)
    if 0 < len(values) <= _MOST_VALUES and has_enough_boxes:
        which = (
            "the same confidence"
            if len(values) == 1
            else f"only {len(values)} confidences between them"
        )
        yield Finding(
            kind="broken-export",
            severity="warn",
            text=(
                f"Its {len(confidences):,} boxes have {which}, as when scores are quantised too "
                "coarsely. They can't be ranked well, which lowers AP and blunts any threshold."
            ),
            action=(
                "Export it again in float, or leave the nodes after the head's last convolutions "
                "out of the quantisation."
            ),
            figures={"values": len(values), "boxes": len(confidences)},
            cost=0.5,
        )
