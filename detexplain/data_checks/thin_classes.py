"""Finding thin classes, which have too few validation photos to be judged.

AP is a mean over classes, so a class with one box weighs as much as one with a thousand.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from detexplain.data.account import counted
from detexplain.data.dataset import TrueBox
from detexplain.data_checks.scenes import source_photo
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.experiment.effect import counted_effect, judge
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    names_in_words,
    not_tested,
    passed,
)

LEAST_PHOTOS = 5
_NAMED_ABSENT = 5
_NOTABLE_CHANGE = 0.03  # the change in AP50 from which thin classes get a warning
# Thin classes also get a warning if they are this share of all classes, because their few boxes may
# score like the rest by chance and leave AP50 unchanged.
_NOTABLE_SHARE = 0.2


def photos_by_class(images: Iterable[tuple[str, Sequence[TrueBox] | None]]) -> dict[str, int]:
    """Count each class's photos, given file names and labels. Augmented copies count once."""
    photos = defaultdict(set)
    for name, truth in images:
        for box in truth or ():
            if not box.crowd:
                photos[box.label].add(source_photo(name))
    return {label: len(names) for label, names in photos.items()}


def thin_classes(photos: Mapping[str, int], labels: Sequence[str]) -> list[str]:
    """Return the model's classes that appear in under `LEAST_PHOTOS` photos, rarest first."""
    thin = [label for label, count in photos.items() if count < LEAST_PHOTOS and label in labels]
    return sorted(thin, key=lambda label: (photos[label], label))


def thin_results(
    board: Scoreboard,
    photos: Mapping[str, int],
    in_training: Mapping[str, int] | None,
    labels: Sequence[str],
    pictures: Sequence[Picture],
    *,
    not_run: int,
) -> Iterator[Finding | Checked]:
    """Yield a finding about thin classes or a passed check, and report unlabelled classes.

    `not_run` is the number of the split's images that were not run, for example because of --limit.
    """
    if absent := [label for label in dict.fromkeys(labels) if label not in photos]:
        which = names_in_words(absent)
        if len(absent) > _NAMED_ABSENT:
            which = f"{len(absent):,} of the model's {len(set(labels)):,} classes"
        yield not_tested("classes", f"{which}: no such object is labelled in these images.")
    thin = thin_classes(photos, labels)
    if not thin:
        if board.classes:
            verdict = judge(counted_effect(0, len(board.classes)), 1 / len(board.classes))
            text = f"each labelled class is in {LEAST_PHOTOS} photos or more."
            yield passed("thin-class", [verdict], text)
        return
    by_class = {label: float(curve.ap(board.as_is)[0]) for label, curve in board.curves50.items()}
    rest = [value for label, value in by_class.items() if label not in thin]
    ap50 = float(np.mean(list(by_class.values())))
    without = float(np.mean(rest)) if rest else None
    ap50_change = 1 if without is None else abs(ap50 - without)
    pronoun = "it" if len(thin) == 1 else "them"
    share = len(thin) / len(by_class)
    if len(thin) == 1:
        boxes = counted(Counter(board.object_class)[thin[0]], "validation box")
        text = f"{thin[0]} can't be judged: it has {boxes}"
        if in_training is not None:
            text += f", and {counted(in_training.get(thin[0], 0), 'training photo')}"
        if share >= _NOTABLE_SHARE:
            text += f", yet it counts for {share:.0%} of AP"
    else:
        text = (
            f"{len(thin):,} of {len(by_class):,} classes are in under {LEAST_PHOTOS} validation "
            f"photos, too few to judge: {names_in_words(thin)}"
        )
    if without is not None:
        text += f". AP50 is {100 * ap50:.1f} with {pronoun} and {100 * without:.1f} without"
    action = (
        f"Collect 20 or more validation photos of {'it' if len(thin) == 1 else 'each'}, or "
        f"leave {pronoun} out."
    )
    if not_run > len(board.images) / 10:
        others = counted(not_run, "image")
        action = f"Run the split's other {others}, if their labels have more. Otherwise: {action}"
    yield Finding(
        kind="thin-class",
        severity="warn" if ap50_change >= _NOTABLE_CHANGE or share >= _NOTABLE_SHARE else "note",
        text=f"{text}.",
        action=action,
        classes=thin,
        figures={"classes": len(thin), "ap50": ap50, "ap50_without": without},
        cost=min(ap50_change, 0.3) / 3,
        pictures=pictures,
    )
