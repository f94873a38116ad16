"""A diagnosis's summary in words and tables, the advice first."""

from collections import Counter

from detexplain.io.archive import Json
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.report.sections import Cell, Chart, Section, count, points, share
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, title
from detexplain.studies.diagnose.errors import TYPES
from detexplain.studies.diagnose.payload import Case

# The gallery's filters.
ERRORS = {"show": "errors"}
NOT_FOUND = {"show": "objects not found"}
REVIEW = {"show": "labels to review"}
_LISTED = 4


def sections(summary: Json) -> list[Section]:
    parts = (
        sizes,
        training,
        causes,
        cause_shares,
        classes,
        slices,
        threshold_curve,
        trials,
        confusions,
        labels,
        error_types,
    )
    found = (part(summary) for part in parts)
    return [
        advice(summary),
        *(one for one in found if one.rows or one.lines or one.charts),
        *closing_sections(summary),
    ]


def advice(summary: Json) -> Section:
    text = f"That is the model “{summary['model']}” on {summary['images']:,} images"
    if summary["ap50"] is not None:
        text += f", with AP50 {100 * summary['ap50']:.1f} and AP {100 * summary['ap']:.1f}"
    lines = [one["text"] for one in summary["advice"]]
    if not summary["trials"]:
        lines = ["No change was tried. Add --trials all to measure those that need no training."]
    elif not any(one["metric"] == "AP50" for one in summary["advice"]):
        lines.append("No change that was tried raises AP50 beyond chance.")
    return Section(
        "Advice",
        " ".join([summary["headline"], f"{text}.", *headline_notes(summary)]),
        lines=lines,
        wide=True,
    )


def training(summary: Json) -> Section:
    return Section("What needs data or training", "", lines=summary["training"])


def trials(summary: Json) -> Section:
    rows = [
        (
            " ".join(one["flags"]),
            f"{one['metric']} {points(one['gain'], one['low'], one['high'])}",
            *(
                points(one["recall_change"].get(size, {}).get("mean"))
                for size in ("small", "medium", "large")
            ),
            str(one["passes"]),
            "yes" if one["advised"] else "no",
        )
        for one in summary["trials"]
        if not one["skipped"]
    ]
    return Section(
        "Trials",
        "Each change alone, in points. Its 95% interval allows for picking the best of a kind.",
        ("change", "gain", "recall: small", "medium", "large", "passes", "advised"),
        rows,
        lines=[
            f"Skipped {one['kind']}: {one['skipped']}"
            for one in summary["trials"]
            if one["skipped"]
        ],
    )


def sizes(summary: Json) -> Section:
    rows = [
        (
            f"{one['name']} ({one['meaning']})",
            f"{one['objects']:,}",
            _missed(one, {"slice": one["name"]}),
        )
        for one in summary["slices"]
        if one["property"] == "size"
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


def _missed(one: Json, boxes: dict[str, str]) -> Cell:
    missed = one["objects"] - one["found"]
    return count(missed, NOT_FOUND | boxes, missed / one["objects"] if one["objects"] else None)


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
            f"{TYPE_NAMES[one['type']]}: {one['cause']}",
            count(
                one["count"],
                {"type": TYPE_NAMES[one["type"]], "cause": one["cause"], "sample": "random"},
            ),
            str(one["sample"]),
            share(one["share"], one["low"], one["high"]),
        )
        for one in summary["causes"]
    ]
    text = "In a random sample of each type, with 95% intervals. A larger --explain narrows them."
    return Section("Shares of causes", text, ("type and cause", "errors", "of", "share"), rows)


def classes(summary: Json) -> Section:
    rows = [
        (
            one["label"],
            f"{one['objects']:,}",
            _missed(one, {"true class": one["label"]}),
            count(one["detections"] - one["found"], ERRORS | {"called": one["label"]}),
            share(one["recall"]),
            share(one["precision"]),
            "-" if one["ap50"] is None else f"{100 * one['ap50']:.1f}",
        )
        for one in summary["per_class"]
    ]
    header = ("class", "objects", "not found", "false boxes", "recall", "precision", "AP50")
    return Section("Classes", "Those with most misses come first.", header, rows)


def slices(summary: Json) -> Section:
    rows = [
        (
            one["name"],
            f"{one['objects']:,}",
            _missed(one, {"slice": one["name"]}),
            points(*one["gap"].values()),
            one["verdict"],
        )
        for one in summary["slices"]
        if one["property"] != "size"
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
    most = max((one["count"] for one in summary["confusions"]), default=1)
    rows = [
        (
            one["truth"],
            one["predicted"],
            count(
                one["count"],
                {
                    "type": TYPE_NAMES["class"],
                    "true class": one["truth"],
                    "called": one["predicted"],
                },
                one["count"] / most,
            ),
        )
        for one in summary["confusions"]
    ]
    return Section("Confusions", "", ("true", "called", "boxes"), rows)


def labels(summary: Json) -> Section:
    kinds = Counter(one["kind"] for one in summary["label_review"])
    rows = [
        (kind, count(number, REVIEW | {"suspicion": kind})) for kind, number in kinds.most_common()
    ]
    lines = [f"{one['file']}: {one['text']}" for one in summary["label_review"][:3]]
    text = "Suspicions only: the model may be at fault. label_review.csv ranks them all."
    return Section("Labels to review", text, ("the label may be", "boxes"), rows, lines)


def error_types(summary: Json) -> Section:
    rows = [
        (
            TYPE_NAMES[kind],
            count(summary["errors_at_threshold"][kind], {"type": TYPE_NAMES[kind]}),
            f"{100 * summary['ap50_cost'][kind]:.1f}",
        )
        for kind in TYPES
    ]
    text = (
        f"As TIDE types them. AP counts boxes down to a confidence of {AP_THRESHOLD:g}, and up to "
        f"{max(summary['most_detections'], 100):,} per image."
    )
    return Section("Error types", text, ("type", "at the threshold", "AP50 lost"), rows)
