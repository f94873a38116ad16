"""Editing the training photos so that a cue with no fixed place no longer tells a class.

The cue is erased with the photo's own background. A foreign patch in its place would be a new cue
beside every object of that class.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detexplain.core.boxes import Corners, grown, overlap
from detexplain.data.account import counted
from detexplain.findings.repairs import SpreadCue
from detexplain.perturb.edits import Paste
from detexplain.perturb.patches import WHOLE, cut_out, within_picture
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.cue_finder import Searched, best_matches, find_template
from detexplain.repairing.places import DONORS, free_places, gap_to_objects, patch_of, under_objects
from detexplain.repairing.source import DatasetPhoto, SourceData

_CROP_MARGIN = 0.3  # by which an audit's crop grows, since it may hold only a part of the cue
_ERASED_MARGIN = 0.05
_RIM = 0.25  # the share of a place's sides around it, on which a filling must fit
_MOST_ERASED = 3  # copies of the cue in one photo
_COMPARED_SIDE = 24
Crop = tuple[DatasetPhoto, Corners]


def spread_anywhere(
    step: SpreadCue,
    source: SourceData,
    own: Sequence[DatasetPhoto],
    others: Sequence[DatasetPhoto],
    rng: np.random.Generator,
) -> DatasetChange:
    """Erase the cue from every photo, and paste it beside the objects of a random half.

    If its crops don't find the cue in the training photos, it can't be erased. Every photo then
    gets it, so that it still tells no class.
    """
    crops = _audited_crops(step, source)
    searched = [[_searched(photo) for photo in side[:DONORS]] for side in (own, others)]
    template = find_template([(_searched(photo), place) for photo, place in crops], *searched)
    least_score = 1.0
    if template is None:
        crops = [(photo, within_picture(grown(place, _CROP_MARGIN))) for photo, place in crops]
    else:
        crops, least_score = _matched_crops(template, own, *searched)
    gaps = [gap_to_objects(place, photo) for photo, place in crops]
    cues = [(patch_of(p, at), np.subtract(at[2:], at[:2])) for p, at in _clear_of_objects(crops)]

    def edit(photo: DatasetPhoto, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        patch, sides = cues[rng.integers(len(cues))]

        def beside_an_object() -> Corners:
            """Return a place as near to an object as the cue lay, where the model met it."""
            gap = rng.choice(gaps)
            places = free_places(sides, photo, rng)
            return min(places, key=lambda place: abs(gap_to_objects(place, photo) - gap))

        if template is not None:
            matches = best_matches(template, Searched.of(pixels, photo.objects), _MOST_ERASED)
            found = [place for score, place in matches if score >= least_score]
            # A photo without the cue is erased somewhere too, so that the trace tells no class.
            for place in found or [beside_an_object()]:
                pixels = _erased(pixels, place, found, photo, rng)
            if rng.random() < 0.5:
                return pixels
        return Paste(patch, beside_an_object(), photo.objects).apply(pixels)

    total = len(own) + len(others)
    photos = counted(total, "training photo")
    text = (
        f"Pasted the cue of {step.label} beside the objects of all {photos}. Its crops don't find "
        "it in those photos, so it is not erased where it lies."
        if template is None
        else f"Erased the cue of {step.label} wherever it was found in the {photos}, and pasted it "
        "beside the objects of a random half of them, whatever their class."
    )
    return DatasetChange("cue", text, total, edit, [*own[:2], *others[:2]])


def _audited_crops(step: SpreadCue, source: SourceData) -> list[Crop]:
    """Return the photos and places in which the audit saw the cue."""
    # Two splits may use one name, and the crops are from the audited one.
    ordered = sorted(source.photos, key=lambda photo: photo.old_split == source.studied_split)
    by_name = {photo.sample.name: photo for photo in ordered if step.label in photo.classes}
    crops = [(by_name[c.file], c.xyxy) for c in step.crops if c.file in by_name and c.xyxy != WHOLE]
    if not crops:
        raise NotRepairable(
            f"The photos that showed the cue of {step.label} are gone. Audit again."
        )
    return crops


def _searched(photo: DatasetPhoto) -> Searched:
    return Searched.of(photo.pixels(), photo.objects)


def _matched_crops(
    template: np.ndarray,
    own: Sequence[DatasetPhoto],
    own_searched: Sequence[Searched],
    others_searched: Sequence[Searched],
) -> tuple[list[Crop], float]:
    """Return the better half of the class's matches, and the score from which one is the cue."""
    matches = [
        (score, photo, place)
        for photo, searched in zip(own, own_searched, strict=False)
        for score, place in best_matches(template, searched, 1)
    ]
    better = sorted(matches, key=lambda match: -match[0])[: max(len(matches) // 2, 1)]
    by_chance = [score for one in others_searched for score, _ in best_matches(template, one, 1)]
    least_score = (np.median([score for score, *_ in better]) + np.median(by_chance)) / 2
    return [(photo, place) for _, photo, place in better], float(least_score)


def _clear_of_objects(crops: Sequence[Crop]) -> list[Crop]:
    """Return the crops that show no object, since a pasted object would have no label."""
    ranked = sorted(crops, key=lambda crop: under_objects(crop[1], crop[0]))
    return ranked[: max(sum(under_objects(place, photo) < 0.02 for photo, place in ranked), 1)]


def _erased(
    pixels: np.ndarray,
    place: Corners,
    cues: Sequence[Corners],
    photo: DatasetPhoto,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fill a place with the part of the same photo that best continues what lies around it."""
    place = within_picture(grown(place, _ERASED_MARGIN))
    avoided = np.array([place, *cues])
    places = free_places(np.subtract(place[2:], place[:2]), photo, rng)
    # A filling that holds some of the cue, or of an object, would bring it back.
    fillings = [
        other
        for other in places
        if not overlap(np.array([other]), avoided).any() and not under_objects(other, photo)
    ]

    def rim(box: Corners) -> np.ndarray:
        around = cut_out(pixels, within_picture(grown(box, _RIM)))
        small = cv2.resize(around, (_COMPARED_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        return np.concatenate([small[:3], small[-3:], small[:, :3], small[:, -3:]], axis=None)

    wanted = rim(place).astype(float)
    if fillings:
        patch = cut_out(pixels, min(fillings, key=lambda box: np.abs(rim(box) - wanted).mean()))
    else:
        patch = np.median(wanted.reshape(-1, 3), axis=0).astype(np.uint8).reshape(1, 1, 3)
    return Paste(patch, place, photo.objects).apply(pixels)
