"""Turns a method's name and a user's settings into checked `Options`."""

import pkgutil

from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.methods.options import PRESET_BUDGETS, Method, Options
from detexplain.methods.table import METHODS
from detexplain.perturb.fills import MAP_FILLS

MAX_BUDGET = 1_000_000
MAX_GRID = 64
_CAP = 8  # the default cap of budget="auto", as a multiple of the method's default budget


def find_method(name: str) -> Method:
    """Import and return the method with this name."""
    return pkgutil.resolve_name(METHODS[check_choice("method", name, METHODS)])


def resolve_options(
    method: str | None,
    *,
    budget: int | str | None = None,
    cap: int | None = None,
    grid: int | None = None,
    cells: str | None = None,
    seed: int = 0,
    fill: str | None = None,
    signed: bool = False,
) -> Options:
    """Check a method's settings and fill in its defaults, before any pass is spent.

    If `method` is None, the best method that supports the other settings is chosen.
    """
    auto = isinstance(budget, str) and budget == "auto"
    if method is None:
        method = "hsic-focus" if auto else "hsic-parts"
    entry = find_method(method)
    if fill is not None:
        check_choice("fill", fill, MAP_FILLS)
    if signed and not entry.signed:
        signed_methods = ", ".join(name for name in METHODS if find_method(name).signed)
        raise InputError(
            f"--versus needs a signed map, which {method} can't give. Use one of: {signed_methods}."
        )
    if auto and entry.searches:
        raise InputError(f"--budget auto is for sampled methods. Give {method} a number.")
    if cap is not None and not auto:
        raise InputError("--cap limits --budget auto. Give both, or only a budget.")

    if auto:
        passes = _CAP * entry.budget if cap is None else check_count("cap", cap, 0, MAX_BUDGET)
    else:
        passes = entry.budget if budget is None else _passes(budget)
    if grid is None:
        grid = entry.grid(passes) if callable(entry.grid) else entry.grid
    grid = check_count("grid", grid, 2, MAX_GRID)
    cells = check_choice(f"kind of cells for {method}", cells or entry.cells[0], entry.cells)
    seed = check_count("seed", seed, 0)
    if not entry.budget:
        return Options(method, 0, grid, cells, seed, revision=entry.revision)
    least = entry.least_budget(grid**2)
    if passes < least:
        raise InputError(
            f"{method} on {grid}x{grid} cells needs a budget of at least {least}, not {passes}. "
            "Raise --budget or lower --grid."
        )
    return Options(
        method,
        passes,
        grid,
        cells,
        seed,
        auto=auto,
        revision=entry.revision,
        only_fill=fill if entry.searches else None,
    )


def _passes(budget: int | str) -> int:
    """Convert a budget, given as a number or as the name of a preset, to a number of passes."""
    if isinstance(budget, str) and not budget.lstrip("-").isdecimal():
        if budget not in PRESET_BUDGETS:
            raise InputError(
                f"budget is a number of passes, auto, {' or '.join(PRESET_BUDGETS)}; "
                f"not {budget!r}."
            )
        return PRESET_BUDGETS[budget]
    return check_count("budget", int(budget) if isinstance(budget, str) else budget, 0, MAX_BUDGET)
