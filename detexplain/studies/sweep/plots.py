"""A sweep's plots: the mean curves, and quality against passes."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from detexplain.studies.sweep.rows import MethodResult, MetricResult, SweepSummary
from detexplain.studies.sweep.wording import column_title
from detexplain.viz.picture import PALETTE, SavableFigure

_MARKERS = "osD^vPX"
_CONTROL_STYLES = {"box-prior": ("black", "--"), "random": ("0.55", ":")}


def plot_curves(summary: SweepSummary) -> SavableFigure | None:
    """Plot each method's mean deletion and insertion curves, or return None if there are none."""
    methods = summary.methods
    columns = [c for c in summary.metrics if any(m.metrics[c].curve for m in methods.values())]
    if not columns:
        return None
    figure, panels = _panels(columns)
    for axes, column in zip(panels, columns, strict=True):
        for index, (name, entry) in enumerate(_controls_last(methods)):
            if entry.metrics[column].curve:
                colour, line = _CONTROL_STYLES.get(name, (PALETTE[index % len(PALETTE)], "-"))
                axes.plot(
                    summary.fractions, entry.metrics[column].curve, line, c=colour, label=name
                )
        verb = "hidden" if column.startswith("deletion") else "shown"
        axes.set(xlabel=f"share of pixels {verb}", ylabel="mean score", xlim=(0, 1), ylim=(0, None))
    return _with_legend(figure)


def plot_passes(summary: SweepSummary) -> SavableFigure | None:
    """Plot each faithfulness metric against the passes per map, or return None with no data."""
    columns = [column for column in summary.metrics if column not in ("pointing", "energy")]
    # Methods whose settings differ only in budget form one family, which is drawn as one line.
    families: dict[str, list[MethodResult]] = {}
    for name, entry in summary.methods.items():
        if entry.cost.boxes:
            family = ":".join(part for part in name.split(":") if not part.startswith("budget="))
            families.setdefault(family, []).append(entry)
    if not columns or not any(entry.cost.passes for line in families.values() for entry in line):
        return None
    figure, panels = _panels(columns)
    for axes, column in zip(panels, columns, strict=True):
        for index, (name, entries) in enumerate(_controls_last(families)):
            points = [
                (e.cost.passes, e.metrics[column])
                for e in entries
                if e.metrics[column].mean is not None
            ]
            _draw_family(axes, name, index, sorted(points, key=lambda point: point[0]))
        axes.set(xlabel="passes behind one map", xscale="log")
        axes.margins(x=0.15)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:,.0f}")
    return _with_legend(figure)


def _controls_last(methods: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the methods with the controls last, so that the controls use up no colour.

    The controls have line styles of their own.
    """
    return sorted(methods.items(), key=lambda pair: pair[0] in _CONTROL_STYLES)


def _draw_family(
    axes: Axes, name: str, index: int, points: list[tuple[float, MetricResult]]
) -> None:
    """Draw one family's means and intervals. A method that takes no pass is a horizontal line."""
    if not points:
        return
    colour, line = _CONTROL_STYLES.get(name, (PALETTE[index % len(PALETTE)], "-"))
    passes = [count for count, _ in points]
    means = [value.mean or 0 for _, value in points]
    if not passes[0]:
        axes.axhline(means[0], color=colour, linestyle=line, label=name)
        return
    axes.plot(passes, means, marker=_MARKERS[index % len(_MARKERS)], color=colour, label=name)
    for count, value in points:
        if value.low is not None and value.high is not None:
            axes.plot([count] * 2, [value.low, value.high], "_-", color=colour, alpha=0.7)


def _panels(columns: Sequence[str]) -> tuple[SavableFigure, list[Axes]]:
    """Return a new figure with a titled panel for each column."""
    across = 2 if len(columns) == 4 else min(len(columns), 3)
    down = -(-len(columns) // across)
    figure = SavableFigure((4.2 * across + 1.6, 3.3 * down), layout="constrained")
    panels = [figure.add_subplot(down, across, index + 1) for index in range(len(columns))]
    for axes, column in zip(panels, columns, strict=True):
        axes.set_title(column_title(column))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    return figure, panels


def _with_legend(figure: SavableFigure) -> SavableFigure:
    """Add one legend for the lines of all panels, and return the figure."""
    lines = {
        line.get_label(): line
        for axes in figure.axes
        for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(handles=list(lines.values()), loc="outside right upper", frameon=False)
    return figure


PLOTS = {"curves.png": plot_curves, "passes.png": plot_passes}
