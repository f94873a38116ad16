"""The figure of one explanation."""

import textwrap
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.ticker import FormatStrFormatter, MaxNLocator

from detexplain.core.frame import Size, size_of
from detexplain.io.images import resize_map
from detexplain.viz.picture import PALETTE, Picture
from detexplain.viz.scene import Scene

_OUTLINE = [patheffects.withStroke(linewidth=2.6, foreground="black")]
_PANEL_INCHES = 4.0


def draw_scene(scene: Scene) -> Picture:
    pairs = scene.pairs
    target, (width, height) = scene.target, scene.image_size
    grey = scene.photo @ np.array([0.299, 0.587, 0.114], np.float32) / 255
    regions = [
        (mask, shown)
        for mask, shown in ((scene.kept, True), (scene.removed, False))
        if mask is not None
    ]
    count = (3 if pairs else 2) + len(regions)
    across, aspect = (2 if count == 4 else min(count, 3)), float(np.clip(height / width, 0.4, 1.4))
    down = -(-count // across)
    figure = Picture(
        (across * _PANEL_INCHES + 0.8, down * (_PANEL_INCHES * aspect + 0.8)), layout="constrained"
    )
    panels = [figure.add_subplot(down, across, index + 1) for index in range(count)]

    _show(panels[0], scene.photo, (width, height))
    found = "given box" if target.confidence is None else f"confidence {target.confidence:.2f}"
    label = _short(target.label) + (f", not {_short(target.versus)}" if target.versus else "")
    _title(panels[0], label, f"{found}, score {scene.score:.2f}")
    _draw_heat(figure, panels[1], scene, grey)
    if pairs:
        _show(panels[2], 0.15 + 0.6 * grey, (width, height), cmap="gray", vmin=0, vmax=1)
        _draw_pairs(panels[2], pairs)
    for panel, region in zip(panels[count - len(regions) :], regions, strict=True):
        _draw_region(panel, scene, *region)
    for panel in panels:
        _box(panel, target.xyxy, edgecolor="white", linewidth=1.4, path_effects=_OUTLINE)
    if scene.warnings:
        text = "\n".join(textwrap.fill(line, 65 * across) for line in scene.warnings)
        figure.supxlabel(text, fontsize=8, color="0.3", parse_math=False)
    return figure


def display_map(
    scene: Scene, size: Size, signed: bool = False
) -> tuple[np.ndarray, Normalize, str]:
    """The map with softened cell edges, its scale and its colours. The stored map is untouched."""
    heat = resize_map(scene.heat, size)
    x0, y0, x1, y1 = scene.target.xyxy
    side = min(x1 - x0, y1 - y0, *scene.image_size) * size[0] / scene.image_size[0]
    heat = cv2.GaussianBlur(heat, (0, 0), max(side / 40, 0.5))
    low, high = float(heat.min()), float(heat.max())
    if signed or scene.target.versus or low < -0.1 * abs(high):
        return heat, Normalize(-(top := max(-low, high) or 1), top), "RdBu_r"
    return heat, Normalize(low, high if high > low else low + 1), "inferno"


def opacity(levels: np.ndarray, colours: str) -> np.ndarray:
    """The photo shows through where a map is weak."""
    strength = np.clip(levels if colours == "inferno" else 2 * np.abs(levels - 0.5), 0, 1)
    return (
        0.25 + 0.75 * np.minimum(2.5 * strength, 1)
        if colours == "inferno"
        else np.minimum(3 * strength, 1)
    )


def _draw_heat(figure: Figure, axes: Axes, scene: Scene, grey: np.ndarray) -> None:
    target, size = scene.target, scene.image_size
    heat, norm, colours = display_map(scene, size_of(grey))
    alpha = 0.8 * opacity(np.asarray(norm(heat)), colours)
    for panel in (*_close_up(axes, target.xyxy, size), axes):
        limits = None if panel is axes else (panel.get_xlim(), panel.get_ylim())
        _show(panel, 0.8 * grey, size, cmap="gray", vmin=0, vmax=1)
        _show(panel, heat, size, alpha=alpha, cmap=colours, norm=norm)
        if limits:
            _box(panel, target.xyxy, edgecolor="white", linewidth=1)
            panel.set(xlim=limits[0], ylim=limits[1], xticks=[], yticks=[])
            panel.set_axis_on()
            panel.spines[:].set_color("white")
    bar = figure.colorbar(
        ScalarMappable(norm, colours), cax=axes.inset_axes((1.03, 0, 0.04, 1)), ticks=MaxNLocator(5)
    )
    bar.set_label(scene.unit, fontsize=9, parse_math=False)
    bar.formatter = FormatStrFormatter("%.2g")
    bar.ax.tick_params(labelsize=8)
    detail = scene.making
    if target.versus:
        _title(axes, f"Red: {_short(target.label)}. Blue: {_short(target.versus)}", detail)
        return
    if scene.suppressors:
        detail += "; ▽ suppresses"
    for x0, y0, x1, y1 in scene.suppressors:
        axes.scatter((x0 + x1) / 2, (y0 + y1) / 2, 40, "#56B4E9", marker="v", edgecolor="white")
    _title(axes, "What it depends on", detail)


def _close_up(axes: Axes, xyxy: Sequence[float], size: Size) -> list[Axes]:
    """An enlarged view of a small box, in the corner farthest from it."""
    x0, y0, x1, y1 = xyxy
    share = 1.6 * max((x1 - x0) / size[0], (y1 - y0) / size[1])
    if share > 0.22:
        return []
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    inset = axes.inset_axes(
        (0.02 if x > size[0] / 2 else 0.56, 0.56 if y > size[1] / 2 else 0.02, 0.42, 0.42)
    )
    across, down = share * size[0] / 2, share * size[1] / 2
    inset.set(xlim=(x - across, x + across), ylim=(y + down, y - down))
    return [inset]


def _draw_region(axes: Axes, scene: Scene, mask: np.ndarray, shown: bool) -> None:
    visible = resize_map(mask == shown, size_of(scene.photo))[..., None]
    _show(axes, scene.photo / 255 * (0.25 + 0.75 * visible), scene.image_size)
    if 0 < mask.mean() < 1:
        extent = (0, *scene.image_size, 0)
        axes.contour(mask, [0.5], colors=PALETTE[0], linewidths=1, origin="upper", extent=extent)
    area = f"{100 * mask.mean():.2g}% of the image" if mask.mean() < 0.995 else "the whole image"
    if shown:
        _title(axes, "Enough to keep it", f"{area}: confidence {scene.kept_confidence:.2f}")
    else:
        _title(
            axes,
            "Enough to end it",
            f"{area} hidden: confidence {scene.removed_confidence:.2f}",
        )


def _short(label: str) -> str:
    return label if len(label) <= 30 else label[:29] + "…"


def _draw_pairs(axes: Axes, pairs: Sequence[Any]) -> None:
    for rank, (cells, value) in reversed(list(enumerate(pairs))):
        colour = PALETTE[rank % len(PALETTE)]
        start, end = (((x0 + x1) / 2, (y0 + y1) / 2) for x0, y0, x1, y1 in cells)
        for cell in cells:
            _box(axes, cell, facecolor=(colour, 0.22), edgecolor=colour, linewidth=1.2)
        link = FancyArrowPatch(
            start,
            end,
            arrowstyle="-",
            connectionstyle="arc3,rad=0.25",
            shrinkA=0,
            shrinkB=0,
            color=colour,
            linewidth=1 + 2.5 * value / pairs[0][1],
            label=f"{value:.2g}",
            zorder=3,
        )
        axes.add_patch(link)
        axes.scatter(
            [start[0], end[0]], [start[1], end[1]], s=28, color=colour, edgecolor="black", zorder=4
        )
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=min(len(pairs), 3),
        reverse=True,
        frameon=False,
        fontsize=8,
        handleheight=0.3,
    )
    _title(axes, "Strongest interactions", "joint dependence of two cells")


def _show(axes: Axes, values: np.ndarray, size: Size, **style: Any) -> None:
    axes.imshow(values, extent=(0, size[0], size[1], 0), **style)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()


def _title(axes: Axes, title: str, detail: str) -> None:
    axes.set_title(title, fontsize=12, fontweight="bold", pad=19, parse_math=False)
    place: dict[str, Any] = {
        "xycoords": "axes fraction",
        "xytext": (0, 6),
        "textcoords": "offset points",
    }
    axes.annotate(detail, (0.5, 1), ha="center", fontsize=9, parse_math=False, **place)


def _box(axes: Axes, xyxy: Sequence[float], **style: Any) -> None:
    # Clipped, so that a box that crosses the image's edge still shows four sides.
    limits = axes.get_xlim()[1], axes.get_ylim()[0]
    x0, y0, x1, y1 = np.clip(xyxy, 0, np.tile(limits, 2))
    axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill="facecolor" in style, **style))
