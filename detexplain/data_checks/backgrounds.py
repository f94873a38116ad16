"""Checking whether the data has background images, which hold no object.

A detector that has only seen photos of pests learns that every photo holds one, and a validation
set of such photos can't reveal that fault.
"""

from collections.abc import Iterator, Sequence

from detexplain.data.account import counted
from detexplain.data.dataset import TrueBox
from detexplain.experiment.effect import counted_effect, judge
from detexplain.findings.finding import Checked, Finding, passed

_LEAST_SHARE = 0.01


def count_backgrounds(truths: Sequence[Sequence[TrueBox] | None]) -> tuple[int, int]:
    """Return the number of images with no object, and the total number of images."""
    return sum(not truth for truth in truths), len(truths)


def background_results(
    validation: tuple[int, int], training: tuple[int, int] | None, *, measured: bool
) -> Iterator[Finding | Checked]:
    """Yield a finding if almost no image is a background, or else a passed check.

    `validation` and `training` come from `count_backgrounds`, and the training split is judged if
    it is known. `measured` says that false positives were counted on the user's own empty scenes.
    """
    empty, images = training or validation
    split = "training" if training else "validation"
    # The fault is that nearly every image holds an object.
    verdict = judge(counted_effect(images - empty, images), 1 - _LEAST_SHARE)
    if not images:
        return
    if verdict.is_ruled_out:
        text = f"{empty:,} of {counted(images, f'{split} image')} hold no object."
        yield passed("no-backgrounds", [verdict], text)
        return
    verb = "are empty scenes" if empty > 1 else "is an empty scene"
    count = f"Only {empty:,}" if empty else "None"
    text = f"{count} of the {counted(images, f'{split} image')} {verb}"
    action = "Add about a tenth as many photos with no object, from where it will run."
    if training:
        text += ", so it has hardly learnt that a photo may hold nothing."
    else:
        text += ", so its score says nothing of false alarms on those."
    if not measured:
        action += (
            " To count its false alarms, give detexplain audit a folder of them as --backgrounds."
        )
    yield Finding(
        kind="no-backgrounds",
        severity="warn" if training else "note",
        text=text,
        action=action,
        figures={"backgrounds": empty, "images": images},
        cost=0.03,
    )
