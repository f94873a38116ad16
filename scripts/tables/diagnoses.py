"""Tables of a diagnosis's causes, labels to review and verdicts."""

import numpy as np

from detexplain.io.archive import Json
from scripts.check_causes import PLANTED
from scripts.tables.stored import RESULTS, Table, column, read, share

_ERRORS = {"class": "Wrong class", "localization": "Bad box"}


def _confirmed(row: Json) -> bool:
    return row["cause"] not in ("borderline", "unknown")


def real_causes() -> Table:
    rows = [
        row
        for row in read(*sorted(RESULTS.glob("causes/*.csv")))
        if row["check"] not in (*PLANTED, "sticker")
    ]
    groups: dict[str, list[Json]] = {name: [] for name in (*_ERRORS.values(), "Other types")}
    for row in rows:
        groups[_ERRORS.get(row["check"], "Other types")].append(row)
    lines = [
        (
            name,
            str(len(some)),
            share(some, _confirmed),
            " / ".join(
                f"{np.nanmean(column(some, key)):.0%}" for key in ("later", "later_unedited")
            ),
            share(some, lambda row: row["sham"] == "1"),
            f"{column(some, 'passes').mean():.0f} / {column(some, 'passes').max():.0f}",
        )
        for name, some in groups.items()
    ]
    return [
        (
            "Error",
            "Errors",
            "Cause confirmed",
            "Later copies fixed: edit / no edit",
            "Control search confirmed",
            "Passes: mean / most",
        ),
        *lines,
    ]


def group_causes() -> Table:
    def best(fault: str, ids: str) -> str:
        its = [row for row in rows if (row["fault"], row["ids"]) == (fault, ids)]
        row = max(its, key=lambda row: int(row["fixed"]) - int(row["fixed_unedited"]))
        text = f"{row['group']}, {row['edit']}: {row['fixed']} of {row['errors']}"
        return f"**{text}**" if row["confirmed"] == "True" else text

    rows = read(RESULTS / "groups.csv")
    faults = dict.fromkeys(row["fault"] for row in rows)
    lines = [(fault.capitalize(), best(fault, "odd"), best(fault, "even")) for fault in faults]
    return [("Done to every photo", "Odd ids", "Even ids"), *lines]


def planted_causes() -> Table:
    def named(row: Json) -> bool:
        if row["check"] != "sticker":
            return row["cause"] == PLANTED[row["check"]]
        return row["cause"] == "region" and float(row["held"]) >= 0.9 and float(row["area"]) <= 0.03

    rows = read(*sorted(RESULTS.glob("causes/*.csv")))
    groups = {
        name.capitalize(): [r for r in rows if r["check"] == name] for name in (*PLANTED, "sticker")
    }
    lines = [
        (
            name,
            str(len(some)),
            share(some, named),
            share(some, lambda row: _confirmed(row) and not named(row)),
        )
        for name, some in groups.items()
    ]
    return [("Planted fault", "Errors", "Named rightly", "Named wrongly"), *lines]


def label_review() -> Table:
    keys = "ours", "cleanlab", "ours_by_image", "cleanlab_by_image"
    files = sorted(RESULTS.glob("label-review/*.csv"))
    lines = [
        (path.stem, *(f"{column(read(path), key).mean():.0%}" for key in keys)) for path in files
    ]
    return [("Model", "Top 20 boxes: ours", "cleanlab", "Top 20 images: ours", "cleanlab"), *lines]


def verdicts() -> Table:
    rows = read(RESULTS / "verdicts.csv")
    recalls = sorted({row["recall"] for row in rows})

    def cell(family: str, recall: str) -> str:
        chosen = [row for row in rows if (row["family"], row["recall"]) == (family, recall)]
        count, runs = (sum(int(row[key]) for row in chosen) for key in ("verdicts", "runs"))
        return f"{count / runs:.1%} of {runs}" if runs else ""

    first, *families = dict.fromkeys(row["family"] for row in rows)
    return [
        ["Runs with a verdict", *(f"Recall {recall}" for recall in recalls)],
        *([family, *(cell(family, recall) for recall in recalls)] for family in (*families, first)),
    ]
