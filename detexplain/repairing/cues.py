"""Editing the training photos so that a cue, such as a logo, no longer tells a class.

Every photo is treated alike, whatever its class. Pasting the cue on the other classes alone would
teach a new shortcut, since the seam of the paste would then mark those classes.
"""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import Corners, grown
from detexplain.data.account import counted
from detexplain.findings.repairs import SpreadCue
from detexplain.perturb.edits import Paste
from detexplain.perturb.patches import WHOLE, within_picture
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.moving_cues import spread_anywhere
from detexplain.repairing.places import DONORS, patch_of, under_objects
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.studies.audit.checks.cues import INSIDE_BORDER

_LEAST_DONORS = 8
_FIXED_MARGIN = 0.1  # by which the cue's rectangle grows, in case it is partial


def spread_cue(step: SpreadCue, source: SourceData, rng: np.random.Generator) -> DatasetChange:
    """Return the change that gives a cue to the training photos of all classes alike."""
    training = source.of_split(TRAIN)
    shuffled = [training[index] for index in rng.permutation(len(training))]
    own = [photo for photo in shuffled if step.label in photo.classes]
    others = [photo for photo in shuffled if step.label not in photo.classes]
    if not own:
        raise NotRepairable(f"No training photo shows {step.label}, so none has its cue.")
    if step.place == "anywhere":
        return spread_anywhere(step, source, own, others, rng)
    return _spread_in_place(step, own, others)


def _donors(photos: Sequence[DatasetPhoto], place: Corners) -> list[np.ndarray]:
    """Cut a place out of the photos in which no object lies there, or else the least of one."""
    ranked = sorted(photos, key=lambda photo: under_objects(place, photo))[:DONORS]
    free = sum(under_objects(place, photo) < 1e-6 for photo in ranked)
    return [patch_of(photo, place) for photo in ranked[: max(free, _LEAST_DONORS)]]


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
    if hidden := sum(under_objects(place, photo) > 0.5 for photo in own):
        text += (
            f" In {hidden:,} of that class's {len(own):,} photos, most of that place lies on an "
            "object, which is never covered."
        )
    return DatasetChange("cue", text, total, edit, [*own[:2], *others[:2]])
