"""Letting the data propose a cue, at no pass: a pattern that one class's photos show at one place.

The fine detail outside the boxes averages out over many photos, unless it is a stamp or a logo.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import Corners, area, overlap
from detexplain.core.frame import size_of
from detexplain.data_checks.survey import THUMBNAIL, SurveyedPhoto, sample_picture
from detexplain.perturb.patches import WHOLE, Patch, cut_out, hidden_mask, within_picture
from detexplain.stats.ranks import separation
from detexplain.studies.audit.checks.cues import CueSample
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import CENTRE

_WINDOW = 14  # pixels of a thumbnail
_LEAST_PHOTOS = 4  # with the class, and without it
_LEAST_AUC = 0.72
_LEVEL = 0.01  # which the classes share
_EDGE_OF_CUE = 0.1  # the share of the pattern's peak energy at which it ends
_MARGIN = 1.5  # pixels of a thumbnail, left around the pattern since its place varies a little
_LARGEST = 0.15  # of the photo
_SAMPLES = 8

Window = tuple[slice, slice]


@dataclass(frozen=True)
class DataCue:
    """A pattern that tells a class's photos from the others."""

    label: str
    split: str
    auc: float  # the chance that it tells a photo of the class from another, on held-out photos
    xyxy: Corners
    with_cue: list[SurveyedPhoto]  # the class's photos that show it best
    without_cue: list[SurveyedPhoto]


def propose_cues(audit: AuditContext) -> dict[str, DataCue]:
    """Return the clearest cue of each class that has one, from either split."""
    cues: list[DataCue] = []
    for split, photos in audit.splits.items():
        details = np.array([_detail(photo, audit.model.is_classifier) for photo in photos])
        for label in audit.classes:
            if cue := _cue_of(label, split, photos, details, _LEVEL / len(audit.classes)):
                cues.append(cue)
    # Where both splits show it, the run's own photos are the ones that its reader has seen.
    cues.sort(key=lambda cue: cue.auc + 0.05 * (cue.split == "validation"))
    return {cue.label: cue for cue in cues}


def _detail(photo: SurveyedPhoto, is_classifier: bool) -> np.ndarray:
    """Return a thumbnail's fine detail, with its objects blanked."""
    pixels = photo.thumbnail.astype(np.float32)
    detail = pixels - cv2.GaussianBlur(pixels, (0, 0), 3)
    boxes = [CENTRE] if is_classifier else photo.boxes
    detail[hidden_mask([Patch(box) for box in boxes], size_of(pixels))] = 0
    return detail


def _energy(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return, for each pixel, how much more of a shared pattern our photos have than theirs.

    A cue also marks the other classes by its absence, and this is negative for those.
    """

    def of_the_mean(details: np.ndarray) -> np.ndarray:
        noise = details.var(axis=0, ddof=1) / len(details)
        return np.asarray((details.mean(axis=0) ** 2 - noise).sum(axis=2))

    return of_the_mean(ours) - of_the_mean(theirs)


def _strongest_window(energy: np.ndarray) -> Window:
    sums = np.lib.stride_tricks.sliding_window_view(energy, (_WINDOW, _WINDOW)).sum(axis=(2, 3))
    y, x = np.unravel_index(sums.argmax(), sums.shape)
    return slice(y, y + _WINDOW), slice(x, x + _WINDOW)


def _cue_of(
    label: str, split: str, photos: Sequence[SurveyedPhoto], details: np.ndarray, level: float
) -> DataCue | None:
    has_it = np.array([label in photo.labels for photo in photos])
    if min(has_it.sum(), (~has_it).sum()) < _LEAST_PHOTOS:
        return None
    # Each half of the photos is scored by a template that the other half gave.
    half = np.where(has_it, np.cumsum(has_it), np.cumsum(~has_it)) % 2 == 0
    matches = np.zeros(len(photos))
    for held_out in (half, ~half):
        ours, theirs = details[has_it & ~held_out], details[~has_it & ~held_out]
        rows, columns = _strongest_window(_energy(ours, theirs))
        template = (ours.mean(axis=0) - theirs.mean(axis=0))[rows, columns]
        template /= max(np.linalg.norm(template), 1e-6)
        matches[held_out] = np.tensordot(details[held_out][:, rows, columns], template, 3)
    apart = separation(matches[has_it], matches[~has_it])
    energy = _energy(details[has_it], details[~has_it])
    if apart.auc < _LEAST_AUC or apart.p_value > level or energy.max() <= -energy.min():
        return None
    xyxy, order = _extent(energy), np.argsort(-matches, kind="stable")
    is_free = np.array([xyxy == WHOLE or not _under_object(xyxy, photo) for photo in photos])
    best = [index for index in order if has_it[index]][: max(has_it.sum() // 2, _LEAST_PHOTOS)]
    rest = [index for index in order if not has_it[index]][(~has_it).sum() // 2 :]
    with_cue, without = (
        sorted(side, key=lambda i: not is_free[i])[:_SAMPLES] for side in (best, rest)
    )
    return DataCue(
        label, split, apart.auc, xyxy, [photos[i] for i in with_cue], [photos[i] for i in without]
    )


def _under_object(xyxy: Corners, photo: SurveyedPhoto) -> bool:
    return bool(overlap(np.array([xyxy]), np.reshape(photo.boxes, (-1, 4))).any())


def _extent(energy: np.ndarray) -> Corners:
    """Return the rectangle that the pattern fills, or the whole photo if it is a border."""
    rows, columns = _strongest_window(energy)
    smooth = cv2.blur(energy.astype(np.float32), (3, 3))
    strong = smooth >= _EDGE_OF_CUE * smooth[rows, columns].max()
    strips = strong[:4].any(0), strong[-4:].any(0), strong[:, :4].any(1), strong[:, -4:].any(1)
    if sum(strip.mean() > 0.7 for strip in strips) >= 3:
        return WHOLE
    parts = cv2.connectedComponents(cv2.dilate(strong.view(np.uint8), np.ones((3, 3))))[1]
    peak = np.unravel_index(smooth[rows, columns].argmax(), (_WINDOW, _WINDOW))
    x, y, width, height = cv2.boundingRect(
        (strong & (parts == parts[rows, columns][peak])).view("u1")
    )
    box = np.array([x, y, x + width, y + height])
    if area(box / THUMBNAIL) > _LARGEST:
        box = np.array([columns.start, rows.start, columns.stop, rows.stop])
    return within_picture((box + np.multiply(_MARGIN, [-1, -1, 1, 1])) / THUMBNAIL)


def cue_samples(audit: AuditContext, cue: DataCue) -> list[CueSample]:
    """Cut the cue out of photos that show it. Its control is the same place in one that doesn't."""
    samples = []
    for number, photo in enumerate(cue.with_cue):
        other = cue.without_cue[number % len(cue.without_cue)]
        pixels, control = (
            cut_out(sample_picture(audit.model, one.sample), cue.xyxy).copy()
            for one in (photo, other)
        )
        samples.append(CueSample(photo.sample.name, photo.size, cue.xyxy, pixels, control))
    return samples
