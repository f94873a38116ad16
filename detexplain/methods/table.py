"""The methods by name, with their defaults."""

from collections.abc import Callable
from dataclasses import dataclass

from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.explanation.explanation import Attribution
from detexplain.methods import controls, drise, focus, hsic, kernelshap, search, sobol
from detexplain.methods.options import Options
from detexplain.probe.probe import Probe

PRESETS = {"efficient": 764, "accurate": 1536}
MAX_BUDGET = 1_000_000
MAX_GRID = 64
_CAP = 8  # times a method's default budget, for "auto"


@dataclass(frozen=True)
class Method:
    attribute: Callable[[Probe, Options], list[Attribution]]
    budget: int  # 0 for a control, which ignores any budget
    grid: int | Callable[[int], int]  # or a function of the budget
    least_budget: Callable[[int], int] = lambda cells: 2
    cells: tuple[str, ...] = ("grid",)  # the kinds that it offers, its default first
    interactions: bool = False
    signed: bool = False  # whether it can answer "why A and not B"
    per_box: bool = False  # whether each box has passes of its own


_EITHER = ("grid", "superpixels")
METHODS = {
    "hsic-search": Method(
        search.attribute,
        400,
        5,
        lambda cells: search.LEAST_BUDGET,
        _EITHER,
        interactions=True,
        per_box=True,
    ),
    "hsic-focus": Method(focus.attribute, 256, 5, cells=_EITHER, interactions=True, signed=True),
    "hsic": Method(hsic.attribute, PRESETS["efficient"], 7, interactions=True, signed=True),
    "drise": Method(drise.attribute, 5000, 16, signed=True),
    "kernelshap": Method(
        kernelshap.attribute,
        5000,
        kernelshap.default_grid,
        kernelshap.least_budget,
        _EITHER[::-1],
        signed=True,
    ),
    "sobol": Method(sobol.attribute, 32 * (49 + 2), 7, sobol.least_budget),
    "box-prior": Method(controls.box_prior, 0, 7),
    "random": Method(controls.random_field, 0, 7),
}


def resolve_options(
    method: str | None,
    *,
    budget: int | str | None = None,
    cap: int | None = None,
    grid: int | None = None,
    cells: str | None = None,
    seed: int = 0,
    signed: bool = False,
) -> Options:
    """Check a method's settings before any pass is spent. No method means the best that fits."""
    auto = isinstance(budget, str) and budget == "auto"
    if method is None:
        method = "hsic-focus" if auto or signed else "hsic-search"
    entry = METHODS[check_choice("method", method, METHODS)]
    if signed and not entry.signed:
        able = ", ".join(name for name, other in METHODS.items() if other.signed)
        raise InputError(
            f"--versus needs a signed map, which {method} can't give. Use one of: {able}."
        )
    if auto and entry.per_box:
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
        return Options(method, 0, grid, cells, seed)
    if passes < (least := entry.least_budget(grid**2)):
        raise InputError(
            f"{method} on {grid}x{grid} cells needs a budget of at least {least}, not {passes}. "
            "Raise --budget or lower --grid."
        )
    return Options(method, passes, grid, cells, seed, auto)


def _passes(budget: int | str) -> int:
    if isinstance(budget, str) and not budget.lstrip("-").isdecimal():
        if budget not in PRESETS:
            raise InputError(
                f"budget is a number of passes, auto, {' or '.join(PRESETS)}; not {budget!r}."
            )
        return PRESETS[budget]
    return check_count("budget", int(budget) if isinstance(budget, str) else budget, 0, MAX_BUDGET)
