"""Validation images with a near twin in training.

A model that has trained on the next frame of a video needs only its memory to score 93.5 on this
one. The score then says nothing of new scenes.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from detexplain.core.errors import InputError, Notice
from detexplain.data.account import counted
from detexplain.data.dataset import ImageId, Sample
from detexplain.data_checks.twins import TwinFinder
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import average_precision
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, Picture, Severity
from detexplain.io.files import write_text
from detexplain.io.images import read_image
from detexplain.system.progress import progress_bar

SPLIT_FILES = "split/train.txt", "split/val.txt"
_SHOWN_PAIRS = 4
_SAME_PHOTO = 0.9  # agreement, under which something in the scene has moved


class Leak(BaseModel):
    image: ImageId
    file: str
    twin: str  # in training
    fixed_camera: bool  # the view is the same, and part of the scene is not


class Leakage(BaseModel):
    training_images: int
    images: int  # of validation, that could be compared
    unchecked: int  # of both splits: unreadable, or too plain
    leaks: list[Leak]
    pictures: list[Picture]


def find_leakage(
    validation: Sequence[Sample], training: Sequence[Sample], evidence: Evidence, progress: bool
) -> Leakage:
    paths, others = (_paths(samples) for samples in (validation, training))
    with progress_bar("twins", len(others), "training images", progress) as advance:
        finder = TwinFinder(paths)
        search = finder.search(others, advance)
    leaks, pictures = list[Leak](), list[Picture]()
    for index, twin in search.twins.items():
        sample, other = validation[index], training[twin.other]
        fixed = twin.in_place and twin.agreement < _SAME_PHOTO
        leaks.append(Leak(image=sample.id, file=sample.name, twin=other.name, fixed_camera=fixed))
        if len(leaks) <= _SHOWN_PAIRS:
            pictures += _pair(evidence, len(leaks), sample, other)
    # An image that joins training takes its own twins in validation along.
    moved, new = set(search.twins), set(search.twins)
    while new:
        new = finder.search([paths[index] for index in sorted(new)]).twins.keys() - moved
        moved |= new
    _write_split(
        evidence.run,
        others + [paths[i] for i in sorted(moved)],
        [p for i, p in enumerate(paths) if i not in moved],
        bool(moved),
    )
    return Leakage(
        training_images=len(others) - len(search.unreadable),
        images=len(paths),
        unchecked=len(finder.too_plain) + len(search.unreadable),
        leaks=leaks,
        pictures=pictures,
    )


def _paths(samples: Sequence[Sample]) -> list[Path]:
    return [sample.path or Path(sample.name) for sample in samples]


def _pair(evidence: Evidence, number: int, *samples: Sample) -> Iterator[Picture]:
    for split, sample, path in zip(
        ("Validation", "Training"), samples, _paths(samples), strict=True
    ):
        with warnings.catch_warnings(action="ignore", category=Notice):
            try:
                pixels = read_image(path, "auto")
            except InputError:  # it was readable a moment ago
                continue
        yield evidence.save(pixels, f"Pair {number}: {split.lower()}", sample.name)


def _write_split(run: Path, training: list[Path], validation: list[Path], needed: bool) -> None:
    for name, paths in zip(SPLIT_FILES, (training, validation), strict=True):
        if needed:
            write_text(run / name, "".join(f"{p.absolute()}\n" for p in dict.fromkeys(paths)))
        else:
            (run / name).unlink(missing_ok=True)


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
    if before is not None and after is not None:
        text += (
            f" AP50 is {100 * before:.1f} with them, and {100 * after:.1f} on the other "
            f"{len(clean):,}."
        )
    if severity == "stop":
        text = f"Don't trust its score: {text}"
    action = (
        f"Train again with the lists in {' and '.join(SPLIT_FILES)}, which move them to training."
    )
    if share > 0.5:
        action = (
            "Split by video, camera or source photo, and train again. Too few are left to "
            "validate on."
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
