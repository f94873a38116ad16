"""The metric columns of a sweep's results."""

from detexplain.core.errors import check_choice
from detexplain.metrics.evaluate import METRICS
from detexplain.perturb.fills import FILLS

CONTROL = "box-prior"  # the baseline method, whose map is drawn from the box alone
# A column is a metric on one fill: "deletion" is on black, "deletion_blur" on blur.
COLUMNS = {name: (name, "black") for name in METRICS} | {
    f"{name}_{fill}": (name, fill) for fill in FILLS if fill != "black" for name in METRICS[:3]
}


def chosen_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    """Check the names given to `--metrics`, and return their columns in the standard order."""
    for name in set(names) - {"none"}:
        check_choice("metric", name, COLUMNS)
    return tuple(column for column in COLUMNS if column in names)
