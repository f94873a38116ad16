"""A diagnosis's summary in words and tables, the findings first."""

from collections import Counter
from dataclasses import replace

from detexplain.data.account import counted
from detexplain.evaluation.errors import TYPES
from detexplain.io.archive import Json
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import DATA, Cell, Chart, Section, count, points, score, share
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, title
from detexplain.studies.diagnose.payload import Case
from detexplain.studies.diagnose.tags import ERRORS, NOT_FOUND, REVIEW, TROUBLE

_LISTED = 4
_LEAST_SAMPLE = 5  # errors, for the shares of their causes to be shown
_TROUBLE_NAMES = {
    "missed": "missed",
    "wrong-class": "wrong class",
    "bad-boxes": "bad box",
    "false-alarms": "false alarm",
    "duplicates": "duplicate",
}


def sections(summary: Json) -> list[Section]:
    brief = (troubles, more_findings_section, checked_section)
    tabs = {
        "Classes": (classes, confusions),
        "Curves": (threshold_curve,),
        "Slices": (sizes, slices),
        "Trials": (trials,),
        "Causes": (groups, causes, cause_shares, error_types),
        DATA: (labels,),
    }
    for_boxes = (sizes, threshold_curve, error_types) if _is_classifier(summary) else ()
    details = [
        replace(part(summary), tab=tab)
        for tab, parts in tabs.items()
        for part in parts
        if part not in for_boxes
    ]
    closing = closing_sections(summary)
    built = [
        *(part(summary) for part in brief),
        *(replace(section, in_terminal=False) for section in details),
        *(replace(section, in_terminal=section.title != "Data") for section in closing),
    ]
    notes = headline_notes(summary)
    if not (summary["images"] and summary["enough_data"]):
        notes.insert(0, overall_sentence(summary, summary["settings"]["threshold"]))
    first = findings_section(summary, _opening(summary), " ".join(notes))
    return [first, *(s for s in built if not s.is_empty)]


def _is_classifier(summary: Json) -> bool:
    return "accuracy" in summary


def _opening(summary: Json) -> str:
    text = f"{summary['model']} on {counted(summary['images'], 'image')}"
    if summary["ap50"] is not None and not _is_classifier(summary):
        text += f": AP50 {score(summary, 'ap50')}, AP {score(summary, 'ap')}"
        text += ", as yolo val scores them" if summary["ap_rules"] == "yolo val" else ""
    overall = overall_sentence(summary, summary["settings"]["threshold"])
    return " ".join([f"{text}.", overall, *headline_notes(summary, " in the report")])


def overall_sentence(summary: Json, threshold: float) -> str:
    if not summary["images"]:
        return "This run is empty: it holds no finished image."
    if summary["recall"] is None:
        return (
            f"They hold no object of its classes, and at confidence {threshold:g} it raises "
            f"{summary['false_alarms_per_image']:.2g} false alarms an image."
        )
    text = (
        f"At confidence {threshold:g} it finds {summary['recall']:.0%} of the "
        f"{counted(summary['objects'], 'object')}"
    )
    if summary.get("accuracy") is not None:
        text = f"Its accuracy is {summary['accuracy']:.1%}"
    elif summary["precision"] is not None:
        text += f", and {summary['precision']:.0%} of its boxes are right"
    thin = "" if summary["enough_data"] else " That is too little data to tell what it fails on."
    return f"{text}.{thin}"


def troubles(summary: Json) -> Section:
    rows = [
        (
            _TROUBLE_NAMES[row["kind"]],
            count(row["errors"], {TROUBLE: row["kind"]}),
            f"{100 * row['f1_cost']:.1f}" if summary["objects"] else "-",
        )
        for row in sorted(summary["troubles"], key=lambda row: -row["f1_cost"])
        if row["errors"] and not _is_classifier(summary)
    ]
    return Section("Errors", "", ("type", "errors", "F1 points lost"), rows)


def groups(summary: Json) -> Section:
    rows = [
        (
            row["group"],
            row["edit"] or "none helped",
            *(
                f"{row[key]} of {row['errors']}" if row["edit"] else "-"
                for key in ("fixed", "fixed_unedited")
            ),
            "yes" if row["confirmed"] else "no",
        )
        for row in summary["group_causes"]
    ]
    text = "The edit is chosen on a few of the group's errors, and counted on others."
    header = ("group", "best edit", "fixed", "by a slight shift alone", "confirmed")
    return Section("Causes of groups", text, header, rows)


def trials(summary: Json) -> Section:
    rows = [
        (
            " ".join(row["flags"]),
            f"{row['metric']} {points(row['gain'], row['low'], row['high'])}",
            *(
                points(row["recall_change"].get(size, {}).get("mean"))
                for size in ("small", "medium", "large")
            ),
            points(row["ap_gain"]),
            f"{row['images']:,}",
            str(row["passes"]),
            "yes" if row["advised"] else "no, dropped early" if row["dropped"] else "no",
        )
        for row in summary["trials"]
        if not row["skipped"]
    ]
    return Section(
        "Trials",
        "Changes in points. An interval is for that change alone, while advice "
        "allows for all that were tried.",
        ("change", "gain", "recall: small", "medium", "large", "AP", "images", "passes", "advised"),
        rows,
        lines=[
            f"Skipped {row['kind']}: {row['skipped']}"
            for row in summary["trials"]
            if row["skipped"] and rows
        ],
    )


