"""A comparison's summary in words and tables."""

from dataclasses import replace

from detexplain.adapters.source import UNNAMED
from detexplain.data.account import counted
from detexplain.findings.finding import names_in_words
from detexplain.io.archive import Json
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import Cell, Heading, KeyFigure, Section, count, points
from detexplain.report.terms import TERMS, interval
from detexplain.runs.commands import run_command
from detexplain.runs.manifest import Manifest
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
    details = [_changes(summary), *(_group(summary, *group) for group in groups)]
    return [
        _verdict(summary),
        *(s for s in (more_findings_section(summary), checked_section(summary)) if not s.is_empty),
        _totals(summary),
        *(replace(section, in_terminal=False) for section in details if section.rows),
    ]


def heading(manifest: Manifest, summary: Json) -> Heading:
    names, flags = manifest.details["names"], manifest.details["flags"]
    thresholds = manifest.settings["threshold_a"], manifest.threshold
    facts = {
        side: (" ".join(given[1:]) if given and given[1] != UNNAMED else name)
        + f", threshold {threshold:g}"
        for side, name, given, threshold in zip("AB", names, flags, thresholds, strict=True)
    }
    facts["Data"] = (
        f"{counted(summary['images'], 'image')}, {counted(summary['objects'], 'object')}"
    )
    figures = [
        KeyFigure(
            f"{title}, B minus A",
            points(change["mean"]),
            interval((change["low"], change["high"]), "+"),
            f"from {100 * summary[key][0]:.1f} to {100 * summary[key][1]:.1f}: {TERMS[title]}",
        )
        for title, key in _figure_keys(summary).items()
        if (change := summary[f"{key}_change"])["mean"] is not None and None not in summary[key]
    ]
    return Heading(f"Comparison of {manifest.model.name}", facts, figures, run_command(manifest))


def _figure_keys(summary: Json) -> dict[str, str]:
    if summary["classifiers"]:
        return {"accuracy": "recall", "AP50": "ap50"}
    return {"AP50": "ap50", "AP": "ap", "precision": "precision", "recall": "recall"}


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
    if (differences := summary["differences"]) not in (None, ["the model"]):
        what = names_in_words(differences, 6) if differences else "nothing that their runs record"
        models += f" They differ in {what}."
    return findings_section(summary, " ".join([models, text, *summary["notes"]]))


def _totals(summary: Json) -> Section:
    rows = [
        (
            title,
            *("-" if value is None else f"{100 * value:.1f}" for value in summary[key]),
            points(*summary[f"{key}_change"].values()),
        )
        for title, key in _figure_keys(summary).items()
    ]
    return Section(
        "Overall", "With 95% intervals, paired by image.", ("", "A", "B", "change"), rows
    )


def _changes(summary: Json) -> Section:
    rows = []
    for row in (row for row in summary["changes"] if row["boxes"]):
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
    return Section(title, text, header, rows, tab="Classes" if tag == "class" else "Slices")
