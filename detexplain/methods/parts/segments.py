"""Measures what each segment of a box adds to its value, in three batches of passes.

Each batch cuts the box into segments of another size. The sum of the three maps follows the
object's edges more closely than any one of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np

from detexplain.core.frame import shrink, size_of
from detexplain.core.partition import Partition, grid_partition, partition_of
from detexplain.explanation.parts import CellStatistics
from detexplain.methods.options import Options
from detexplain.methods.parts.view import BoxView
from detexplain.perturb.box_cells import Window
from detexplain.perturb.designs import decorrelated_masks
from detexplain.perturb.superpixels import superpixels
from detexplain.probe.score import Scores
from detexplain.stats.correlation import correlation

# For each batch: its segments as a multiple of --grid squared, and its share of the passes.
_BATCHES = ((0.56, 0.22), (1.0, 0.33), (1.44, 0.45))
_LEAST_FOR_THREE = 30  # with fewer passes, there is only one batch
_SEGMENTED_SIDE = 96  # a larger box is shrunk to this, which makes segmenting cheap
_LEAST_PIXELS = 9  # of a segment
_FIRST_SHARE, _SHARE_IF_SIGNED = 0.65, 0.8  # of the segments that a mask shows
_AIM = 0.55  # a mask tells most when it leaves about this share of the score
# The kernel's bandwidth in standard deviations. So wide a kernel makes the root of an index nearly
# proportional to the segment's mean effect, and two seeds agree far better than at 1.
_BANDWIDTH = 6
_BLUR = 0.048  # of the box's side


@dataclass(frozen=True, eq=False)
class SegmentBatch:
    """One cut of a box into segments, and the passes that hid them."""

    segments: Partition  # of the padded box
    masks: np.ndarray
    values: np.ndarray
    factors: np.ndarray

    @cached_property
    def statistics(self) -> CellStatistics:
        return CellStatistics(
            self.masks, self.values, _BANDWIDTH * float(self.values.std(dtype=float))
        )

    @cached_property
    def density(self) -> np.ndarray:
        """A map of each segment's signed root of HSIC, scaled to its effect on the value per pixel.

        It is divided by the root of the segment's area, which keeps a sliver from magnifying noise.
        """
        statistics, share, areas = self.statistics, self.masks.mean(), self.segments.areas
        roots = np.sign(statistics.effects) * np.sqrt(2 * statistics.indices)
        effects = roots * statistics.bandwidth / (4 * share * (1 - share))
        return self.segments.paint((effects / np.sqrt(areas * areas.mean())).astype(np.float32))


def smoothed(values: np.ndarray) -> np.ndarray:
    """Blur a map of the padded box slightly, in time that does not depend on the box's size."""
    side = 2 * round(_BLUR * values.size**0.5) + 1
    for _ in range(3):  # three box filters make a Gaussian
        values = cv2.blur(values, (side, side))
    return values


def box_density(batches: Sequence[SegmentBatch]) -> np.ndarray:
    """Return the map of the padded box: the value that each pixel adds."""
    return smoothed(np.mean([batch.density for batch in batches], axis=0))


def stability(batches: Sequence[SegmentBatch]) -> float | None:
    """Return the correlation to expect with another seed's map, from how well the batches agree.

    The Spearman-Brown formula extends the agreement of two batches to the mean of all three.
    """
    maps = [smoothed(batch.density)[::2, ::2] for batch in batches]
    if len(maps) < 2:
        return None
    mean = max(float(np.mean([correlation(*pair) for pair in combinations(maps, 2)])), 0)
    return len(maps) * mean / (1 + (len(maps) - 1) * mean)


def measure_segments(
    views: Sequence[BoxView], windows: Sequence[Window], passes: int, options: Options, fill: str
) -> list[list[SegmentBatch]]:
    """Return the batches of each box. `windows` are the padded boxes.

    Several boxes share their passes. They must lie apart, and their views must be whole ones.
    """
    first = views[0]
    frame = first.probe.whole_frame
    if len(views) > 1:
        probe = first.probe.for_targets([view.probe.targets[0] for view in views])
        first = BoxView(probe, False, first.shown, probe.unmasked)
    rngs = [np.random.default_rng([options.seed, number]) for number in range(len(views))]
    shares = [_SHARE_IF_SIGNED if view.is_signed else _FIRST_SHARE for view in views]
    batches: list[list[SegmentBatch]] = [[] for _ in views]
    for multiple, part in _BATCHES if passes >= _LEAST_FOR_THREE else [(1.0, 1.0)]:
        count = max(int(part * passes), 2)
        most = min(round(multiple * options.grid**2), max(count - 3, 2))
        cuts = [_segments(frame.picture[window], most, options.cells) for window in windows]
        masks = [
            decorrelated_masks(count, cut.cells, share, rng)
            for cut, share, rng in zip(cuts, shares, rngs, strict=True)
        ]
        rest = np.zeros(frame.size[::-1], np.uint8)
        cells = laid_over(Partition(rest), windows, cuts)
        scores = first.run(cells, np.hstack([np.ones((count, 1), bool), *masks]), fill)
        for number, view in enumerate(views):
            own = Scores(scores.values[:, number:][:, : len(view.probe.targets)])
            values = view.value(own)
            batches[number].append(
                SegmentBatch(cuts[number], masks[number], values, own.factors[:, 0])
            )
            if not view.is_signed:
                shares[number] = _steered(shares[number], float(values.mean()) / (view.whole or 1))
    return batches


def laid_over(ground: Partition, windows: Sequence[Window], cuts: Sequence[Partition]) -> Partition:
    """Return a partition with each cut drawn in its window, numbered after the cells before it."""
    offsets = np.cumsum([ground.cells, *(cut.cells for cut in cuts)])
    labels = ground.labels.astype(np.min_scalar_type(offsets[-1]))
    for window, cut, offset in zip(windows, cuts, offsets.tolist(), strict=False):
        labels[window] = cut.labels.astype(labels.dtype) + offset
    return Partition(labels)


def _segments(picture: np.ndarray, most: int, kind: str) -> Partition:
    """Cut a crop into about `most` superpixels or rectangles. A tiny crop gets fewer."""
    small, (width, height) = shrink(picture, _SEGMENTED_SIDE), size_of(picture)
    most = max(min(most, small[..., 0].size // _LEAST_PIXELS), 2)
    if kind == "superpixels":
        labels = superpixels(small, most).labels
        if 2 * (labels.max() + 1) > most:  # a noisy texture can collapse into a few superpixels
            return partition_of(
                cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            )
    across = int(np.clip(round((most * width / height) ** 0.5), 1, min(most, width)))
    return grid_partition((width, height), across, int(np.clip(most // across, 1, height)))


def _steered(share: float, left: float) -> float:
    """Return the share of segments to show next, given the share of the score that `share` left."""
    left = float(np.clip(left, 0.03, 0.95))
    return float(np.clip(1 - (1 - share) * (np.log(_AIM) / np.log(left)) ** 0.55, 0.3, 0.9))
