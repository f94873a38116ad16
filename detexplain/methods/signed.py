"""Signed maps, which show what supports a box and what works against it."""

from dataclasses import replace

import numpy as np

from detexplain.core.boxes import iou
from detexplain.core.detections import Detections, Target
from detexplain.methods.options import Options

SIGNED_METHOD = "hsic-focus"
# The share of cells that each mask keeps. An error is a close call on the unedited image. With half
# of the image hidden, both classes collapse, and hiding the cells that such a map blames fixes the
# error no more often than hiding random cells does.
_KEEP = 0.85


def light_masks(options: Options) -> Options:
    """Return the options for a signed map, whose masks hide only a little of the image."""
    return replace(options, keep=_KEEP)


def as_detected(target: Target, detections: Detections) -> Target:
    """Return the detection that a typed or stored box stands for, or that box if there is none.

    The detection has its vector of class scores, which a typed or stored box lacks.
    """
    is_same_class = [name == target.label for name in detections.labels]
    overlaps = iou(np.array([target.xyxy]), detections.xyxy)[0] * is_same_class
    return detections[int(overlaps.argmax())] if overlaps.max(initial=0) > 0.99 else target
