"""The figure of one explanation."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.ticker import MaxNLocator

from detexplain.core.errors import check_choice
from detexplain.core.files import PathLike, atomic_write
from detexplain.core.frame import Size, size_of
from detexplain.core.images import resize_map

if TYPE_CHECKING:
    from detexplain.core.explanation import Explanation, Interaction

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#D55E00", "#0072B2", "#F0E442")
_OUTLINE = [patheffects.withStroke(linewidth=3.2, foreground="black")]
_PANEL_INCHES = 4.0


class Picture(Figure):
    """A figure that needs no pyplot window, and shows in a notebook."""

    def write(self, path: PathLike) -> None:
        """Save atomically, in the format that the suffix names."""
        suffix = Path(path).suffix.lower().lstrip(".") or "png"
        check_choice("figure format", suffix, ("png", "pdf", "svg", "jpg", "jpeg"))
        with atomic_write(path) as file:
            self._render(file, suffix, dpi=160)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self._render(buffer, "png", dpi=90)
        return buffer.getvalue()

    def _render(self, file: Any, kind: str, dpi: int) -> None:
        with warnings.catch_warnings():
            # A label in a script that the font lacks would warn once for each letter.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")


def draw_explanation(explanation: "Explanation", pairs: Sequence["Interaction"]) -> Picture:
    width, height = size = explanation.image_size
    aspect = float(np.clip(height / width, 0.4, 1.4))
    panels = 3 if pairs else 2
    figure = Picture(
        (panels * _PANEL_INCHES + 0.8, _PANEL_INCHES * aspect + 0.8), layout="constrained"
    )
    axes = figure.subplots(1, panels)
    grey = explanation.preview @ np.array([0.299, 0.587, 0.114], np.float32) / 255

    target = explanation.target
    _show(axes[0], explanation.preview, size)
    found = "given box" if target.confidence is None else f"confidence {target.confidence:.2f}"
    label = target.label if len(target.label) <= 40 else target.label[:39] + "…"
    _title(axes[0], label, f"{found}, score {explanation.score:.2f}")
    _draw_heat(figure, axes[1], explanation, grey)
    if pairs:
        _show(axes[2], 0.15 + 0.6 * grey, size, cmap="gray", vmin=0, vmax=1)
        _draw_pairs(axes[2], pairs)
    for panel in axes:
        _box(panel, target.xyxy, edgecolor="white", linewidth=1.6, path_effects=_OUTLINE)
    if explanation.warnings:
        text = "\n".join(textwrap.fill(line, 65 * panels) for line in explanation.warnings)
        figure.supxlabel(text, fontsize=8, color="0.3", parse_math=False)
    return figure


def _draw_heat(figure: Figure, axes: Axes, explanation: "Explanation", grey: np.ndarray) -> None:
    heat = resize_map(explanation.heat, size_of(grey))
    low, high = float(heat.min()), float(heat.max())
    signed = low < -0.1 * abs(high)
    if signed:
        low, high = -max(-low, high), max(-low, high)
    _show(axes, grey, explanation.image_size, cmap="gray", vmin=0, vmax=1)
    scale = {
        "cmap": "RdBu_r" if signed else "inferno",
        "vmin": low,
        "vmax": high if high > low else low + 1,
    }
    layer = _show(axes, heat, explanation.image_size, alpha=0.7, **scale)
    bar = figure.colorbar(layer, cax=axes.inset_axes((1.03, 0, 0.04, 1)), ticks=MaxNLocator(5))
    if bar.solids is not None:
        bar.solids.set_alpha(1)
    bar.set_label(explanation.unit, fontsize=9, parse_math=False)
    bar.ax.tick_params(labelsize=8)
    _title(axes, "What it depends on", f"{explanation.method}, {explanation.passes:,} passes")


def _draw_pairs(axes: Axes, pairs: Sequence["Interaction"]) -> None:
    for rank, pair in reversed(list(enumerate(pairs))):
        colour = PALETTE[rank % len(PALETTE)]
        start, end = (((x0 + x1) / 2, (y0 + y1) / 2) for x0, y0, x1, y1 in pair.xyxy)
        for cell in pair.xyxy:
            _box(axes, cell, facecolor=(colour, 0.22), edgecolor=colour, linewidth=1.2)
        link = FancyArrowPatch(
            start,
            end,
            arrowstyle="-",
            connectionstyle="arc3,rad=0.25",
            shrinkA=0,
            shrinkB=0,
            color=colour,
            linewidth=1 + 2.5 * pair.value / pairs[0].value,
            label=f"{pair.value:.2g}",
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


def _show(axes: Axes, values: np.ndarray, size: Size, **style: Any) -> Any:
    layer = axes.imshow(values, extent=(0, size[0], size[1], 0), **style)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    return layer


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
