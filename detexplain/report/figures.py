"""Draws an explanation's maps and tests as the figures of a card."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detexplain.explanation.explanation import Explanation
from detexplain.report.gallery import Drawn, Figure
from detexplain.viz import overlay, wording
from detexplain.viz.scene import Scene

_MAP_SIDE = 560
_BACKDROP_SIDE = 280


def map_figure(
    title: str,
    explanation: Explanation,
    *,
    signed: bool = False,
    frame: np.ndarray | None = None,
    boxes: Sequence[Drawn] = (),
    lines: Sequence[str] = (),
    **more: Any,
) -> Figure:
    """Return a figure of an explanation's saliency map over its photo, with a colour scale."""
    scene = explanation.scene(signed=signed)
    frame = overlay.map_frame(scene) if frame is None else frame
    whole = np.array([0.0, 0.0, *scene.image_size])
    low, high = wording.scale_ends(scene)
    kind = "signed" if scene.signed or scene.suppressing is not None else "plain"
    if not (scene.heat.any() or lines):
        lines = ["No part of the image had an effect beyond chance."]
    return Figure(
        title=title,
        pixels=overlay.tinted(scene, frame, _MAP_SIDE),
        frame=frame,
        backdrop=overlay.tinted(scene, whole, _BACKDROP_SIDE) if (frame != whole).any() else None,
        boxes=[*boxes, *(("cue", "cue", cue.xyxy) for cue in scene.cues)],
        scale=(low if scene.signed or kind == "plain" else "against it", kind, high),
        lines=lines,
        **more,
    )


def veiled_figure(
    title: str,
    scene: Scene,
    mask: np.ndarray,
    *,
    shown: bool,
    frame: np.ndarray | None = None,
    **more: Any,
) -> Figure:
    """Return the photo as a test gave it to the model: with a region, or all else, hidden."""
    pixels, frame = overlay.veiled(scene, mask, shown=shown, frame=frame)
    # A hidden region lies within the frame, so the photo itself is right around it.
    whole = np.array([0.0, 0.0, *scene.image_size])
    backdrop = overlay.veiled(scene, mask, shown=True, frame=whole)[0] if shown else None
    return Figure(title=title, pixels=pixels, frame=frame, backdrop=backdrop, **more)


def parts_figures(
    title: str, explanation: Explanation, boxes: Sequence[Drawn], command: str | None = None
) -> list[Figure]:
    """Return a map of parts with its sentence, beside the photo with the tested parts hidden."""
    scene, lines = explanation.scene(), [explanation.sentence]
    drawn = map_figure(title, explanation, boxes=boxes, lines=lines, view=title, command=command)
    if not scene.parts or scene.outlined is None:
        return [drawn]
    after = f"With the outlined parts hidden: {wording.confidences(scene, scene.parts.after)}"
    hidden = veiled_figure(
        after, scene, scene.outlined, shown=False, frame=drawn.frame, view=title, boxes=boxes
    )
    return [drawn, hidden]
