"""The conditions that a model may meet in the field, each from slight to extreme."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import MATCH_IOU, Corners, as_corners
from detexplain.perturb.edits import Adjust, Edit, Hide, Move
from detexplain.perturb.patches import Patch


def rounded(strength: float) -> str:
    """Format a strength with two significant digits, or as a whole number from 10 up."""
    return f"{strength:.2g}" if strength < 10 else f"{strength:.0f}"


@dataclass(frozen=True)
class Condition:
    """A field condition, such as darkness, with the edit that simulates it at each strength."""

    name: str
    none: float  # the strength that changes nothing
    strengths: tuple[float, ...]
    likely: float  # the strength up to which ordinary use goes
    extreme: float  # the strength beyond which a limit is not worth reporting
    edit: Callable[[float, Sequence[Corners], int], Edit]  # takes strength, boxes and a side, 0-3
    phrase: str  # a format string for the strength
    remedy: str  # the augmentation that would help
    least_iou: float = MATCH_IOU

    def words(self, strength: float, side: int) -> str:
        """Describe a strength. `side` is the longer side of a typical photo, in pixels."""
        if self.name == "blurred":
            return f"at a blur of {rounded(strength * side / 100)} px"
        return self.phrase.format(rounded(strength))

    def is_within(self, strength: float, bound: float) -> bool:
        """Return whether a strength is no stronger than the bound."""
        return abs(strength - self.none) <= abs(bound - self.none)


def _adjust(name: str, unit: float = 1) -> Callable[[float, Sequence[Corners], int], Edit]:
    """Return a function that makes the named adjustment, at `unit` times a given strength."""
    return lambda strength, *_: Adjust(name, unit * strength)


def _centre(box: Corners) -> tuple[float, float]:
    return round((box[0] + box[2]) / 2, 4), round((box[1] + box[3]) / 2, 4)


def _toward_edge(percent: float, boxes: Sequence[Corners], side: int) -> Edit:
    """Return the shift that moves the first box `percent` of the way to its farthest edge."""
    room = np.subtract((0, 0, 1, 1), boxes[0])
    side = int(np.abs(room).argmax())
    shift = round(float(room[side]) * percent / 100, 4)
    return Move((0.0, shift) if side % 2 else (shift, 0.0))


def _cover(percent: float, boxes: Sequence[Corners], side: int) -> Edit:
    """Return the edit that hides `percent` of each box in grey, starting from one side."""
    covers = np.array(boxes)
    far = (side + 2) % 4
    covers[:, far] = covers[:, side] + percent / 100 * (covers[:, far] - covers[:, side])
    return Hide(tuple(Patch(as_corners(cover)) for cover in covers.round(4)), "grey")


CONDITIONS = (
    Condition(
        "dark",
        100,
        (60, 35, 20, 10),
        50,
        25,
        _adjust("brightness", 0.01),
        "at {}% of the brightness",
        "brightness",
    ),
    Condition(
        "blurred",
        0,
        (0.25, 0.5, 1, 2),
        0.5,
        1,
        _adjust("blur"),
        "at a blur of {}% of the photo's side",
        "blur",
    ),
    Condition(
        "noisy", 0, (6, 12, 24, 48), 10, 24, _adjust("noise"), "at noise of {} grey levels", "noise"
    ),
    Condition(
        "compressed", 100, (40, 20, 10, 5), 30, 20, _adjust("jpeg"), "at JPEG quality {}", "JPEG"
    ),
    Condition(
        "small",
        100,
        (70, 50, 30, 15),
        60,
        35,
        lambda s, *_: Move(scale=s / 100),
        "at {}% of their size",
        "scale",
    ),
    # Labels don't say how an object fills its box, so a turned box is only roughly known.
    Condition(
        "turned",
        0,
        (10, 20, 45, 90),
        15,
        45,
        lambda degrees, boxes, side: Move(degrees=degrees * (-1) ** side, about=_centre(boxes[0])),
        "when turned by {}°",
        "rotation",
        least_iou=0.3,
    ),
    Condition(
        "off-centre",
        0,
        (50, 100),
        100,
        100,
        _toward_edge,
        "when moved {}% of the way to the far edge",
        "translation",
    ),
    Condition("hidden", 0, (15, 30, 45, 60), 20, 40, _cover, "with {}% of each hidden", "cut-out"),
    Condition(
        "colourless",
        100,
        (50, 0),
        50,
        0,
        _adjust("saturation", 0.01),
        "with {}% of their colour",
        "greyscale",
    ),
)
