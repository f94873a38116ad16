"""Recall by the objects' properties. Size confounds the others, so each is judged within sizes."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import SIZE_LIMITS, iou, size_name
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json
from detexplain.stats.bootstrap import LEAST_IMAGES, excludes_zero, interval, ratio
from detexplain.studies.diagnose.causes.remedies import BRIGHT, DARK, FLAT
from detexplain.studies.diagnose.matching import Scoreboard
from detexplain.studies.diagnose.payload import ObjectFacts

LEAST_OBJECTS = 20  # for a verdict
_STRATA = (8, 12, 16, 24, 32, 48, 64, 96, 160)  # finer than the sizes, which are wide
_ELONGATED = 2.5
_CROWDED_IOU = 0.2
_BLURRED = 0.6
# By name: the property, and the objects that have it.
SLICES = {
    "small": ("size", f"under {SIZE_LIMITS[0]} px"),
    "medium": ("size", f"{SIZE_LIMITS[0]} to {SIZE_LIMITS[1]} px"),
    "large": ("size", f"{SIZE_LIMITS[1]} px or more"),
    "tall": ("shape", f"{_ELONGATED} times as high as wide"),
    "wide": ("shape", f"{_ELONGATED} times as wide as high"),
    "crowded": ("crowding", f"IoU of {_CROWDED_IOU} with another object"),
    "cut by the edge": ("edge", "touches the image's edge"),
    "dark": ("brightness", f"mean grey level under {DARK}"),
    "bright": ("brightness", f"mean grey level over {BRIGHT}"),
    "low-contrast": ("contrast", f"grey levels' std under {FLAT}"),
    "blurred": ("sharpness", "little fine detail for its contrast"),
}


def slices_of(
    truth: Sequence[TrueBox], facts: Sequence[ObjectFacts] | None, *, in_model_pixels: bool
) -> list[tuple[float, list[str]]]:
    """Each true box's side and its slices. Some need `facts`, which version 1 lacks."""
    boxes = np.array([box.xyxy for box in truth]).reshape(-1, 4)
    overlaps = iou(boxes, boxes) * [not box.crowd for box in truth]
    np.fill_diagonal(overlaps, 0)
    found = []
    for index, (width, height) in enumerate((boxes[:, 2:] - boxes[:, :2]).tolist()):
        tests = {
            "tall": height >= _ELONGATED * width,
            "wide": width >= _ELONGATED * height,
            "crowded": overlaps[index].max() >= _CROWDED_IOU,
        }
        if facts is not None:
            one = facts[index]
            if in_model_pixels:
                width, height = one.width, one.height
            tests |= {
                "cut by the edge": one.at_edge,
                "dark": one.brightness < DARK,
                "bright": one.brightness > BRIGHT,
                "low-contrast": one.contrast < FLAT,
                "blurred": one.sharpness < _BLURRED,
            }
        side = (width * height) ** 0.5
        found.append((side, [size_name(side), *(name for name, holds in tests.items() if holds)]))
    return found


class SliceJudge:
    """Compares some objects' recall with the others'."""

    def __init__(
        self, board: Scoreboard, sides: np.ndarray, weights: np.ndarray, threshold: float
    ) -> None:
        self._board, self._weights, self._threshold = board, weights, threshold
        self._found, self._strata = (
            board.found_at > threshold,
            np.searchsorted(_STRATA, sides, "right"),
        )

    def describe(self, chosen: np.ndarray, tests: int, *, within_sizes: bool = True) -> Json:
        """`tests` is how many groups are judged, of which any one might stand out by chance."""
        board = self._board
        recall = interval(board.recall(self._weights, self._threshold, chosen))
        enough = all(
            side.sum() >= LEAST_OBJECTS and len(set(board.object_image[side])) >= LEAST_IMAGES
            for side in (chosen, ~chosen)
        )
        gap, verdict = dict.fromkeys(("mean", "low", "high")), "too few to tell"
        if enough:
            strata = self._strata if within_sizes else np.zeros_like(self._strata)
            gap = interval(self._gap(chosen, strata), tests)
        if (mean := gap["mean"]) is not None and gap["low"] is not None:
            verdict = "no clear difference"
            if excludes_zero(gap):
                verdict = "worse" if mean < 0 else "better"
        return {
            "objects": int(chosen.sum()),
            "found": int((chosen & self._found).sum()),
            "recall": recall["mean"],
            "low": recall["low"],
            "high": recall["high"],
            "gap": gap,
            "verdict": verdict,
        }

    def _gap(self, chosen: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Mantel and Haenszel's difference of recalls: a weighted mean of those in each stratum."""
        top, bottom = np.zeros((2, len(self._weights)))
        for stratum in np.unique(strata):
            sides = (chosen & (strata == stratum), ~chosen & (strata == stratum))
            ours, theirs = (self._board.objects(self._weights, side) for side in sides)
            hits, other_hits = (
                self._board.objects(self._weights, side & self._found) for side in sides
            )
            total = np.maximum(ours + theirs, 1)
            top += (hits * theirs - other_hits * ours) / total
            bottom += ours * theirs / total
        return ratio(top, bottom)