def sizes(summary: Json) -> Section:
    rows = [
        (
            f"{row['name']} ({row['meaning']})",
            f"{row['objects']:,}",
            _missed(row, {"slice": row["name"]}),
        )
        for row in summary["slices"]
        if row["property"] == "size"
    ]
    total = sum(summary["misses"].values())
    rows += [
        (f"all sizes: {status}", "", count(number, NOT_FOUND | {"miss": status}, number / total))
        for status, number in summary["misses"].items()
        if number
    ]
    return Section(
        "What it misses",
        f"Sizes are in {summary['sizes_in']}.",
        ("objects", "in all", "not found"),
        rows,
    )


def _missed(row: Json, boxes: dict[str, str]) -> Cell:
    missed = row["objects"] - row["found"]
    return count(missed, NOT_FOUND | boxes, missed / row["objects"] if row["objects"] else None)


def causes(summary: Json) -> Section:
    confirmed = [case for case in summary["cases"] if case["remedy"]]
    lines = [
        f"{case['file']}, {TYPE_NAMES[case['type']]} ({title(Case.model_validate(case))}). "
        f"{case['outcome']}"
        for case in confirmed[:_LISTED]
    ]
    text = f"Confirmed for {len(confirmed)} of the {len(summary['cases'])} explained errors."
    if len(confirmed) > _LISTED:
        text += f" The first {_LISTED} follow."
    kinds = Counter(case["cause"] for case in summary["cases"] if case["cause"])
    rows = [(cause, count(number, {"cause": cause})) for cause, number in kinds.most_common()]
    return Section("Causes", text, ("cause", "errors"), rows, lines)


def cause_shares(summary: Json) -> Section:
    rows = [
        (
            f"{TYPE_NAMES[row['type']]}: {row['cause']}",
            count(
                row["count"],
                {"type": TYPE_NAMES[row["type"]], "cause": row["cause"], "sample": "random"},
            ),
            str(row["sample"]),
            share(row["share"], row["low"], row["high"]),
        )
        for row in summary["causes"]
        if row["sample"] >= _LEAST_SAMPLE
    ]
    text = "In a random sample of each type, with 95% intervals. A larger --explain narrows them."
    return Section("Shares of causes", text, ("type and cause", "errors", "of", "share"), rows)


def classes(summary: Json) -> Section:
    rows = [
        (
            row["label"],
            f"{row['objects']:,}",
            _missed(row, {"true class": row["label"]}),
            count(row["detections"] - row["found"], ERRORS | {"called": row["label"]}),
            share(row["recall"]),
            share(row["precision"]),
            "-" if row["ap50"] is None else f"{100 * row['ap50']:.1f}",
            f"{row['best_threshold']:g}" if row["best_threshold"] else "-",
        )
        for row in summary["per_class"]
    ]
    header = ["class", "objects", "not found", "false boxes", "recall", "precision", "AP50"]
    text = "Those with most misses come first."
    if _is_classifier(summary):
        header[1:4] = "images", "called something else", "wrongly called this"
    if not any(row["best_threshold"] for row in summary["per_class"]):
        return Section("Classes", text, header, [row[:-1] for row in rows])
    text += " A class has a threshold where that raises its F1 beyond chance."
    return Section("Classes", text, [*header, "best threshold"], rows)


def slices(summary: Json) -> Section:
    rows = [
        (
            row["name"],
            f"{row['objects']:,}",
            _missed(row, {"slice": row["name"]}),
            points(row["gap"]["mean"]),
            row["verdict"],
        )
        for row in summary["slices"]
        if row["property"] != "size"
        and not (_is_classifier(summary) and row["name"] in ("cut by the edge", "crowded"))
    ]
    text = "Each slice's recall against that of other objects of the same size, in points."
    return Section("Slices", text, ("slice", "objects", "not found", "recall gap", "verdict"), rows)


def threshold_curve(summary: Json) -> Section:
    curve, now = summary["threshold_curve"], summary["settings"]["threshold"]
    if not (best := curve["best"]):
        return Section("Threshold", "")
    text = (
        f"F1 is highest at {best['threshold']:g}, with precision {share(best['precision'])} and "
        f"recall {share(best['recall'])}."
    )
    lines = {"precision": curve["precision"], "recall": curve["recall"], "F1": curve["f1"]}
    chart = Chart(
        "Precision and recall",
        "threshold",
        curve["thresholds"],
        lines,
        {"now": now, "best": best["threshold"]},
    )
    return Section("Threshold", text, charts=[chart])


def confusions(summary: Json) -> Section:
    most = max((row["count"] for row in summary["confusions"]), default=1)
    rows = [
        (
            row["truth"],
            row["predicted"],
            count(
                row["count"],
                {
                    "type": TYPE_NAMES["class"],
                    "true class": row["truth"],
                    "called": row["predicted"],
                },
                row["count"] / most,
            ),
        )
        for row in summary["confusions"]
    ]
    return Section(
        "Confusions", "", ("true", "called", "images" if _is_classifier(summary) else "boxes"), rows
    )


def labels(summary: Json) -> Section:
    kinds = Counter(row["kind"] for row in summary["label_review"])
    rows = [
        (kind, count(number, REVIEW | {"suspicion": kind})) for kind, number in kinds.most_common()
    ]
    lines = [f"{row['file']}: {row['text']}" for row in summary["label_review"][:3]]
    text = "Suspicions only: the model may be at fault. label_review.csv ranks them all."
    return Section("Labels to review", text, ("the label may be", "boxes"), rows, lines)


def error_types(summary: Json) -> Section:
    rows = [
        (
            TYPE_NAMES[kind],
            count(summary["errors_at_threshold"][kind], {"type": TYPE_NAMES[kind]}),
        )
        for kind in TYPES
        if summary["errors_at_threshold"][kind]
    ]
    text = 'As TIDE types them. Under Errors, "wrong class and bad box" counts as a false alarm.'
    return Section("Error types", text, ("type", "at the threshold"), rows)
