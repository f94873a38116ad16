"""Validation images with a near twin in training.

A model that has trained on the next frame of a video needs only its memory to score 93.5 on this
one. The score then says nothing of new scenes.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from detexplain.core.errors import InputError, Notice
from detexplain.data.account import counted
from detexplain.data.dataset import ImageId, Sample
from detexplain.data_checks.split_lists import SplitLists
from detexplain.data_checks.twins import TwinFinder
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import average_precision
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, Picture, Severity, names_in_words
from detexplain.system.progress import progress_bar

_SHOWN_PAIRS = 4
_SAME_PHOTO = 0.9  # agreement, under which something in the scene has moved


class Leak(BaseModel):
    image: ImageId
    file: str
    twin: str  # in training
    fixed_camera: bool  # the view is the same, and part of the scene is not


class Leakage(BaseModel):
    training_images: int
    images: int  # of the whole validation split
    unchecked: int  # of both splits: unreadable, or too plain
    leaks: list[Leak]
    moved: list[ImageId] = []  # the validation images that a split without leaks gives to training
    pictures: list[Picture] = []
    lists: SplitLists | None = SplitLists()  # None where the run is of one image


def find_leakage(
    validation: Sequence[Sample], training: Sequence[Sample], progress: bool
) -> Leakage:
    """Search the training images for near-duplicates of the validation images."""
    paths, others = (_paths(samples) for samples in (validation, training))
    with progress_bar("twins", len(others), "training images", progress) as advance:
        finder = TwinFinder(paths)
        search = finder.search(others, advance)
    leaks = []
    for index, twin in search.twins.items():
        sample, other = validation[index], training[twin.other]
        fixed = twin.in_place and twin.agreement < _SAME_PHOTO
        leaks.append(Leak(image=sample.id, file=sample.name, twin=other.name, fixed_camera=fixed))
    # An image that joins training takes its own twins in validation along.
    moved, new = set(search.twins), set(search.twins)
    while new:
        new = finder.search([paths[index] for index in sorted(new)]).twins.keys() - moved
        moved |= new
    return Leakage(
        training_images=len(others) - len(search.unreadable),
        images=len(paths),
        unchecked=len(finder.too_plain) + len(search.unreadable),
        leaks=leaks,
        moved=[validation[index].id for index in sorted(moved)],
    )


def _paths(samples: Sequence[Sample]) -> list[Path]:
    return [sample.path or Path(sample.name) for sample in samples]


def pair_pictures(
    leakage: Leakage, validation: Sequence[Sample], training: Sequence[Sample], evidence: Evidence
) -> Iterator[Picture]:
    """Save the first few pairs of near-duplicates as evidence."""
    by_id = {sample.id: sample for sample in validation}
    by_name = {sample.name: sample for sample in training}
    for number, leak in enumerate(leakage.leaks[:_SHOWN_PAIRS], 1):
        for split, sample in (("validation", by_id[leak.image]), ("training", by_name[leak.twin])):
            with warnings.catch_warnings(action="ignore", category=Notice):
                try:
                    pixels = replace(sample, size=None).pixels("auto")
                except InputError:  # it was readable a moment ago
                    continue
            yield evidence.save(pixels, f"Pair {number}: {split}", sample.name)


def split_without_leaks(
    leakage: Leakage, validation: Sequence[Sample], training: Sequence[Sample]
) -> tuple[list[Path], list[Path]]:
    """Return the training files and the validation files, once the leaked ones have moved."""
    moved = set(leakage.moved)
    return (
        _paths([*training, *(sample for sample in validation if sample.id in moved)]),
        _paths([sample for sample in validation if sample.id not in moved]),
    )


def leakage_results(leakage: Leakage, images: Sequence[ScoredImage]) -> Iterator[Finding | Checked]:
    if leakage.unchecked:
        text = (
            f"twins of {counted(leakage.unchecked, 'image')} that can't be read, or are too "
            "plain to match."
        )
        yield Checked("leakage", "not tested", text)
    leaked = {leak.image for leak in leakage.leaks}
    if not leaked:
        among = counted(leakage.training_images, "training image")
        yield Checked("leakage", "passed", f"no validation image has a near twin among {among}.")
        return
    share, clean = len(leaked) / leakage.images, [i for i in images if i.id not in leaked]
    before, after = ((average_precision(subset) or {}).get("ap50") for subset in (images, clean))
    inflation = 0 if before is None or after is None else before - after
    severity: Severity = "note"
    if share >= 0.03:
        severity = "stop" if share >= 0.2 or inflation >= 0.05 else "warn"
    text = (
        f"{len(leaked):,} of the {leakage.images:,} validation images "
        f"{'has' if len(leaked) == 1 else 'have'} a near twin in training, and "
        f"{_likeness(leakage.leaks)}."
    )
    if before is not None and after is not None and len(clean) < len(images):
        text += (
            f" AP50 is {100 * before:.1f} with them, and {100 * after:.1f} on the other "
            f"{len(clean):,}."
        )
    if severity == "stop":
        text = f"Don't trust its score: {text}"
    action = "Run this on the whole split, for lists that move them to training."
    if lists := leakage.lists:
        action = (
            f"Train again with the lists in {lists.folder}/train.txt and {lists.folder}/val.txt, "
            "which move them to training."
        )
    if share > 0.5:
        action = (
            "Split by video, camera or source photo, and train again. Too few are left to "
            "validate on."
        )
    if lists and lists.unlisted:
        action += (
            f" The lists lack {names_in_words(lists.unlisted)}, since a path that is not UTF-8 or "
            "holds a line break can't be listed. Rename those files, and run this again."
        )
    yield Finding(
        kind="leakage",
        severity=severity,
        text=text,
        action=action,
        figures={"share": share, "images": len(leaked), "ap50": before, "ap50_without": after},
        cost=share,
        pictures=leakage.pictures,
    )


def _likeness(leaks: Sequence[Leak]) -> str:
    def series(name: str) -> str:
        return re.sub(r"\d+", "#", source_photo(name))

    frames = sum(
        leak.fixed_camera
        or (
            series(leak.file) == series(leak.twin)
            and re.search("(?i)frame|mp4|mov|avi|vid", leak.file) is not None
        )
        for leak in leaks
    )
    if 2 * frames > len(leaks):
        return "they look like frames of one video or a fixed camera"
    return "it looks like the same photo" if len(leaks) == 1 else "they look like the same photos"


def source_photo(name: str) -> str:
    """Roboflow keeps a photo's name before ".rf." in each of its augmented copies."""
    return name.partition(".rf.")[0]
