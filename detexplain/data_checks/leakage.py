"""Finding leakage: validation images that have a near-duplicate in the training split.

A model that has trained on the next frame of a video can score highly on this frame from memory
alone. The score then says nothing about new scenes.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from detexplain.core.errors import InputError, Notice
from detexplain.data.account import counted
from detexplain.data.dataset import ImageId, Sample
from detexplain.data_checks.scenes import equal_files, scene_groups, source_photo
from detexplain.data_checks.split_lists import SplitLists
from detexplain.data_checks.twins import Twin, TwinFinder
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.experiment.effect import Effect, judge
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    Severity,
    names_in_words,
    not_tested,
    passed,
)
from detexplain.findings.repairs import SplitAgain
from detexplain.io.files import sha256
from detexplain.system.progress import progress_bar

PAIRS = {"show": "near-duplicates"}  # the gallery filter that selects the pairs
_SHOWN_PAIRS = 4
_NOTABLE = 0.03  # the share of leaked validation images from which the finding is a warning
_GRAVE = 0.2  # the share from which the score can't be trusted
_LEAST_SCORED = 10  # the fewest images without a near-duplicate whose score is reported
# In a new validation split, each class must keep this fraction of its share of the images.
_KEPT_SHARE = 0.8
_NEARLY_ALL = 0.9
_SAMPLED_PAIRS = 150  # about this many pairs are sampled to count the scenes
_SAME_PHOTO = 0.9  # a lower agreement means that something in the scene has moved


class Leak(BaseModel):
    """A validation image and its near-duplicate in the training split."""

    image: ImageId
    file: str
    twin: str  # the name of the training image
    fixed_camera: bool  # the viewpoint is the same, but part of the scene differs


class PairFiles(BaseModel):
    """The two files of a leak, each with its checksum, so that a report can show any pair."""

    paths: tuple[str, str]  # of the validation image and of the training image, as they were typed
    checksums: tuple[str, str]


class Leakage(BaseModel):
    """The result of searching the training split for near-duplicates of validation images."""

    training_images: int
    images: int  # the size of the whole validation split
    unchecked: int  # images of either split that are unreadable, or too plain to match
    leaks: list[Leak]
    moved: list[ImageId] = []  # the validation images that a split without leaks gives to training
    pictures: list[Picture] = []
    files: list[PairFiles] = []  # one for each leak
    lists: SplitLists | None = SplitLists()  # None where no split is advised
    is_one_scene: bool = False  # whether nearly all images show one video or fixed camera
    short_classes: list[str] = []  # classes that would be too rare in the remaining images

    @property
    def share(self) -> float:
        """Return the share of validation images that have a near-duplicate in training."""
        return len(self.leaks) / max(self.images, 1)

    @property
    def can_be_split(self) -> bool:
        """Return whether moving the leaked images to training leaves a useful validation split."""
        return len(self.moved) <= self.images / 2 and not self.short_classes


def find_leakage(
    validation: Sequence[Sample], training: Sequence[Sample], progress: bool
) -> Leakage:
    """Search the training images for near-duplicates of the validation images."""
    paths = _paths(validation)
    others = _paths(training)
    with progress_bar("near-duplicates", len(others), "training images", progress) as advance:
        finder = TwinFinder(paths)
        search = finder.search(others, advance)
    twins = search.twins | _exact_copies(paths, others)
    leaks = []
    for index, twin in sorted(twins.items()):
        sample, other = validation[index], training[twin.other]
        fixed = twin.in_place and twin.agreement < _SAME_PHOTO
        leaks.append(Leak(image=sample.id, file=sample.name, twin=other.name, fixed_camera=fixed))
    # An image that moves to training takes its own near-duplicates in validation with it.
    moved, new = set(twins), set(twins)
    while new:
        new = finder.search([paths[index] for index in sorted(new)]).twins.keys() - moved
        moved |= new
    return Leakage(
        training_images=len(others) - len(search.unreadable),
        images=len(paths),
        unchecked=len(set(finder.too_plain) - {paths[i] for i in twins}) + len(search.unreadable),
        leaks=leaks,
        moved=[validation[index].id for index in sorted(moved)],
        is_one_scene=len(twins) >= _NEARLY_ALL * len(paths)
        and _is_one_scene([(paths[i], others[twin.other]) for i, twin in sorted(twins.items())]),
        short_classes=_short_classes(validation, moved),
    )


def _exact_copies(paths: Sequence[Path], others: Sequence[Path]) -> dict[int, Twin]:
    """Return the byte-identical training file of each validation file that has one, by index.

    This finds copies whatever they show, even if they are too plain for keypoint matching.
    """
    copies: dict[int, Twin] = {}
    for indices in equal_files([*paths, *others]):
        if indices[-1] >= len(paths):
            twin = Twin(indices[-1] - len(paths), agreement=1, in_place=True)
            copies |= {index: twin for index in indices if index < len(paths)}
    return copies


def _is_one_scene(pairs: Sequence[tuple[Path, Path]]) -> bool:
    """Return whether nearly all of these pairs of near-duplicates belong to one scene."""
    sampled = pairs[:: max(len(pairs) // _SAMPLED_PAIRS, 1)]
    groups = scene_groups(list(dict.fromkeys(path for pair in sampled for path in pair)))
    return len(pairs) > 1 and bool(np.bincount(groups).max() >= _NEARLY_ALL * len(groups))


def _short_classes(validation: Sequence[Sample], moved: set[int]) -> list[str]:
    """Return the classes whose share of the validation images would fall by over a fifth."""
    labels = [{box.label for box in sample.truth or ()} for sample in validation]
    before = Counter(label for names in labels for label in names)
    after = Counter(label for i, names in enumerate(labels) if i not in moved for label in names)
    kept = 1 - len(moved) / max(len(validation), 1)
    return sorted(c for c in before if after[c] < max(_KEPT_SHARE * kept * before[c] - 0.5, 1))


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


def pair_files(
    leakage: Leakage, validation: Sequence[Sample], training: Sequence[Sample]
) -> Iterator[PairFiles]:
    """Yield the files of each leak."""
    by_id = {sample.id: sample for sample in validation}
    by_name = {sample.name: sample for sample in training}
    for leak in leakage.leaks:
        own, twin = _paths([by_id[leak.image], by_name[leak.twin]])
        yield PairFiles(paths=(str(own), str(twin)), checksums=(sha256(own), sha256(twin)))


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
    """Yield the leakage finding or a passed check, and report images that were not searched."""
    if leakage.unchecked:
        text = (
            f"near-duplicates of {counted(leakage.unchecked, 'image')} that can't be read, or that "
            "have too little detail to match. Only exact copies of those were sought."
        )
        yield not_tested("leakage", text)
    if leakage.leaks:
        yield _finding(leakage, images)
        return
    # Each image that could not be searched may hide one leak.
    most = leakage.unchecked / max(leakage.images, 1)
    verdict = judge(Effect(0, 0, most, min(leakage.images, leakage.training_images)), _NOTABLE)
    if verdict.is_ruled_out:
        text = (
            f"none of {counted(leakage.images, 'validation image')} was found to have a "
            f"near-duplicate among {counted(leakage.training_images, 'training image')}."
        )
        yield passed("leakage", [verdict], text)
    elif not leakage.unchecked:
        yield not_tested("leakage", "near-duplicates in training, since that split has no image.")


def _ap50_with_and_without(
    images: Sequence[ScoredImage], leaked: set[ImageId]
) -> tuple[float, float, int] | None:
    """Return AP50 with and without the leaked images, and the number of images that remain.

    Return None if too few images remain, or if they lack a class, because the two scores would not
    be comparable.
    """
    clean = [image for image in images if image.id not in leaked]
    boards = Scoreboard(images), Scoreboard(clean)
    if not _LEAST_SCORED <= len(clean) < len(images) or not boards[0].classes:
        return None
    if boards[0].classes != boards[1].classes:
        return None
    before, after = (float(board.ap50(board.as_is)[0]) for board in boards)
    return before, after, len(clean)


def _finding(leakage: Leakage, images: Sequence[ScoredImage]) -> Finding:
    """Build the finding for leaked images. Its severity follows their share and effect on AP50."""
    count = len(leakage.leaks)
    text = (
        f"{count:,} of the {leakage.images:,} validation images {'has' if count == 1 else 'have'} "
        f"a near-duplicate in training, and {_likeness(leakage.leaks)}."
    )
    before = after = None
    if scores := _ap50_with_and_without(images, {leak.image for leak in leakage.leaks}):
        before, after, left = scores
        text += (
            f" AP50 is {100 * before:.1f} with them, and {100 * after:.1f} on the other {left:,}."
        )
    severity: Severity = "note"
    if leakage.share >= _NOTABLE:
        is_inflated = (before or 0) - (after or 0) >= 0.05
        severity = "stop" if leakage.share >= _GRAVE or is_inflated else "warn"
    return Finding(
        kind="leakage",
        severity=severity,
        text=f"Don't trust its score: {text}" if severity == "stop" else text,
        action=_action(leakage),
        figures={"share": leakage.share, "images": count, "ap50": before, "ap50_without": after},
        cost=leakage.share,
        pictures=leakage.pictures,
        boxes=PAIRS if leakage.files else None,
        repair=SplitAgain(),
    )


def _action(leakage: Leakage) -> str:
    """Return the advice that fits: record new scenes, split again, or use the written lists."""
    if leakage.is_one_scene:
        return (
            "All of these images come from one video or scene, so no split of them can test this "
            "model. Record other objects and places for validation."
        )
    if not leakage.can_be_split:
        few = "too few images"
        if len(leakage.moved) <= leakage.images / 2:
            few += f" of {names_in_words(leakage.short_classes)}"
        return (
            "Split by video, camera or source photo, as detexplain repair does, and train again. "
            f"Merely moving these to training would leave {few} to validate on."
        )
    if not (lists := leakage.lists):
        return "Split again with detexplain repair, and train again."
    action = (
        f"Train again with the lists in {lists.folder}/train.txt and {lists.folder}/val.txt, "
        "which move them to training. Or let detexplain repair write a new split of the same size."
    )
    if lists.unlisted:
        action += (
            f" The lists lack {names_in_words(lists.unlisted)}, since a path that is not UTF-8 or "
            "holds a line break can't be listed. Rename those files, and run this again."
        )
    return action


def _likeness(leaks: Sequence[Leak]) -> str:
    """Return a clause that says whether the pairs look like video frames or copies of photos."""

    def series(name: str) -> str:
        """Return a name with its numbers masked, which is the same for one video's frames."""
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
