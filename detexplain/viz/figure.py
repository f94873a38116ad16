"""Draws the figure of one explanation."""

import math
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

_OUTLINE = [patheffects.withStroke(linewidth=3.2, foreground="black")]
_BOX = "#1fd66b"
_BLUE = overlay.coloured(np.array(0.8), np.array(-overlay.SUPPRESSING_LEVEL)) / 255
# The layout, in inches.
_PANEL = 3.3  # the width of a panel
_GAP = 0.2
_TITLE = 0.5  # the room for a panel's title
_KEY = 0.65  # the room for the colour bar and the legend
_LINE = 0.21  # the height of a line of the header
_COLUMNS = 3


def draw_scene(scene: Scene) -> SavableFigure:
    """Draw the findings as text, above the photo, the map and the tests that bear them out."""
    headline = " ".join(wording.headline(scene))
    fonts, font_note = fonts_for(f"{wording.title(scene)} {headline}")
    frame, tests = overlay.map_frame(scene), wording.tested_regions(scene)
    if scene.parts:  # the two regions are the same parts again, and the text has the surroundings
        tests = tests[: len(scene.cues[:1]) + (scene.outlined is not None)]
    count = 2 + len(tests) + bool(scene.pairs)
    columns = count if count <= _COLUMNS + 1 else _COLUMNS
    width = columns * (_PANEL + _GAP) + _GAP
    panel_height = _PANEL * float(np.clip((frame[3] - frame[1]) / (frame[2] - frame[0]), 0.6, 1.2))
    row_height = _TITLE + panel_height
    header = textwrap.wrap(headline, int(11.8 * width))
    notes = [*scene.warnings, *([font_note] if font_note else []), scene.small_print]
    footer = [line for note in notes for line in textwrap.wrap(note, int(16.5 * width))]
    top = 0.5 + _LINE * len(header)
    bottom = top + math.ceil(count / columns) * row_height + _KEY
    height = bottom + 0.15 * len(footer) + 0.1
    figure = SavableFigure((width, height))

    def panel(title: str, result: str = "") -> Axes:
        row, column = divmod(len(panels), columns)
        left, lower = (
            _GAP + column * (_PANEL + _GAP),
            top + (row + 1) * row_height + _KEY * bool(row),
        )
        axes = figure.add_axes(
            (left / width, 1 - lower / height, _PANEL / width, panel_height / height)
        )
        lines = [title, *textwrap.wrap(result, 44, max_lines=1, placeholder="…")]
        axes.set_title("\n".join(lines), fontsize=10, pad=4, parse_math=False, family=fonts)
        axes.set_axis_off()
        axes.set_anchor("N")
        panels.append(axes)
        return axes

    def write(top: float, text: str, **style: Any) -> None:
        figure.text(
            _GAP / width, 1 - top / height, text, va="top", parse_math=False, family=fonts, **style
        )

    panels: list[Axes] = []
    write(0.13, wording.title(scene), fontsize=15, fontweight="bold")
    write(0.48, "\n".join(header), fontsize=11)
    write(bottom, "\n".join(footer), fontsize=7.5, color="0.35")
    before = wording.confidences(scene, scene.parts.before) if scene.parts else ""
    _show(panel("The photo", before), scene, overlay.photo(scene, frame, 520), frame)
    main = panel(wording.map_title(scene))
    _show(main, scene, overlay.tinted(scene, frame, 520), frame)
    _draw_key(main, scene, fonts)
    for title, result, mask, shown in tests:
        pixels, window = overlay.veiled(scene, mask, shown=shown, frame=frame)
        _show(panel(title, result), scene, pixels, window)
    if scene.pairs:
        _draw_pairs(
            panel("Parts that act together"), scene, np.array([0, 0, *scene.image_size], float)
        )
    return figure


def _draw_key(main: Axes, scene: Scene, fonts: list[str]) -> None:
    """Draw the legend and the colour bar under the main panel."""
    entries: list[Artist] = []
    if scene.has_box:
        entries.append(Line2D([], [], color=_BOX, label="the box"))
    if scene.outlined is not None:
        entries.append(Line2D([], [], color="white", path_effects=_OUTLINE, label="outlined parts"))
    if scene.cues:
        entries.append(Line2D([], [], color=overlay.CUE, linewidth=2, label="a cue"))
    if scene.suppressing is not None:
        entries.append(Patch(color=_BLUE, label="suppresses it"))
    below = offset_copy(main.transAxes, main.figure, y=-0.27)  # type: ignore[arg-type]
    if entries:
        place: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        main.legend(
            handles=entries, loc="upper center", ncols=3, frameon=False, fontsize=9, **place
        )
    if not scene.heat.any():
        return
    bar = main.inset_axes((0.3, -0.075, 0.4, 0.04))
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
        _box(axes, scene.target.xyxy, edgecolor=_BOX, linewidth=1.2)
    for cue in scene.cues:
        _outline(axes, scene, cue.mask, frame, overlay.CUE, 2)


def _box(axes: Axes, xyxy: Box | np.ndarray, **style: Any) -> None:
    """Draw a rectangle on a panel."""
    # The box is clipped, so that it still shows four sides if it crosses the frame's edge.
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    x0, y0, x1, y1 = np.clip(xyxy, (left, top) * 2, (right, bottom) * 2)
    axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, clip_on=False, **style))
