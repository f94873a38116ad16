"""Measuring a sample of a split's photos, so that checks can look for shortcuts in the data."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import Corners
from detexplain.core.errors import InputError, Notice
from detexplain.core.frame import Size, shrink, size_of
from detexplain.data.dataset import Sample
from detexplain.data.near_duplicates import fingerprint, near_duplicate_groups
from detexplain.data_checks.properties import measure
from detexplain.data_checks.scenes import source_photo
from detexplain.experiment.trials import working_picture
from detexplain.perturb.patches import in_fractions
from detexplain.system.threads import usable_cores

THUMBNAIL = 64  # pixels a side
_MOST_PHOTOS = 400  # per split
_MEASURED_SIDE = 640


@dataclass(frozen=True, eq=False)
class SurveyedPhoto:
    """A labelled photo, reduced to the thumbnail and measurements that the checks compare."""

    sample: Sample
    size: Size
    boxes: list[Corners]  # the objects' boxes, in fractions of the photo
    labels: frozenset[str]
    thumbnail: np.ndarray  # RGB, stretched to a square
    properties: dict[str, float]
    fingerprint: np.ndarray


def sample_picture(model: Detector, sample: Sample) -> np.ndarray:
    """Decode a sample at the size at which it is edited."""
    with warnings.catch_warnings(action="ignore", category=Notice):  # the run has shown them
        return working_picture(model, sample.pixels(model.levels))


def measured(picture: np.ndarray, boxes: Sequence[Corners]) -> dict[str, float]:
    """Return a picture's properties, at a size that makes all photos comparable."""
    return measure(shrink(picture, _MEASURED_SIDE), boxes)


def survey(model: Detector, samples: Iterable[Sample]) -> list[SurveyedPhoto]:
    """Measure up to 400 labelled photos, balanced by class. Near-duplicates count once.

    A photo that can't be read is skipped, since the data checks report it.
    """

    def read(sample: Sample) -> SurveyedPhoto | None:
        try:
            pixels = sample.pixels(model.levels)
        except InputError:
            return None
        truth = [box for box in sample.truth or () if not box.crowd]
        boxes = [in_fractions(box.xyxy, size_of(pixels)) for box in truth]
        boxes = [] if model.is_classifier else boxes
        picture = shrink(pixels, _MEASURED_SIDE)
        thumbnail = cv2.resize(picture, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        labels = frozenset(box.label for box in truth)
        properties = measured(picture, boxes)
        return SurveyedPhoto(
            sample, size_of(pixels), boxes, labels, thumbnail, properties, fingerprint(picture)
        )

    with (
        warnings.catch_warnings(action="ignore", category=Notice),
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        photos = [photo for photo in pool.map(read, _chosen(samples)) if photo]
    groups = near_duplicate_groups([photo.fingerprint for photo in photos])
    return [photos[index] for index in sorted(np.unique(groups, return_index=True)[1])]


def _chosen(samples: Iterable[Sample]) -> list[Sample]:
    """Take photos from each class in turn, and only one of a photo's augmented copies."""
    by_class = defaultdict(list)
    for sample in samples:
        for label in dict.fromkeys(box.label for box in sample.truth or () if not box.crowd):
            by_class[label].append(sample)
    chosen: dict[str, Sample] = {}
    for turn in zip_longest(*by_class.values()):
        for sample in filter(None, turn):
            chosen.setdefault(source_photo(sample.name), sample)
    return list(chosen.values())[:_MOST_PHOTOS]
