"""Editing the training photos so that a cue, such as a logo, no longer tells a class.

Every photo is treated alike, whatever its class. Pasting the cue on the other classes alone would
teach a new shortcut, since the seam of the paste would then mark those classes.
"""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import Corners, area, grown, overlap
from detexplain.core.frame import shrink
from detexplain.data.account import counted
from detexplain.findings.repairs import SpreadCue
from detexplain.perturb.edits import Paste
from detexplain.perturb.patches import WHOLE, cut_out, within_picture
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.cue_finder import Searched, best_matches, find_template
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.studies.audit.checks.cues import INSIDE_BORDER

_DONORS = 80  # photos that give a patch with the cue, and as many that give one without it
_LEAST_DONORS = 8
_DONOR_SIDE = 1280
# A cue's rectangle grows by these shares, in case it is partial. An audit's crop is the less exact.
_FIXED_MARGIN, _CROP_MARGIN = 0.1, 0.3
_COVERS = 2  # the best matches that are covered in every photo
_TRIES = 30  # random places that are tried for a patch
Crop = tuple[DatasetPhoto, Corners]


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


def _searched(photo: DatasetPhoto) -> Searched:
    return Searched.of(photo.pixels(), photo.objects)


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
    return patches[int(rng.integers(len(patches)))]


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


def _random_places(
    sides: np.ndarray, photo: DatasetPhoto, rng: np.random.Generator
) -> list[Corners]:
    """Return random places with these sides, as clear of the photo's objects as they can be."""
    starts = rng.random((_TRIES, 2)) * (1 - sides)
    places = [within_picture([*start, *start + sides]) for start in starts]
    covered = [_under_objects(place, photo) for place in places]
    return [place for place, share in zip(places, covered, strict=True) if share <= min(covered)]


def _gap(place: Corners, photo: DatasetPhoto) -> float:
    """Return how far a place lies from the photo's nearest object, as a share of the photo."""
    boxes = np.reshape(photo.objects, (-1, 4))
    apart = np.maximum(boxes[:, :2] - place[2:], np.subtract(place[:2], boxes[:, 2:]))
    return float(np.hypot(*np.maximum(apart, 0).T).min(initial=1))


def _clear_of_objects(crops: Sequence[Crop]) -> list[Crop]:
    """Return the crops that show no object, since a pasted object would have no label."""
    ranked = sorted(crops, key=lambda crop: _under_objects(crop[1], crop[0]))
    return ranked[: max(sum(_under_objects(place, photo) < 0.02 for photo, place in ranked), 1)]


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
    # Two splits may use one name, and the crops are from the audited one.
    ordered = sorted(source.photos, key=lambda photo: photo.old_split == source.studied_split)
    by_name = {photo.sample.name: photo for photo in ordered if step.label in photo.classes}
    crops = [(by_name[crop.file], crop.xyxy) for crop in step.crops if crop.file in by_name]
    crops = [(photo, place) for photo, place in crops if place != WHOLE]
    if not crops:
        raise NotRepairable(
            f"The photos that showed the cue of {step.label} are gone. Audit again."
        )
    searched = [[_searched(photo) for photo in side[:_DONORS]] for side in (own, others)]
    template = find_template([(_searched(photo), place) for photo, place in crops], *searched)
    is_found = template is not None
    if template is not None:
        matches = [
            (score, photo, place)
            for photo, small in zip(own, searched[0], strict=False)
            for score, place in best_matches(template, small, 1)
        ]
        matches.sort(key=lambda match: -match[0])
        crops = [(photo, place) for _, photo, place in matches[: max(len(matches) // 2, 1)]]
    margin = _FIXED_MARGIN if is_found else _CROP_MARGIN
    gaps = [_gap(place, photo) for photo, place in crops]
    crops = _clear_of_objects([(photo, within_picture(grown(at, margin))) for photo, at in crops])
    cues = [(_patch(photo, place), np.subtract(place[2:], place[:2])) for photo, place in crops]
    sides = np.median([its_sides for _, its_sides in cues], axis=0)
    free = [(photo, _random_places(sides, photo, rng)[0]) for photo in (others or own)[:_DONORS]]
    plain = [_patch(*crop) for crop in _clear_of_objects(free)]

    def edit(photo: DatasetPhoto, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        covered = _random_places(sides, photo, rng)[:1]
        if template is not None:
            found = best_matches(template, Searched.of(pixels, photo.objects), _COVERS)
            covered = [within_picture(grown(place, margin)) for _, place in found]
        for place in covered:
            pixels = Paste(_draw(plain, rng), place, photo.objects).apply(pixels)
        patch, its_sides = cues[rng.integers(len(cues))]
        if is_found and rng.random() < 0.5:
            patch = _draw(plain, rng)
        # The model met the cue at this distance from an object, so it must unlearn it there.
        gap = rng.choice(gaps)
        place = min(_random_places(its_sides, photo, rng), key=lambda p: abs(_gap(p, photo) - gap))
        return Paste(patch, place, photo.objects).apply(pixels)

    total = len(own) + len(others)
    photos = counted(total, "training photo")
    text = (
        f"Covered what looks most like the cue of {step.label} in all {photos}, and pasted the cue "
        "beside the objects of a random half of them, whatever their class."
        if is_found
        else f"Pasted the cue of {step.label} beside the objects of all {photos}, and a plain "
        "patch too. Its crops don't find it in those photos, so it is not covered where it lies."
    )
    return DatasetChange("cue", text, total, edit, [*own[:2], *others[:2]])
