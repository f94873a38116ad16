"""A comparison's summary in words and tables."""

from detexplain.io.archive import Json
from detexplain.report.sections import Cell, Section, count, points
from detexplain.stats.bootstrap import LEAST_IMAGES, excludes_zero
from detexplain.studies.compare.changes import MARGINAL
from detexplain.studies.diagnose.advice import objects_called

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
        _totals(summary),
        _changes(summary),
        *(_group(summary, *one) for one in groups),
    ]


def _verdict(summary: Json) -> Section:
    first, second = summary["models"]
    text = (
        f"{_VERDICTS[summary['verdict']]}: AP50 changes by "
        f"{points(*summary['ap50_change'].values())} points on {summary['images']:,} images."
    )
    if not any(summary[key] for key in ("lost", "gained", "false_alarms_new", "false_alarms_gone")):
        text += " No object and no false alarm changes."
    moved = [(objects_called(one["name"]), one) for one in summary["slices"]]
    moved += [(f"the class {one['label']}", one) for one in summary["per_class"]]
    # AP50 can stand still while the threshold trades one of these for the other.
    lines = [
        f"Overall {key} {'rises' if change['mean'] > 0 else 'falls'} from {summary[key][0]:.0%} "
        f"to {summary[key][1]:.0%}."
        for key in ("precision", "recall")
        if summary["images"] >= LEAST_IMAGES and excludes_zero(change := summary[f"{key}_change"])
    ]
    lines += [
        f"B is {one['verdict']} on {name}: recall goes from {one['recall'][0]:.0%} to "
        f"{one['recall'][1]:.0%} ({one['lost']:,} lost, {one['gained']:,} gained)."
        for name, one in moved
        if one["verdict"] in ("better", "worse")
    ]
    return Section(
        "What changed",
        " ".join([text, f"A is the model “{first}”, and B is “{second}”.", *summary["notes"]]),
        lines=lines[:8],
        wide=True,
    )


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
    for one in summary[key]:
        change = one["recall_change"]
        row = [
            one[name],
            f"{one['objects']:,}",
            *(
                count(one[kind], {"change": CHANGE_NAMES[kind], tag: one[name]})
                for kind in ("lost", "gained")
            ),
            Cell(points(*change.values()), bar=change["mean"]),
            one["verdict"],
        ]
        rows.append(
            row
            + (
                [points(one["ap50_change"]["mean"]), points(one["precision_change"]["mean"])]
                if tag == "class"
                else []
            )
        )
    header = [tag, "objects", "lost", "gained", "recall", "verdict"] + (
        ["AP50", "precision"] if tag == "class" else []
    )
    text = (
        "Changes in points. Sizes are COCO's, in the image's pixels."
        if tag == "slice"
        else "Changes in points, with the most lost first, and any that did not change last."
    )
    return Section(title, text, header, rows, wide=True)
