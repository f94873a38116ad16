"""Editing the training photos so that a cue, such as a logo, no longer tells a class.

Every photo is treated alike, whatever its class. Pasting the cue on the other classes alone would
teach a new shortcut, since the seam of the paste would then mark those classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import Corners, area, grown, overlap
from detexplain.core.frame import shrink, size_of
from detexplain.data.account import counted
from detexplain.findings.repairs import SpreadCue
from detexplain.perturb.edits import Paste
from detexplain.perturb.patches import WHOLE, Patch, cut_out, hidden_mask, within_picture
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.stats.ranks import separation
from detexplain.studies.audit.checks.cues import INSIDE_BORDER

_DONORS = 80  # photos that give a patch with the cue, and as many that give one without it
_LEAST_DONORS = 8
_DONOR_SIDE = 1280
_FIXED_MARGIN, _FOUND_MARGIN = 0.1, 0.3  # by which the cue's rectangle grows, in case it is partial
_MATCHED_SIDE = 256
_TEMPLATES = 4
_COVERS = 2  # the best matches that are covered in every photo
_FINDABLE = 0.8  # the AUC with which the matches must tell the class's photos from the rest
_TRIES = 30  # random places that are tried for a patch


def spread_cue(step: SpreadCue, source: SourceData, rng: np.random.Generator) -> DatasetChange:
    """Return the change that gives a cue to the training photos of all classes alike."""
    training = source.of_split(TRAIN)
    shuffled = [training[index] for index in rng.permutation(len(training))]
    own = [photo for photo in shuffled if step.label in photo.classes]
    others = [photo for photo in shuffled if step.label not in photo.classes]
    if not own:
        raise NotRepairable(f"No training photo shows {step.label}, so none has its cue.")
    if step.place == "anywhere":
        return _spread_anywhere(step, source, own, others, rng)
    return _spread_in_place(step, own, others)


def _patch(photo: DatasetPhoto, place: Corners) -> np.ndarray:
    return cut_out(shrink(photo.pixels(), _DONOR_SIDE), place).copy()


def _under_objects(place: Corners, photo: DatasetPhoto) -> float:
    """Return how much of a place the photo's objects cover. Overlapping objects count twice."""
    boxes = np.reshape(photo.objects, (-1, 4))
    if place == WHOLE:  # a border
        return float((area(boxes) - overlap(np.array([INSIDE_BORDER]), boxes)[0]).sum())
    return float(overlap(np.array([place]), boxes).sum() / area(np.array(place)))


def _donors(photos: Sequence[DatasetPhoto], place: Corners) -> list[np.ndarray]:
    """Cut a place out of the photos in which no object lies there, or else the least of one."""
    ranked = sorted(photos, key=lambda photo: _under_objects(place, photo))[:_DONORS]
    free = sum(_under_objects(place, photo) < 1e-6 for photo in ranked)
    return [_patch(photo, place) for photo in ranked[: max(free, _LEAST_DONORS)]]


