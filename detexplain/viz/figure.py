"""The figure of one explanation."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from detexplain.viz import overlay, wording
from detexplain.viz.picture import PALETTE, Picture, fonts_for
from detexplain.viz.scene import Box, Scene

_OUTLINE = [patheffects.withStroke(linewidth=1.8, foreground="black")]
# In inches.
_MAP, _SMALL, _GAP, _HEADER = 4.8, 2.15, 0.25, 1.25


def draw_scene(scene: Scene) -> Picture:
    fonts, lacking = fonts_for(scene.target.label + (scene.target.versus or ""))
    width = 2 * _SMALL + _MAP + 4 * _GAP
    notes = [*scene.warnings, *([lacking] if lacking else []), scene.small_print]
    footer = [line for note in notes for line in textwrap.wrap(note, 165)]
    height = _HEADER + _MAP + 0.85 + 0.15 * len(footer)
    figure = Picture((width, height))

    def panel(left: float, top: float, across: float, down: float, title: str = "") -> Axes:
        axes = figure.add_axes(
            (left / width, 1 - (top + down) / height, across / width, down / height)
        )
        axes.set_title(title, fontsize=9.5, pad=4, parse_math=False, family=fonts)
        axes.set_axis_off()
        axes.set_anchor("N")
        return axes

    def write(top: float, text: str, **style: Any) -> None:
        figure.text(
            _GAP / width, 1 - top / height, text, va="top", parse_math=False, family=fonts, **style
        )

    write(0.15, wording.title(scene), fontsize=15, fontweight="bold")
    write(0.52, textwrap.fill(wording.sentence(scene), 115), fontsize=11)
    write(_HEADER + _MAP + 0.7, "\n".join(footer), fontsize=7.5, color="0.35")

    frame, whole = overlay.map_frame(scene), np.array([0, 0, *scene.image_size], float)
    middle, right, lower = _SMALL + 2 * _GAP, _SMALL + _MAP + 3 * _GAP, _HEADER + _MAP - _SMALL
    main = panel(middle, _HEADER, _MAP, _MAP, "What it depends on")
    _show(main, scene, overlay.tinted(scene, frame, 720), frame)
    _draw_scale(main, scene, fonts)

    overview = panel(_GAP, _HEADER, _SMALL, _SMALL, "The whole photo")
    _show(overview, scene, overlay.photo(scene, whole, 360), whole)
    _box(overview, frame, edgecolor="white", linewidth=0.7, linestyle="--")
    if scene.pairs:
        _draw_pairs(panel(_GAP, lower, _SMALL, _SMALL, "Strongest interactions"), scene, whole)
    elif scene.suppressing is not None:
        axes = panel(
            _GAP,
            lower,
            _SMALL,
            _SMALL,
            f"Suppresses it (blue)\n{wording.percent(scene.suppressing.mean())}",
        )
        _show(axes, scene, overlay.tinted(scene, whole, 360), whole)

    if scene.searched:
        for top, mask, verb in ((_HEADER, scene.kept, "keep"), (lower, scene.removed, "end")):
            _draw_region(panel(right, top, _SMALL, _SMALL), scene, mask, verb)
    else:
        near = overlay.frame_around([overlay.near_box(scene)], scene.image_size)
        _show(
            panel(right, _HEADER, _SMALL, _SMALL, "Without the map"),
            scene,
            overlay.photo(scene, near, 360),
            near,
        )
    return figure


def _draw_scale(main: Axes, scene: Scene, fonts: list[str]) -> None:
    bar, ramp = main.inset_axes((0.25, -0.055, 0.5, 0.03)), np.linspace(0, 1, 64)
    colours, ends = overlay.SUPPORT(ramp), wording.scale_ends(scene)
    if scene.signed:
        colours = np.concatenate([overlay.SUPPRESSION(ramp[::-1]), colours])
    bar.imshow(colours[None], aspect="auto")
    bar.set(xticks=[], yticks=[])
    bar.spines[:].set_color("0.7")
    style: dict[str, Any] = {
        "transform": bar.transAxes,
        "va": "center",
        "fontsize": 9,
        "family": fonts,
    }
    bar.text(-0.03, 0.5, ends[0], ha="right", parse_math=False, **style)
    bar.text(1.03, 0.5, ends[1], ha="left", parse_math=False, **style)


def _draw_region(axes: Axes, scene: Scene, mask: np.ndarray | None, verb: str) -> None:
    if mask is None:
        axes.text(0.5, 0.6, f"No small region\nis enough to {verb} it.", ha="center", fontsize=10)
        return
    action = "Showing only" if verb == "keep" else "Hiding"
    axes.set_title(f"{action} this {verb}s it\n{wording.percent(mask.mean())}", fontsize=9.5, pad=4)
    pixels, frame = overlay.veiled(scene, mask, shown=verb == "keep")
    _show(axes, scene, pixels, frame)
    inside = overlay.layer(scene, mask, frame, 360)
    if min(inside.shape) > 1 and inside.min() < 0.5 < inside.max():
        extent = (frame[0], frame[2], frame[3], frame[1])
        axes.contour(
            inside, [0.5], colors=PALETTE[0], linewidths=0.8, origin="upper", extent=extent
        )


def _draw_pairs(axes: Axes, scene: Scene, whole: np.ndarray) -> None:
    _show(axes, scene, overlay.photo(scene, whole, 360) // 2 + 40, whole)
    for cells, colour in zip(scene.pairs, PALETTE, strict=False):
        for cell in cells:
            _box(axes, cell, edgecolor=colour, linewidth=0.8)
        centres = np.reshape(cells, (2, 2, 2)).mean(axis=1)
        axes.plot(*centres.T, "o-", color=colour, linewidth=1, markersize=3)


def _show(axes: Axes, scene: Scene, pixels: np.ndarray, frame: np.ndarray) -> None:
    x0, y0, x1, y1 = frame
    axes.imshow(pixels, extent=(x0, x1, y1, y0))
    axes.set(xlim=(x0, x1), ylim=(y1, y0))
    if scene.has_box:
        _box(axes, scene.target.xyxy, edgecolor="white", linewidth=0.8, path_effects=_OUTLINE)


def _box(axes: Axes, xyxy: Box | np.ndarray, **style: Any) -> None:
    # Clipped, so that a box that crosses the frame's edge still shows four sides.
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    x0, y0, x1, y1 = np.clip(xyxy, (left, top) * 2, (right, bottom) * 2)
    axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, clip_on=False, **style))
