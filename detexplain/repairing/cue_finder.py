"""Finding a cue that has no fixed place in the training photos, from an audit's crops of it.

A crop holds the cue and whatever lay around it. Its best matches in other photos are laid over one
another, and the part in which they agree is the cue itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from skimage.measure import label, regionprops

from detexplain.core.boxes import Corners
from detexplain.core.frame import shrink, size_of
from detexplain.perturb.patches import Patch, cut_out, hidden_mask, within_picture
from detexplain.stats.ranks import separation

_MATCHED_SIDE = 256
_CROPS = 4  # how many of the audit's crops are tried
_ROUNDS = 2  # of narrowing a crop down
_REACH = 12  # pixels around a match in which the rest of the cue is sought
_AGREES = 14  # grey levels within which aligned matches agree on a pixel of the cue
_LEAST_SIDE = 6
_FINDABLE = 0.8  # the AUC with which the matches must tell the class's photos from the rest


@dataclass(frozen=True)
class Searched:
    """A photo at the size at which it is searched, and the mask of its objects."""

    pixels: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, objects: Sequence[Corners]) -> "Searched":
        small = shrink(pixels, _MATCHED_SIDE)
        return cls(small, hidden_mask([Patch(box) for box in objects], size_of(small)))


def best_matches(template: np.ndarray, photo: Searched, count: int) -> list[tuple[float, Corners]]:
    """Return the score and the place of a template's best matches outside the photo's objects."""
    if not np.less_equal(template.shape, photo.pixels.shape).all():
        return []
    (width, height), size = size_of(template), size_of(photo.pixels)
    scores = np.nan_to_num(cv2.matchTemplate(photo.pixels, template, cv2.TM_CCOEFF_NORMED))
    scores[photo.objects[height // 2 :, width // 2 :][: len(scores), : scores.shape[1]]] = -1
    found = []
    for _ in range(count):
        _, score, _, (x, y) = cv2.minMaxLoc(scores)
        found.append((score, within_picture(np.divide([x, y, x + width, y + height], size * 2))))
        scores[max(y - height, 0) : y + height, max(x - width, 0) : x + width] = -1
    return found


def find_template(
    crops: Sequence[tuple[Searched, Corners]], own: Sequence[Searched], others: Sequence[Searched]
) -> np.ndarray | None:
    """Return a picture of the cue that tells `own` photos from `others`, or None if none does."""
    rated = []
    for photo, place in crops[:_CROPS]:
        template: np.ndarray | None = cut_out(photo.pixels, place)
        for done in range(_ROUNDS + 1):
            if template is None:
                break
            # Of two that tell the photos apart about as well, the narrower is wanted.
            rated.append((round(_separation(template, own, others), 2), done, template))
            template = _narrowed(template, own) if done < _ROUNDS else None
    auc, _, best = max(rated, key=lambda rating: rating[0] + 0.02 * rating[1])
    return best if auc >= _FINDABLE else None


def _separation(template: np.ndarray, own: Sequence[Searched], others: Sequence[Searched]) -> float:
    """Return the AUC with which the best match's score tells the two sets of photos apart."""
    ours, theirs = (
        np.array([score for photo in side for score, _ in best_matches(template, photo, 1)])
        for side in (own, others)
    )
    return separation(ours, theirs).auc if len(ours) and len(theirs) else 0.0


def _narrowed(template: np.ndarray, own: Sequence[Searched]) -> np.ndarray | None:
    """Return the part in which a template's better matches agree, or None if there is none."""
    matches = [(*match, photo) for photo in own for match in best_matches(template, photo, 1)]
    matches.sort(key=lambda match: -match[0])
    width, height = size_of(template)
    windows = []
    for _, place, photo in matches[: max(len(matches) // 3, 3)]:
        x, y = np.round(np.multiply(place[:2], size_of(photo.pixels))).astype(int)
        padded = np.pad(photo.pixels, ((_REACH,) * 2, (_REACH,) * 2, (0, 0)), "edge")
        windows.append(padded[y : y + height + 2 * _REACH, x : x + width + 2 * _REACH])
    if len(windows) < 3:
        return None
    middle = np.median(windows, axis=0)
    agreed = np.median(np.abs(np.array(windows) - middle).mean(axis=3), axis=0) < _AGREES
    closed = cv2.morphologyEx(agreed.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    regions = regionprops(
        label(cv2.morphologyEx(closed, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    )
    if not regions:
        return None
    top, left, bottom, right = max(regions, key=lambda region: region.area).bbox
    if min(bottom - top, right - left) < _LEAST_SIDE:
        return None
    # A rim of two pixels gives a cue of one colour an edge to be matched by.
    return np.asarray(middle[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2], np.uint8)