def _draw(patches: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    return patches[rng.integers(len(patches))]


def _spread_in_place(
    step: SpreadCue, own: Sequence[DatasetPhoto], others: Sequence[DatasetPhoto]
) -> DatasetChange:
    """Give every photo another photo's patch at the cue's place. Half of those show the cue."""
    is_border = step.place == "border"
    boxes = np.array([crop.xyxy for crop in step.crops if crop.xyxy != WHOLE] or [WHOLE])
    outer = [*np.quantile(boxes[:, :2], 0.25, axis=0), *np.quantile(boxes[:, 2:], 0.75, axis=0)]
    place = WHOLE if is_border else within_picture(grown(outer, _FIXED_MARGIN))
    if not others and is_border:
        raise NotRepairable(
            f"Every training photo shows {step.label}, so none has a border without the cue. Crop "
            "the border off, or add photos from another source."
        )
    opposite = within_picture(1 - np.roll(place, 2))
    with_cue = _donors(own, place)
    without_cue = _donors(others, place) if others else _donors(own, opposite)

    def edit(photo: DatasetPhoto, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        patch = _draw(with_cue if rng.random() < 0.5 else without_cue, rng)
        return Paste(patch, place, photo.objects + (INSIDE_BORDER,) * is_border).apply(pixels)

    total = len(own) + len(others)
    text = (
        f"Covered the place of the cue of {step.label} in all {counted(total, 'training photo')}, "
        "and added the cue to a random half of them, whatever their class."
    )
    if hidden := sum(_under_objects(place, photo) > 0.5 for photo in own):
        text += (
            f" No object is covered, so in {hidden:,} of that class's {len(own):,} photos, most of "
            "the cue's place is as it was."
        )
    return DatasetChange("cue", text, total, edit, [*own[:2], *others[:2]])


@dataclass(frozen=True)
class _CueFinder:
    """Finds the places of a photo that look most like the audit's crops of a cue."""

    templates: Sequence[np.ndarray]

    def best(
        self, photo: DatasetPhoto, pixels: np.ndarray, count: int
    ) -> list[tuple[float, Corners]]:
        """Return the score and the place of the best matches outside the objects."""
        small = _at_matched_size(pixels)
        size = size_of(small)
        taken = hidden_mask([Patch(box) for box in photo.objects], size)
        fitting = [t for t in self.templates if np.less_equal(t.shape, small.shape).all()]
        maps = [np.nan_to_num(cv2.matchTemplate(small, t, cv2.TM_CCOEFF_NORMED)) for t in fitting]
        found = []
        for _ in range(count if fitting else 0):
            peaks = []
            for template, scores in zip(fitting, maps, strict=True):
                width, height = size_of(template)
                centres = taken[height // 2 :, width // 2 :][: len(scores), : scores.shape[1]]
                _, score, _, (x, y) = cv2.minMaxLoc(np.where(centres, -1, scores))
                peaks.append((score, np.divide([x, y, x + width, y + height], size * 2)))
            score, box = max(peaks, key=lambda peak: peak[0])
            found.append((score, within_picture(grown(box, _FOUND_MARGIN))))
            taken |= hidden_mask([Patch(found[-1][1])], size)
        return found


def _at_matched_size(pixels: np.ndarray) -> np.ndarray:
    return shrink(pixels, _MATCHED_SIDE)


def _free_place(sides: np.ndarray, photo: DatasetPhoto, rng: np.random.Generator) -> Corners:
    """Return a random place with these sides, as clear of the photo's objects as it can be."""
    starts = rng.random((_TRIES, 2)) * (1 - sides)
    places = [within_picture([*start, *start + sides]) for start in starts]
    return min(places, key=lambda place: _under_objects(place, photo))


def _spread_anywhere(
    step: SpreadCue,
    source: SourceData,
    own: Sequence[DatasetPhoto],
    others: Sequence[DatasetPhoto],
    rng: np.random.Generator,
) -> DatasetChange:
    """Cover what looks most like the cue in every photo, and paste the cue in a random half.

    If its crops don't find the cue in the training photos, it can't be covered. Every photo then
    gets it, so that it still tells no class.
    """
    by_name = {photo.sample.name: photo for photo in source.photos if step.label in photo.classes}
    crops = [(by_name[crop.file], crop.xyxy) for crop in step.crops if crop.file in by_name]
    crops = [(photo, place) for photo, place in crops if place != WHOLE]
    if not crops:
        raise NotRepairable(
            f"The photos that showed the cue of {step.label} are gone. Audit again."
        )
    finder = _CueFinder([cut_out(_at_matched_size(p.pixels()), at) for p, at in crops[:_TEMPLATES]])

    def best_matches(photos: Sequence[DatasetPhoto]) -> list[tuple[float, Corners, DatasetPhoto]]:
        return [(*m, p) for p in photos[:_DONORS] for m in finder.best(p, p.pixels(), 1)]

    ours, theirs = best_matches(own), best_matches(others)
    scores = [np.array([match[0] for match in side]) for side in (ours, theirs)]
    is_found = bool(ours and theirs) and separation(*scores).auc >= _FINDABLE
    if is_found:
        ours.sort(key=lambda match: -match[0])
        crops = [(photo, place) for _, place, photo in ours[: max(len(ours) // 2, 1)]]
    else:
        crops = [(photo, within_picture(grown(place, _FOUND_MARGIN))) for photo, place in crops]
    cues = [(_patch(photo, place), np.subtract(place[2:], place[:2])) for photo, place in crops]
    sides = np.median([its_sides for _, its_sides in cues], axis=0)
    plain = [_patch(p, _free_place(sides, p, rng)) for p in (others or own)[:_DONORS]]

    def edit(photo: DatasetPhoto, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if is_found:
            covered = [place for _, place in finder.best(photo, pixels, _COVERS)]
        else:
            covered = [_free_place(sides, photo, rng)]
        for place in covered:
            pixels = Paste(_draw(plain, rng), place, photo.objects).apply(pixels)
        patch, its_sides = cues[rng.integers(len(cues))]
        if is_found and rng.random() < 0.5:
            patch = _draw(plain, rng)
        return Paste(patch, _free_place(its_sides, photo, rng), photo.objects).apply(pixels)

    total = len(own) + len(others)
    photos = counted(total, "training photo")
    text = (
        f"Covered what looks most like the cue of {step.label} in all {photos}, and pasted the cue "
        "at a free place in a random half of them, whatever their class."
        if is_found
        else f"Pasted the cue of {step.label}, and a plain patch, at free places in all {photos}. "
        "Its crops don't find it in those photos, so it is not covered where it lies."
    )
    return DatasetChange("cue", text, total, edit, [*own[:2], *others[:2]])
