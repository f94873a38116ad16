"""Plot how fast each method's map approaches its own reference map, from a sweep's run folder.

A method's reference is its largest budget. See configs/paper-convergence.toml.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import detexplain as dx
from detexplain.core.partition import grid_partition
from detexplain.report.sections import Section, interval_text, markdown
from detexplain.stats.bootstrap import BoxMean, mean_interval
from detexplain.stats.correlation import correlation, spearman
from detexplain.viz.picture import PALETTE, SavableFigure

NAMES = {"hsic": "HSIC", "drise": "RISE", "sobol": "Sobol"}


def cell_values(explanation: dx.Explanation) -> np.ndarray:
    """Every map is ranked on the same 7x7 cells. RISE's soft map is averaged over each."""
    if explanation.cell_values is not None:
        return explanation.cell_values
    cells = grid_partition(explanation.heat.shape[::-1], 7)
    return cells.totals(explanation.heat) / cells.areas


def correlations(
    path: Path, measure: Callable[..., float] = spearman
) -> dict[str, dict[int, BoxMean]]:
    run = dx.load_run(path)
    agreements: dict[tuple[str, int], list[tuple[float, int]]] = defaultdict(list)
    for index, image in enumerate(run.images):
        sampled = [maps for maps in run.explanations(image).values() if maps[0].passes]
        for method in {maps[0].method for maps in sampled}:
            of_method = [maps for maps in sampled if maps[0].method == method]
            *others, reference = sorted(of_method, key=lambda maps: maps[0].passes)
            for maps in others:
                if maps[0].seed == reference[0].seed:
                    sys.exit(f"{method}'s reference shares its seed. Give it :seed=1.")
                for explanation, best in zip(maps, reference, strict=True):
                    agreements[method, explanation.passes].append(
                        (measure(cell_values(explanation), cell_values(best)), index)
                    )
    curves: dict[str, dict[int, BoxMean]] = defaultdict(dict)
    for (method, passes), pairs in sorted(agreements.items()):
        curves[NAMES.get(method, method)][passes] = mean_interval(*np.array(pairs).T)
    return curves


def plot(curves: dict[str, dict[int, BoxMean]]) -> SavableFigure:
    figure = SavableFigure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, points), colour, marker in zip(curves.items(), PALETTE, "osD^vPX", strict=False):
        mean, low, high = (
            np.array([getattr(p, key) for p in points.values()], float)
            for key in ("mean", "low", "high")
        )
        axes.plot(list(points), mean, marker=marker, color=colour, label=name)
        axes.fill_between(list(points), low, high, color=colour, alpha=0.18, linewidth=0)
    axes.set(
        xscale="log",
        xlabel="passes",
        ylabel="Spearman correlation with the reference map",
        ylim=(0, 1),
    )
    ticks = list(next(iter(curves.values())))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    path = parser.parse_args().run
    if not (curves := correlations(path)):
        sys.exit(f"{path} holds no method at two budgets.")
    plot(curves).write(path / "convergence.png")
    linear = correlations(path, correlation)
    rows = [
        (
            name,
            f"{passes:,}",
            str(point.boxes),
            interval_text(point),
            interval_text(linear[name][passes]),
        )
        for name, points in curves.items()
        for passes, point in points.items()
    ]
    header = ("method", "passes", "boxes", "Spearman", "Pearson")
    print(
        markdown([Section("Convergence", f"The plot is {path / 'convergence.png'}.", header, rows)])
    )


if __name__ == "__main__":
    main()
