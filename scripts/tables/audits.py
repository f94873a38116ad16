"""Tables of the audit's findings, twins and limits."""

from collections import Counter
from itertools import groupby

import numpy as np

from scripts.tables.stored import RESULTS, Table, column, read


def audits(*names: str) -> Table:
    rows = read(*(RESULTS / "audit" / f"{name}.csv" for name in names))
    lines = []
    for (model, data), seeds in groupby(rows, lambda row: (row["model"], row["data"])):
        runs = list(seeds)
        named = Counter(run["named"] or "none" for run in runs)
        crops, on_cue = (int(column(runs, key).sum()) for key in ("crops", "crops_on_cue"))
        recalls = [
            f"{float(runs[0][key]):.0%}" for key in ("recall", "reversed") if runs[0].get(key)
        ]
        lines.append(
            (
                f"`{model}`" + ("" if data == model else f" on `{data}`"),
                *([" / ".join(recalls)] if "recall" in runs[0] else []),
                ", ".join(f"{text} ({count})" for text, count in named.items()),
                str(np.count_nonzero(column(runs, "stops"))),
                f"{on_cue} of {crops}" if crops else "",
                f"{column(runs, 'passes').max():,.0f}",
            )
        )
    truth = ["Recall: as trained / cue reversed"] if "recall" in rows[0] else []
    return [
        (
            "Model",
            *truth,
            "Cue named (seeds)",
            "Seeds with a `stop`",
            "Crops on the cue",
            "Most passes",
        ),
        *lines,
    ]


def twins() -> Table:
    rows = read(RESULTS / "audit" / "twins.csv")
    lines = []
    for shared, of_shared in groupby(rows, lambda row: row["shared"]):
        kinds = list(of_shared)
        shares = (f"{int(row['found']) / int(row['planted']):.0%}" for row in kinds)
        false, unrelated = (int(column(kinds, key).sum()) for key in ("false", "unrelated"))
        lines.append((shared, *shares, f"{false} of {unrelated}"))
    return [("All photos share", *(row["twin"].capitalize() for row in kinds), "False"), *lines]


def twins_scale() -> Table:
    rows = read(RESULTS / "audit" / "twins-scale.csv")
    lines = [
        (
            *(f"{int(row[split]):,}" for split in ("training", "validation")),
            row["seconds"],
            f"{row['found']} of {row['planted']}",
        )
        for row in rows
    ]
    header = "Training images", "Validation images", "Seconds of one core", "Twins found"
    return [header, *lines]


def limits() -> Table:
    rows = read(RESULTS / "audit" / "limits.csv")
    lines = []
    for model, of_model in groupby(rows, lambda row: row["model"]):
        conditions = list(of_model)
        failed = ", ".join(row["condition"] for row in conditions if row["holds"] == "0")
        lines.append(
            (model, f"{len(conditions)}", f"{column(conditions, 'holds').sum():.0f}", failed)
        )
    return [("Model", "Limits", "Held", "Not held"), *lines]
