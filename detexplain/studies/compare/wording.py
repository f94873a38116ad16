"""A comparison's summary in words and tables."""

from detexplain.io.archive import Json
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import Cell, Section, count, points
from detexplain.studies.compare.changes import MARGINAL

CHANGE_NAMES = {
    "lost": "object lost",
    "gained": "object gained",
    "new": "false alarm, new",
    "gone": "false alarm, gone",
}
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
        _changes(summary),
        *(_group(summary, *group) for group in groups),
    ]


def _verdict(summary: Json) -> Section:
    first, second = summary["models"]
    text = (
        f"{_VERDICTS[summary['verdict']]}: AP50 changes by "
        f"{points(*summary['ap50_change'].values())} points on {summary['images']:,} images."
    )
    change = summary["ap50_change"]
    if summary["verdict"] == "no clear change" and (change["low"] or 0) * (change["high"] or 0) > 0:
        text += " With all that is compared here, that could still be chance."
    if not any(summary[key] for key in ("lost", "gained", "false_alarms_new", "false_alarms_gone")):
        text += " No object and no false alarm changes."
    models = f"A is the model “{first}”, and B is “{second}”."
    return findings_section(summary, " ".join([text, models, *summary["notes"]]))


def _totals(summary: Json) -> Section:
    rows = [
        (
            title,
            *("-" if value is None else f"{100 * value:.1f}" for value in summary[key]),
            points(*summary[f"{key}_change"].values()),
        )
        for title, key in (("AP50", "ap50"), ("precision", "precision"), ("recall", "recall"))
    ]
    return Section(
        "Overall", "With 95% intervals, paired by image.", ("", "A", "B", "change"), rows
    )


def _changes(summary: Json) -> Section:
    totals = {
        "lost": summary["lost"],
        "gained": summary["gained"],
        "new": summary["false_alarms_new"],
        "gone": summary["false_alarms_gone"],
    }
    rows = []
    for kind, name in CHANGE_NAMES.items():
        near, link = summary["marginal"][kind], {"change": name}
        real = count(totals[kind] - near, link | {"margin": REAL})
        rows.append((name, count(totals[kind], link), real, count(near, link | {"margin": NEAR})))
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
                count(group[kind], {"change": CHANGE_NAMES[kind], tag: group[name]})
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
