"""Describes an explanation in plain words."""

from collections.abc import Sequence

import cv2
import numpy as np

from detexplain.core.boxes import clipped, coverage, grown
from detexplain.core.frame import size_of
from detexplain.viz.overlay import drawn_levels, map_frame
from detexplain.viz.scene import Scene, SceneCue, SceneParts

_PLACES = (
    ("top left", "top", "top right"),
    ("left side", "middle", "right side"),
    ("bottom left", "bottom", "bottom right"),
)
_FRACTIONS = {
    0.1: "a tenth",
    0.2: "a fifth",
    0.25: "a quarter",
    1 / 3: "a third",
    0.4: "two fifths",
    0.5: "half",
}
_NO_GUESS = 0.02  # a confidence that is not worth naming
_NEAR_THRESHOLD = 0.1
_PEAK = 0.75  # pixels belong to a peak from this share of the map's highest level
_SPREAD = 0.45  # a peak that covers more than this share of the box is called spread out


def percent(share: float) -> str:
    """Format an area as "12% of the image", with more decimals for a small one."""
    return f"{100 * share:.{0 if share >= 0.1 else 1 if share >= 0.01 else 2}f}% of the image"


def title(scene: Scene) -> str:
    """Return the figure's title: the label, with its confidence or the reason that it has none."""
    target = scene.target
    name = shortened(target.label) + (f", not {shortened(target.versus)}" if target.versus else "")
    if scene.miss:
        return f"{name} (not detected)"
    return (
        f"{name} (given box)"
        if scene.confidence is None
        else f"{name} (confidence {scene.confidence:.2f})"
    )


def shortened(label: str) -> str:
    """Cut a label to at most 30 characters."""
    return label if len(label) <= 30 else label[:29] + "…"


def map_title(scene: Scene) -> str:
    """Return the title of the map's panel."""
    if scene.target.versus:
        return "What speaks for each class"
    return "What speaks for it and against it" if scene.signed else "What it depends on"


def scale_ends(scene: Scene) -> tuple[str, str]:
    """Return the captions for the low and the high end of the colour bar."""
    target = scene.target
    if target.versus:
        return f"for {shortened(target.versus)}", f"for {shortened(target.label)}"
    return (
        ("against it", "for it")
        if scene.signed
        else ("no effect", "matters most")
        if scene.searched
        else ("least", "most")
    )


def sentence(scene: Scene) -> str:
    """Return the main findings: a miss, any cues, what the map shows, and a need for the scene."""
    is_enough = bool(scene.alone) and not scene.cues and min(scene.alone) > scene.threshold
    return " ".join(headline(scene)[: -1 if is_enough else None])


def headline(scene: Scene) -> list[str]:
    """Return the findings that head a figure. The last says whether the box is enough."""
    lines = [_describe_miss(scene)] if scene.miss else []
    lines += [_describe_cue(scene, cue, first=not index) for index, cue in enumerate(scene.cues)]
    if scene.parts:
        lines.append(_describe_parts(scene, scene.parts))
    else:
        lines.append(_describe_versus(scene) if scene.target.versus else _describe_map(scene))
    if scene.alone and not scene.cues:
        lines.append(_describe_surroundings(scene))
    return lines


def facts(scene: Scene) -> list[str]:
    """Return all findings, the main ones first. Each was tested or can be seen in the map."""
    lines = headline(scene)
    if scene.searched:
        kept, removed = scene.kept, scene.removed
        keeps = (
            "No small region keeps it"
            if kept is None
            else f"Showing {percent(kept.mean())} keeps it"
        )
        ends = (
            "no small region ends it"
            if removed is None
            else f"hiding {percent(removed.mean())} ends it"
        )
        lines.append(f"{keeps}, and {ends} (tested with {fill_names(scene.fills)}).")
    if scene.suppressing is not None:
        lines.append(f"Hiding a certain {percent(scene.suppressing.mean())} raises its score.")
    return lines


def _quoted(label: str) -> str:
    return f"“{shortened(label)}”"


def _describe_miss(scene: Scene) -> str:
    """Say that the target is not detected, and what the model reports there instead."""
    miss, label = scene.miss, _quoted(scene.target.label)
    assert miss is not None
    text = (
        f"The model does not detect {label} here: its confidence is {miss.confidence:.2f}, and "
        f"the threshold is {miss.threshold:.2g}."
    )
    other = f"{_quoted(miss.other_label)} ({miss.other_confidence:.2f})"
    if miss.other_confidence > miss.threshold:
        return f"{text} It calls this {other}."
    if miss.other_confidence > max(miss.confidence, _NO_GUESS):
        return f"{text} Its best guess there is {other}, which is under the threshold too."
    if miss.knows_rivals and miss.confidence > _NO_GUESS:
        return f"{text} No other class does better there."
    return f"{text} It sees no other class there either." if miss.knows_rivals else text


