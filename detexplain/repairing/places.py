"""Choosing places in a training photo, and cutting patches out of it, clear of its objects."""

import numpy as np

from detexplain.core.boxes import Corners, area, overlap
from detexplain.core.frame import shrink
from detexplain.perturb.patches import WHOLE, cut_out, within_picture
from detexplain.repairing.source import DatasetPhoto
from detexplain.studies.audit.checks.cues import INSIDE_BORDER

DONORS = 80  # photos that give a patch with the cue, and as many that give one without it
_DONOR_SIDE = 1280
_TRIES = 60  # random places that are tried for a patch


def patch_of(photo: DatasetPhoto, place: Corners) -> np.ndarray:
    """Return a photo's pixels at a place, which is in fractions of the photo."""
    return cut_out(shrink(photo.pixels(), _DONOR_SIDE), place).copy()


def under_objects(place: Corners, photo: DatasetPhoto) -> float:
    """Return how much of a place the photo's objects cover. Overlapping objects count twice."""
    boxes = np.reshape(photo.objects, (-1, 4))
    if place == WHOLE:  # a border
        return float((area(boxes) - overlap(np.array([INSIDE_BORDER]), boxes)[0]).sum())
    return float(overlap(np.array([place]), boxes).sum() / area(np.array(place)))


def free_places(sides: np.ndarray, photo: DatasetPhoto, rng: np.random.Generator) -> list[Corners]:
    """Return random places with these sides, as clear of the photo's objects as they can be."""
    starts = rng.random((_TRIES, 2)) * (1 - sides)
    places = np.hstack([starts, starts + sides])
    covered = overlap(places, np.reshape(photo.objects, (-1, 4))).sum(axis=1)
    return [within_picture(place) for place in places[covered <= covered.min()]]


def gap_to_objects(place: Corners, photo: DatasetPhoto) -> float:
    """Return how far a place lies from the photo's nearest object, as a share of the photo."""
    boxes = np.reshape(photo.objects, (-1, 4))
    apart = np.maximum(boxes[:, :2] - place[2:], np.subtract(place[:2], boxes[:, 2:]))
    return float(np.hypot(*np.maximum(apart, 0).T).min(initial=1))
