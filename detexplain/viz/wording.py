"""An explanation in plain words."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import clipped, coverage
from detexplain.core.frame import fit
from detexplain.io.images import resize_map
from detexplain.viz.scene import Scene

_PLACES = (
    ("top left", "top", "top right"),
    ("left side", "middle", "right side"),
    ("bottom left", "bottom", "bottom right"),
)


def percent(share: float) -> str:
    return f"{100 * share:.{0 if share >= 0.1 else 1 if share >= 0.01 else 2}f}% of the image"


def title(scene: Scene) -> str:
    target = scene.target
    name = shortened(target.label) + (f", not {shortened(target.versus)}" if target.versus else "")
    return (
        f"{name} (given box)"
        if target.confidence is None
        else f"{name} (confidence {target.confidence:.2f})"
    )


def shortened(label: str) -> str:
    return label if len(label) <= 30 else label[:29] + "…"


def scale_ends(scene: Scene) -> tuple[str, str]:
    target = scene.target
    if target.versus:
        return f"for {shortened(target.versus)}", f"for {shortened(target.label)}"
    return ("suppresses", "supports") if scene.signed else ("matters less", "more")


def sentence(scene: Scene) -> str:
    """Where the map is strongest, and how much of it lies outside the box."""
    size = fit(scene.image_size, (480, 480))
    support = np.maximum(resize_map(scene.density, size), 0)
    support -= support.min()  # what every pixel gets tells none apart
    label = shortened(scene.target.label)
    if not support.any():
        return f"No part of the image was found to speak for “{label}”."
    box = clipped(np.tile(np.divide(size, scene.image_size), 2) * scene.target.xyxy, size)
    inside = support * coverage(box, size)
    outside = 1 - float(inside.sum() / support.sum())
    if not scene.has_box:
        return f"“{label}” depends most on the {_place(support, box)} of the image."
    if inside.max() < support.max() / 2:
        return (
            f"“{label}” depends most on its surroundings: {outside:.0%} of the map lies outside "
            "the box."
        )
    return (
        f"“{label}” depends most on the {_place(inside, box)} of its box, and {outside:.0%} of "
        "the map lies outside it."
    )


def _place(values: np.ndarray, box: np.ndarray) -> str:
    """The ninth of the box that holds most."""
    xs, ys = np.linspace(box[0], box[2], 4), np.linspace(box[1], box[3], 4)
    sums = [
        [
            (
                values
                * coverage(np.array([xs[c], ys[r], xs[c + 1], ys[r + 1]]), values.shape[::-1])
            ).sum()
            for c in range(3)
        ]
        for r in range(3)
    ]
    row, column = divmod(int(np.argmax(sums)), 3)
    return _PLACES[row][column]


def fill_names(fills: Sequence[str]) -> str:
    return f"{fills[0]} only" if len(fills) == 1 else f"{', '.join(fills[:-1])} and {fills[-1]}"


def facts(scene: Scene) -> list[str]:
    """All that was found, a sentence each."""
    lines = [sentence(scene)]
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
        lines.append(f"{percent(scene.suppressing.mean())} suppresses it.")
    return lines