def share_of_box(scene: Scene, share: float) -> str:
    """Put a share into words, such as "a fifth of the box"."""
    named = min(_FRACTIONS, key=lambda fraction: abs(fraction - share))
    words = _FRACTIONS[named] if abs(named - share) < 0.012 else f"{max(share, 0.01):.0%}"
    return f"{words} of the {'box' if scene.has_box else 'image'}"


def confidences(scene: Scene, values: Sequence[float]) -> str:
    """List the confidences of the box's class and any rival, as in "dog 0.61, cat 0.20"."""
    labels = scene.target.label, scene.target.versus or ""
    return ", ".join(
        f"{shortened(name)} {value:.2f}" for name, value in zip(labels, values, strict=False)
    )


def _describe_parts(scene: Scene, parts: SceneParts) -> str:
    """Say what hiding the map's strongest parts did."""
    label, versus = _quoted(scene.target.label), scene.target.versus
    if parts.mask is None or not scene.heat.any():
        if versus:
            return f"No part of the box was found to tell {label} from {_quoted(versus)}."
        return f"No part of the box was found to {'hold it down' if scene.signed else 'matter'}."
    share = share_of_box(scene, parts.share)
    moves = [f"from {a:.2f} to {b:.2f}" for a, b in zip(parts.before, parts.after, strict=True)]
    if versus:
        names, first = (label, _quoted(versus)), int(np.argmax(parts.before))
        result = f"takes {names[first]} {moves[first]}, and {names[1 - first]} {moves[1 - first]}"
        if parts.matter:
            return f"The outlined parts, {share}, speak for {names[first]}. Hiding them {result}."
        return (
            "No part decides between the two by itself. Hiding those most in favour of "
            f"{names[first]}, {share}, {result}."
        )
    if scene.signed and parts.matter:
        return f"Hiding the outlined parts, {share}, raises its confidence {moves[0]}."
    if scene.signed:
        return (
            f"No part holds it down by itself: hiding the likeliest, {share}, takes its confidence "
            f"{moves[0]}."
        )
    if parts.matter:
        text = f"Hiding the outlined parts, {share}, lowers the confidence of {label} {moves[0]}."
        where = _peak_beside_box(scene)
        return f"{text} What matters most lies outside the box, {where}." if where else text
    text = (
        f"No part matters by itself: hiding the strongest, {share}, takes the confidence of "
        f"{label} {moves[0]}"
    )
    if parts.weakest_after[0] < 0.9 * parts.before[0]:
        return (
            f"{text}, and hiding as much of the weakest takes it to {parts.weakest_after[0]:.2f}."
        )
    return f"{text}."


def _peak_beside_box(scene: Scene) -> str | None:
    """Say where the map's peak lies if it is mostly outside the box, and is no confirmed cue."""
    if scene.signed or scene.cues or not (scene.has_box and scene.heat.max() > 0):
        return None
    size = size_of(scene.heat)
    scale = np.divide(size, scene.image_size)
    peak = scene.heat >= _PEAK * scene.heat.max()
    outside = peak & (coverage(np.tile(scale, 2) * scene.target.xyxy, size) == 0)
    if outside.sum() <= peak.sum() / 2:
        return None
    return _around((np.argwhere(outside).mean(axis=0)[::-1] + 0.5) / scale, scene)


def outcome(becomes: Sequence[str]) -> str:
    """Say what is detected at the box in the tests that lost the original detection."""
    others = [_quoted(label) for label in dict.fromkeys(becomes) if label]
    if not others:
        return "nothing is detected there"
    return f"it becomes {' or '.join(others + ['nothing'] * ('' in becomes))}"


def _describe_cue(scene: Scene, cue: SceneCue, *, first: bool) -> str:
    """Say where a cue lies, and what happens when it is hidden."""
    centre = np.reshape(cue.xyxy, (2, 2)).mean(axis=0)
    where = f"{percent(cue.mask.mean())}, {_around(centre, scene)}"
    opening = f"{_quoted(scene.target.label)} depends on a cue" if first else "There is another cue"
    return f"{opening} outside its box ({where}): with only that hidden, {outcome(cue.becomes)}."


def alone_range(scene: Scene) -> str:
    """Format the range of the confidences that were measured with the surroundings hidden."""
    low, high = f"{min(scene.alone):.2f}", f"{max(scene.alone):.2f}"
    return low if low == high else f"{low} to {high}"


def _describe_surroundings(scene: Scene) -> str:
    """Say whether the detection survives when its surroundings are hidden."""
    label = _quoted(scene.target.label)
    survived = np.greater(scene.alone, scene.threshold)
    if survived.all():
        still = f"it is still {label} (confidence {alone_range(scene)})."
        # The test leaves a narrow margin in view, and a cue may lie in it.
        if _peak_beside_box(scene):
            return f"With all but the box and a narrow margin hidden, {still}"
        return f"Its box is enough: with its surroundings hidden, {still}"
    cues = " No small cue among them was confirmed." if scene.cues_searched else ""
    if (scene.confidence or 1) < scene.threshold + _NEAR_THRESHOLD:
        cues += " It is so near the threshold that a slight shift may end it too."
    if survived.any():
        return (
            f"{label} may need its surroundings: with them hidden, it is detected in "
            f"{survived.sum()} of {len(survived)} tests (confidence {alone_range(scene)}).{cues}"
        )
    return (
        f"{label} needs its surroundings: with them hidden, {outcome(scene.alone_becomes)}.{cues}"
    )


