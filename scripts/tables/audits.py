"""Tables of the audit's findings, near-duplicates and limits."""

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
        lines.append(
            (
                f"`{model}`" + ("" if data == model else f" on `{data}`"),
                ", ".join(f"{text} ({count})" for text, count in named.items()),
                str(np.count_nonzero(column(runs, "stops"))),
                f"{on_cue} of {crops}" if crops else "",
                f"{column(runs, 'passes').max():,.0f}",
            )
        )
    header = "Model", "Cue named (seeds)", "Seeds with a `stop`", "Crops on the cue", "Most passes"
    return [header, *lines]


def audit_sizes() -> Table:
    """Return what each model's audit says of a class, by the number of images that it had."""
    rows = read(RESULTS / "audit" / "sizes.csv")
    sizes = list(dict.fromkeys(row["images"] for row in rows))
    lines = []
    for (model, label), audits in groupby(rows, lambda row: (row["model"], row["class"])):
        statuses = {row["images"]: row["status"] for row in audits}
        lines.append((f"`{model}`", label, *(statuses.get(size, "") for size in sizes)))
    return [("Model", "Class", *(f"{size} images".capitalize() for size in sizes)), *lines]


def fine_tuned() -> Table:
    """Return each fine-tuned model's loss when its cue is reversed, and what its audit says."""
    lines = [
        (
            f"`{row['model']}`",
            row["class"],
            f"{row['ap50']} / {row['reversed']}" if row["class"] else "",
            row["status"],
            row["named"] or "none",
            row["stops"],
        )
        for row in read(RESULTS / "audit" / "fine-tuned.csv")
    ]
    ap50 = "AP50: as trained / cue reversed"
    return [("Cue", "Its class", ap50, "That class is", "Findings", "`stop` findings"), *lines]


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
    header = "Training images", "Validation images", "Seconds of one core", "Near-duplicates found"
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
