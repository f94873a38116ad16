"""Tables of what a field study says of footage whose truth is known."""

from itertools import groupby

from detexplain.io.archive import Json
from scripts.tables.stored import RESULTS, Table, column, read


def differences() -> Table:
    """Return, for each change to the moths' test photos, what was named first."""
    rows = read(RESULTS / "field" / "moths.csv")
    lines = []
    for change in dict.fromkeys(row["change"] for row in rows):
        runs = [row for row in rows if row["change"] == change]
        first = ", ".join(
            dict.fromkeys(run["named"].partition(";")[0] or "nothing" for run in runs)
        )
        lost = f"{column(runs, 'lost').mean():.0%}" if all(run["lost"] for run in runs) else ""
        lines.append(
            (change.capitalize(), first, f"{column(runs, 'right').sum():.0f} of {len(runs)}", lost)
        )
    return [
        ("The photos were", "Named first", "Seeds right", "Labelled objects that it loses"),
        *lines,
    ]


def street() -> Table:
    """Return, for each model on the street's video, what was advised and what that would do."""
    lines = []
    for model, group in groupby(read(RESULTS / "field" / "street.csv"), lambda row: row["model"]):
        rows = list(group)
        advised = [
            f"{_named(row)} (F1 {row['f1_with_it']})" for row in rows if row["advised"] == "1"
        ]
        best = max(rows, key=lambda row: float(row["f1_with_it"]))
        lines.append(
            (
                model,
                best["f1"],
                f"{_named(best)} (F1 {best['f1_with_it']})",
                ", ".join(advised) or "none",
                best["stops"],
            )
        )
    return [
        ("Model", "F1 as it is", "The best change, by the labels", "Advised", "`stop` findings"),
        *lines,
    ]


def _named(row: Json) -> str:
    """Return a change's name. In the CSV, a quote keeps a flag from being read as a formula."""
    name = str(row["change"])
    return f"`{name[1:]}`" if name.startswith("'") else name