def _describe_map(scene: Scene) -> str:
    """Say where the map is strongest."""
    label = _quoted(scene.target.label)
    where = _describe_peak(scene, 1)
    if not where:
        return f"No part of the image was found to speak for {label}."
    text = f"The map{' of its faint score' if scene.miss else ''} is {where}."
    if not scene.signed:
        return text
    if against := _describe_peak(scene, -1):
        return f"{text} What works against it is {against}."
    return f"{text} Nothing was found to work against it."


def _describe_versus(scene: Scene) -> str:
    """Say where the evidence lies for the target's class, and where for its `versus` class."""
    label, rival = _quoted(scene.target.label), _quoted(scene.target.versus or "")
    ours, theirs = _describe_peak(scene, 1), _describe_peak(scene, -1)
    if not (ours or theirs):
        return f"No part of the image tells {label} from {rival} beyond chance."
    first = f"The evidence for {label} is {ours}" if ours else f"Nothing clearly speaks for {label}"
    second = f"that for {rival} is {theirs}" if theirs else f"nothing clearly speaks for {rival}"
    return f"{first}, and {second if ours else second.replace('that', 'the evidence', 1)}."


def _describe_peak(scene: Scene, sign: int) -> str | None:
    """Describe where the map's values of this sign peak, or return None if they are weak.

    It reads the levels as they are drawn, so that the words agree with the picture.
    """
    frame = map_frame(scene)
    levels = np.maximum(sign * drawn_levels(scene, frame, 480), 0)
    if levels.max() < 0.1:
        return None
    scale = size_of(levels) / (frame[2:] - frame[:2])
    box = clipped(scene.target.xyxy, scene.image_size)
    covered = coverage(np.tile(scale, 2) * (box - np.tile(frame[:2], 2)), size_of(levels))
    strong = levels >= _PEAK * levels.max()
    area = "box" if scene.has_box else "image"
    if (strong * covered).sum() > _SPREAD * covered.sum():
        return f"spread over the {area}, with no clear peak"
    _, parts, _, centres = cv2.connectedComponentsWithStats(strong.view(np.uint8))
    masses = np.bincount(parts.ravel(), (levels * strong).ravel())
    peak = frame[:2] + (centres[masses.argmax()] + 0.5) / scale
    several = masses.max() < 0.75 * masses.sum()
    near = grown(box, 0.05)
    if any((cue.xyxy[:2] <= peak).all() and (peak <= cue.xyxy[2:]).all() for cue in scene.cues):
        place = "on the cue"
    elif (near[:2] <= peak).all() and (peak <= near[2:]).all():
        place = f"at the {_ninth(peak, box)} of the {area}"
    else:
        place = f"outside the box, {_around(peak, scene)}"
    return f"strongest in several places, above all {place}" if several else f"strongest {place}"


def _ninth(point: np.ndarray, box: np.ndarray) -> str:
    """Name the cell of a 3x3 grid over the box that holds a point, such as "top left"."""
    thirds = 3 * (point - box[:2]) / np.maximum(box[2:] - box[:2], 1e-9)
    column, row = np.clip(thirds, 0, 2).astype(int)
    return _PLACES[row][column]


def _around(point: np.ndarray, scene: Scene) -> str:
    """Say where a point lies relative to the box, such as "above and to the left"."""
    box = np.array(scene.target.xyxy)
    column, row = np.greater(point, box[2:]).astype(int) - np.less(point, box[:2])
    words = ("", "below", "above")[row], ("", "to the right", "to the left")[column]
    return " and ".join(filter(None, words)) or "at its edge"


def fill_names(fills: Sequence[str]) -> str:
    """List the fills in words, such as "black, grey and blur" or "grey only"."""
    return f"{fills[0]} only" if len(fills) == 1 else f"{', '.join(fills[:-1])} and {fills[-1]}"


def tested_regions(scene: Scene) -> list[tuple[str, str, np.ndarray, bool]]:
    """Return each masking test as (title, result, region, whether the region stays shown)."""
    tested = [
        ("Only the cue hidden", outcome(cue.becomes), cue.mask, False) for cue in scene.cues[:1]
    ]
    if scene.parts and scene.outlined is not None:
        result = confidences(scene, scene.parts.after)
        tested.append(("With the outlined parts hidden", result, scene.outlined, False))
    if scene.surroundings is not None:
        result = f"confidence {alone_range(scene)}"
        tested.append(("Surroundings hidden", result, ~scene.surroundings, True))
    if scene.kept is not None:
        tested.append(("Showing only this keeps it", percent(scene.kept.mean()), scene.kept, True))
    if scene.removed is not None:
        tested.append(("Hiding this ends it", percent(scene.removed.mean()), scene.removed, False))
    return tested
