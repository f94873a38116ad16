"""Draws the figure of one explanation."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import offset_copy

from detexplain.viz import overlay, wording
from detexplain.viz.picture import PALETTE, SavableFigure, fonts_for
from detexplain.viz.scene import Box, Scene

_OUTLINE = [patheffects.withStroke(linewidth=2.4, foreground="black")]
_BLUE = overlay.coloured(np.array(0.8), np.array(-overlay.SUPPRESSING_LEVEL)) / 255
# The layout, in inches.
_MAP = 5.0  # the side of the main panel
_SMALL = 2.15  # the side of each small panel
_GAP = 0.25
_TITLE = 0.5  # the room for a panel's title
_LINE = 0.2  # the height of a line of the header


def draw_scene(scene: Scene) -> SavableFigure:
    """Draw the findings as text, above the map and up to four small panels of evidence."""
    facts = wording.facts(scene)
    fonts, font_note = fonts_for(" ".join([wording.title(scene), *facts]))
    width = 2 * _SMALL + _MAP + 4 * _GAP
    # The header leaves out the last facts, about regions, because the panels show them.
    header_facts = facts[: len(facts) - scene.searched - (scene.suppressing is not None)]
    header = textwrap.wrap(" ".join(header_facts), 118)
    notes = [*scene.warnings, *([font_note] if font_note else []), scene.small_print]
    footer = [line for note in notes for line in textwrap.wrap(note, 165)]
    top = 0.6 + _LINE * len(header) + _TITLE
    height = top + _MAP + 0.95 + 0.15 * len(footer)
    figure = SavableFigure((width, height))

    def panel(left: float, top: float, side: float, title: str) -> Axes:
        axes = figure.add_axes(
            (left / width, 1 - (top + side) / height, side / width, side / height)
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
    write(0.52, "\n".join(header), fontsize=11)
    write(top + _MAP + 0.8, "\n".join(footer), fontsize=7.5, color="0.35")

    frame = overlay.map_frame(scene)
    whole = np.array([0, 0, *scene.image_size], float)
    main = panel(_GAP, top, _MAP, "What it depends on")
    _show(main, scene, overlay.tinted(scene, frame, 720), frame)
    _draw_key(main, scene, fonts)

    places = [
        (_MAP + 2 * _GAP + x * (_SMALL + _GAP), top + y * (_MAP - _SMALL))
        for y in (0, 1)
        for x in (0, 1)
    ]

    def small(title: str) -> Axes:
        return panel(*places.pop(0), _SMALL, title)

    tested = wording.tested_regions(scene)
    if len(tested) < len(places):
        overview = small("The whole photo")
        _show(overview, scene, overlay.photo(scene, whole, 360), whole)
        if scene.suppressing is not None:
            _outline(overview, scene, scene.suppressing, whole, _BLUE)
    if not scene.searched:
        _show(small("Without the map"), scene, overlay.photo(scene, frame, 360), frame)
    if scene.pairs and len(tested) < len(places):
        _draw_pairs(small("Strongest interactions"), scene, whole)
    for title, result, mask, shown in tested:
        axes = small(f"{title}\n{textwrap.fill(result, 32, max_lines=2, placeholder='…')}")
        pixels, window = overlay.veiled(scene, mask, shown=shown)
        _show(axes, scene, pixels, window)
        _outline(axes, scene, mask, window, "black")
    for region, verb in ((scene.kept, "keep"), (scene.removed, "end")):
        if scene.searched and region is None and places:
            small("").text(0.5, 0.6, f"No small region\nis enough to {verb} it.", ha="center")
    return figure


def _draw_key(main: Axes, scene: Scene, fonts: list[str]) -> None:
    """Draw the legend and the colour bar under the main panel."""
    entries: list[Artist] = []
    if scene.has_box:
        entries.append(Line2D([], [], color="white", path_effects=_OUTLINE, label="the box"))
    if scene.cues:
        entries.append(Line2D([], [], color=overlay.CUE, linewidth=2, label="a cue"))
    if scene.suppressing is not None:
        entries.append(Patch(color=_BLUE, label="suppresses it"))
    below = offset_copy(main.transAxes, main.figure, y=-0.34)  # type: ignore[arg-type]
    if entries:
        place: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        main.legend(
            handles=entries, loc="upper center", ncols=3, frameon=False, fontsize=9, **place
        )
    if not scene.heat.any():
        return
    bar = main.inset_axes((0.3, -0.055, 0.4, 0.03))
    ends = wording.scale_ends(scene)
    levels = np.linspace(-1 if scene.signed else 0, 1, 128)[None]
    bar.imshow(overlay.coloured(np.full_like(levels, 0.6), levels), aspect="auto")
    bar.set(xticks=[], yticks=[])
    style: dict[str, Any] = {"transform": bar.transAxes, "va": "center", "fontsize": 9}
    bar.text(-0.03, 0.5, ends[0], ha="right", parse_math=False, family=fonts, **style)
    bar.text(1.03, 0.5, ends[1], ha="left", parse_math=False, family=fonts, **style)


def _outline(
    axes: Axes, scene: Scene, mask: np.ndarray, frame: np.ndarray, colour: Any, width: float = 0.8
) -> None:
    """Draw the contour of a mask on a panel that shows `frame`."""
    inside = overlay.layer(scene, mask, frame, 360)
    inside[[0, -1]] = inside[:, [0, -1]] = 0  # closes an outline that meets the frame
    if inside.max() > 0.5:
        extent = (frame[0], frame[2], frame[3], frame[1])
        axes.contour(
            inside, [0.5], colors=[colour], linewidths=width, origin="upper", extent=extent
        )


def _draw_pairs(axes: Axes, scene: Scene, whole: np.ndarray) -> None:
    """Draw each pair of interacting cells as two boxes joined by a line."""
    _show(axes, scene, overlay.photo(scene, whole, 360) // 2 + 40, whole)
    for cells, colour in zip(scene.pairs, PALETTE, strict=False):
        for cell in cells:
            _box(axes, cell, edgecolor=colour, linewidth=0.8)
        centres = np.reshape(cells, (2, 2, 2)).mean(axis=1)
        axes.plot(*centres.T, "o-", color=colour, linewidth=1, markersize=3)


def _show(axes: Axes, scene: Scene, pixels: np.ndarray, frame: np.ndarray) -> None:
    """Show the pixels of `frame` on a panel, with the target's box and any cues outlined."""
    x0, y0, x1, y1 = frame
    axes.imshow(pixels, extent=(x0, x1, y1, y0))
    axes.set(xlim=(x0, x1), ylim=(y1, y0))
    if scene.has_box:
        _box(axes, scene.target.xyxy, edgecolor="white", linewidth=1, path_effects=_OUTLINE)
    for cue in scene.cues:
        _outline(axes, scene, cue.mask, frame, overlay.CUE, 2)


def _box(axes: Axes, xyxy: Box | np.ndarray, **style: Any) -> None:
    """Draw a rectangle on a panel."""
    # The box is clipped, so that it still shows four sides if it crosses the frame's edge.
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    x0, y0, x1, y1 = np.clip(xyxy, (left, top) * 2, (right, bottom) * 2)
    axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, clip_on=False, **style))
