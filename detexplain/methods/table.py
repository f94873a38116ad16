"""The methods by name, with their defaults."""

from collections.abc import Callable
from dataclasses import dataclass

from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.core.explanation import Attribution
from detexplain.masking.probe import Probe
from detexplain.methods import controls, drise, focus, hsic, kernelshap, sobol
from detexplain.methods.options import Options

DEFAULT_METHOD = "hsic"
PRESETS = {"efficient": 764, "accurate": 1536}
MAX_BUDGET = 1_000_000
MAX_GRID = 64


@dataclass(frozen=True)
class Method:
    attribute: Callable[[Probe, Options], list[Attribution]]
    budget: int  # 0 for a control, which ignores any budget
    grid: int | Callable[[int], int]  # or a function of the budget
    least_budget: Callable[[int], int] = lambda cells: 2
    cells: tuple[str, ...] = ("grid",)  # the kinds that it offers, its default first
    interactions: bool = False


METHODS = {
    "hsic": Method(hsic.attribute, PRESETS["efficient"], 7, interactions=True),
    "hsic-focus": Method(focus.attribute, 256, 5, cells=("grid", "superpixels"), interactions=True),
    "drise": Method(drise.attribute, 5000, 16),
    "kernelshap": Method(
        kernelshap.attribute,
        5000,
        kernelshap.default_grid,
        kernelshap.least_budget,
        ("superpixels", "grid"),
    ),
    "sobol": Method(sobol.attribute, 32 * (49 + 2), 7, sobol.least_budget),
    "box-prior": Method(controls.box_prior, 0, 7),
    "random": Method(controls.random_field, 0, 7),
}


def resolve_options(
    method: str,
    *,
    budget: int | str | None = None,
    grid: int | None = None,
    cells: str | None = None,
    seed: int = 0,
) -> Options:
    """Check a method's settings before any pass is spent."""
    entry = METHODS[check_choice("method", method, METHODS)]
    passes = entry.budget if budget is None else _passes(budget)
    if grid is None:
        grid = entry.grid(passes) if callable(entry.grid) else entry.grid
    grid = check_count("grid", grid, 2, MAX_GRID)
    cells = check_choice(f"kind of cells for {method}", cells or entry.cells[0], entry.cells)
    if entry.budget and passes < (least := entry.least_budget(grid**2)):
        raise InputError(
            f"{method} on {grid}x{grid} cells needs a budget of at least {least}, not {passes}. "
            "Raise --budget or lower --grid."
        )
    seed = check_count("seed", seed, 0)
    return Options(method, passes if entry.budget else 0, grid, cells, seed)


def _passes(budget: int | str) -> int:
    if isinstance(budget, str) and not budget.lstrip("-").isdecimal():
        if budget not in PRESETS:
            raise InputError(
                f"budget is a number of passes, {' or '.join(PRESETS)}; not {budget!r}."
            )
        return PRESETS[budget]
    return check_count("budget", int(budget) if isinstance(budget, str) else budget, 0, MAX_BUDGET)
