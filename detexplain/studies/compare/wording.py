"""A comparison's summary in words and tables."""

from dataclasses import replace

from detexplain.data.account import counted
from detexplain.findings.finding import names_in_words
from detexplain.io.archive import Json
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import Cell, Section, count, points
from detexplain.studies.compare.changes import MARGINAL
from detexplain.studies.compare.summary import KINDS

REAL, NEAR = "real", "on the threshold"
_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "no clear change": "Neither is clearly better",
    "too few to tell": "There is too little data to rank them",
}


def sections(summary: Json) -> list[Section]:
    groups = (("By slice", "slice", "name", "slices"), ("By class", "class", "label", "per_class"))
    return [
        _verdict(summary),
        *(s for s in (more_findings_section(summary), checked_section(summary)) if not s.is_empty),
        _totals(summary),
        replace(_changes(summary), in_terminal=False),
        *(replace(_group(summary, *group), in_terminal=False) for group in groups),
    ]


def _verdict(summary: Json) -> Section:
    first, second = summary["models"]
    change, ap = summary["ap50_change"], summary["ap_change"]["mean"] or 0
    text = (
        f"{_VERDICTS[summary['verdict']]}: AP50 changes by {points(*change.values())} points on "
        f"{counted(summary['images'], 'image')}."
    )
    if ap * (change["mean"] or 0) < 0:
        text += f" AP moves the other way, by {points(ap)}."
    elif (
        summary["verdict"] == "no clear change" and (change["low"] or 0) * (change["high"] or 0) > 0
    ):
        text += " With all that is compared here, that could still be chance."
    if not any(row["boxes"] for row in summary["changes"]):
        text += " No object and no false alarm changes."
    models = f"A is the model “{first}”, and B is “{second}”."
    if (differences := summary["differences"]) is not None:
        what = names_in_words(differences, 6) if differences else "nothing that their runs record"
        models += f" They differ in {what}."
    return findings_section(summary, " ".join([models, text, *summary["notes"]]))


def _totals(summary: Json) -> Section:
    figures = {"AP50": "ap50", "AP": "ap", "precision": "precision", "recall": "recall"}
    if summary["classifiers"]:
        figures = {"accuracy": "recall", "AP50": "ap50"}
    rows = [
        (
            title,
            *("-" if value is None else f"{100 * value:.1f}" for value in summary[key]),
            points(*summary[f"{key}_change"].values()),
        )
        for title, key in figures.items()
    ]
    return Section(
        "Overall", "With 95% intervals, paired by image.", ("", "A", "B", "change"), rows
    )


def _changes(summary: Json) -> Section:
    rows = []
    for row in summary["changes"]:
        near, link = row["marginal"], {"change": row["change"]}
        real = count(row["boxes"] - near, link | {"margin": REAL})
        rows.append(
            (row["change"], count(row["boxes"], link), real, count(near, link | {"margin": NEAR}))
        )
    text = f"A box is on the threshold if its confidence moved by less than {MARGINAL}."
    return Section("Boxes that changed", text, ("change", "all", REAL, NEAR), rows)


def _group(summary: Json, title: str, tag: str, name: str, key: str) -> Section:
    rows = []
    for group in summary[key]:
        change = group["recall_change"]
        row = [
            group[name],
            f"{group['objects']:,}",
            *(
                count(group[kind], {"change": KINDS[kind], tag: group[name]})
                for kind in ("lost", "gained")
            ),
            Cell(points(*change.values()), bar=change["mean"]),
            group["verdict"],
        ]
        rows.append(
            row
            + (
                [points(group["ap50_change"]["mean"]), points(group["precision_change"]["mean"])]
                if tag == "class"
                else []
            )
        )
    header = [tag, "objects", "lost", "gained", "recall", "verdict"] + (
        ["AP50", "precision"] if tag == "class" else []
    )
    text = (
        f"Changes in points. Sizes are in {summary['sizes_in']}."
        if tag == "slice"
        else "Changes in points, with the most lost first, and any that did not change last."
    )
    return Section(title, text, header, rows, wide=True)
