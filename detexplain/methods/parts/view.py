"""Scores one box under masks, on the model's whole input or on a window of it around the box."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.partition import Partition, grid_partition
from detexplain.perturb.box_cells import Window
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores

_MARGINS = (32, 64, 128)  # pixels of the model's input, tried in this order
_TOLERANCE = 0.12  # the share by which a window may change the box's unmasked score
_LARGEST_WINDOW = 0.8  # a window over this share of the input saves too little
_FLOOR = 0.02  # added before a logarithm, so that changes in a tiny confidence count for little


@dataclass(frozen=True, eq=False)
class BoxView:
    """One box's value under masks. Masks are given over the whole picture, even for a window.

    The value is the box's score. For "why A and not B" it is the log ratio of the two confidences,
    and for a missed box it is the log of the score, which still moves when that is small.
    """

    probe: Probe  # its targets are the box, and then the same box as its `versus` class
    is_missed: bool
    shown: Window  # the part of the picture that the model gets
    unmasked: Scores

    @property
    def is_signed(self) -> bool:
        """Whether the parts that speak against the box matter as much as those for it."""
        return self.is_missed or len(self.probe.targets) > 1

    @property
    def whole(self) -> float:
        """The value with nothing hidden."""
        return float(self.value(self.unmasked))

    def value(self, scores: Scores) -> np.ndarray:
        """Return the value in each pass, from the scores of this view's targets."""
        if len(self.probe.targets) > 1:
            logs = np.log(scores.confidence + _FLOOR)
            return np.asarray(logs[..., 0] - logs[..., 1])
        own = scores.scores[..., 0]
        return np.asarray(np.log(own + _FLOOR) if self.is_missed else own)

    def run(self, cells: Partition, masks: np.ndarray, fill: str) -> Scores:
        """Run masks of (passes, cells) bits."""
        labels = np.ascontiguousarray(cells.labels[self.shown])
        return self.probe.run_cells(Partition(labels), masks, fill)


def view_targets(target: Target) -> list[Target]:
    """Return the box as its own class, and then as its `versus` class if it has one."""
    rival = [Target(target.xyxy, target.versus)] if target.versus else []
    return [replace(target, versus=None), *rival]


def whole_view(probe: Probe, target: Target, is_missed: bool) -> BoxView:
    """Return a view that runs the model's whole input."""
    own, (width, height) = probe.for_targets(view_targets(target)), probe.frame.size
    return BoxView(own, is_missed, (slice(0, height), slice(0, width)), own.unmasked)


def cheapest_view(whole: BoxView, fill: str) -> BoxView:
    """Return the smallest window in which the box scores as it does on the whole input.

    Each window that is tried costs one pass. If none will do, the whole view is returned.
    """
    probe, stride = whole.probe, whole.probe.model.window_stride
    if not stride:
        return whole
    size = np.array(probe.frame.pixels.shape[1::-1])
    box = probe.frame.to_input(np.array(probe.targets[0].xyxy))
    expected = whole.unmasked.values[:, [0, 4]]  # each target's score and confidence
    for margin in _MARGINS:
        # On the grid of strides, the network sees the box's pixels in the same cells as before.
        reach = np.maximum(margin, 0.1 * (box[2:] - box[:2]))
        start = np.clip((box[:2] - reach) // stride * stride, 0, size - stride).astype(int)
        stop = np.clip(np.ceil((box[2:] + reach) / stride) * stride, start + stride, size).astype(
            int
        )
        if np.prod(stop - start) > _LARGEST_WINDOW * np.prod(size):
            break
        window, shown = probe.in_window((*start.tolist(), *stop.tolist()))
        if not all(window.frame.size):  # the box lies in the padding
            break
        nothing_hidden = grid_partition(window.frame.size, 1, 1), np.ones((1, 1), bool)
        unmasked = Scores(window.run_cells(*nothing_hidden, fill).values[0])
        allowed = _TOLERANCE * (expected + _FLOOR)
        if (np.abs(unmasked.values[:, [0, 4]] - expected) <= allowed).all():
            return replace(whole, probe=window, shown=shown, unmasked=unmasked)
    return whole
