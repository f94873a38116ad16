"""A diagnosis's summary in words and tables, the advice first."""

from detexplain.io.archive import Json
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.report.sections import Section, points, share
from detexplain.runs.run import failure_sections
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, title
from detexplain.studies.diagnose.errors import TYPES
from detexplain.studies.diagnose.payload import Case

_LISTED = 10


def sections(summary: Json) -> list[Section]:
    parts = (
        training,
        trials,
        causes,
        cause_shares,
        slices,
        classes,
        confusions,
        labels,
        error_types,
    )
    found = [part(summary) for part in parts]
    return [
        advice(summary),
        *(one for one in found if one.rows or one.lines),
        *failure_sections(summary),
    ]


def advice(summary: Json) -> Section:
    text = f"{summary['model']} on {summary['images']:,} images"
    if summary["ap50"] is not None:
        text += f": AP50 {100 * summary['ap50']:.1f}, AP {100 * summary['ap']:.1f}"
    lines = [one["text"] for one in summary["advice"]]
    if not summary["trials"]:
        lines = ["No change was tried. Add --trials all to measure those that need no training."]
    elif not any(one["metric"] == "AP50" for one in summary["advice"]):
        lines.append("No change that was tried raises AP50 beyond chance.")
    return Section(
        "Advice", " ".join([summary["headline"], f"{text}.", *summary["notes"]]), lines=lines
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
        ("change", "gain", "recall: small", "medium", "large", "passes", "beyond chance"),
        rows,
        lines=[
            f"Skipped {one['kind']}: {one['skipped']}"
            for one in summary["trials"]
            if one["skipped"]
        ],
    )


def causes(summary: Json) -> Section:
    confirmed = [case for case in summary["cases"] if case["remedy"]]
    lines = [
        f"{case['file']}, {TYPE_NAMES[case['type']]} ({title(Case.model_validate(case))}). "
        f"{case['outcome']}"
        for case in confirmed[:_LISTED]
    ]
    text = f"Confirmed for {len(confirmed)} of the {len(summary['cases'])} explained errors."
    if len(confirmed) > _LISTED:
        text += f" The first {_LISTED} follow, and the report has all."
    return Section("Causes", text, lines=lines)


def cause_shares(summary: Json) -> Section:
    rows = [
        (
            TYPE_NAMES[one["type"]],
            one["cause"],
            f"{one['count']} of {one['sample']}",
            share(one["share"], one["low"], one["high"]),
        )
        for one in summary["causes"]
    ]
    text = "In a random sample of each type, with 95% intervals. A larger --explain narrows them."
    return Section("Shares of causes", text, ("type", "cause", "errors", "share"), rows)


def slices(summary: Json) -> Section:
    misses = ", ".join(f"{count:,} {status}" for status, count in summary["misses"].items())
    rows = [
        (
            one["name"],
            f"{one['objects']:,}",
            share(one["recall"], one["low"], one["high"]),
            points(*one["gap"].values()),
            one["verdict"],
        )
        for one in summary["slices"]
    ]
    text = (
        f"Objects not found: {misses}. Sizes are in {summary['sizes_in']}, and each other slice is "
        "compared with objects of the same size."
    )
    return Section(
        "What it misses", text, ("slice", "objects", "recall", "against the rest", "verdict"), rows
    )


def classes(summary: Json) -> Section:
    rows = [
        (
            one["label"],
            f"{one['objects']:,}",
            share(one["recall"]),
            share(one["precision"]),
            "-" if one["ap50"] is None else f"{100 * one['ap50']:.1f}",
        )
        for one in summary["per_class"][:_LISTED]
    ]
    text = f"The {len(rows)} of {len(summary['per_class'])} with most misses."
    return Section("Classes", text, ("class", "objects", "recall", "precision", "AP50"), rows)


def confusions(summary: Json) -> Section:
    rows = [
        (one["truth"], one["predicted"], str(one["count"]))
        for one in summary["confusions"][:_LISTED]
    ]
    text = f"The first {len(rows)} of {len(summary['confusions'])} pairs."
    return Section("Most confused classes", text, ("true", "called", "boxes"), rows)


def labels(summary: Json) -> Section:
    review = summary["label_review"]
    text = f"Suspicions only: the model may be at fault. label_review.csv ranks all {len(review)}."
    return Section(
        "Labels to review", text, lines=[f"{one['file']}: {one['text']}" for one in review[:5]]
    )


def error_types(summary: Json) -> Section:
    rows = [
        (
            TYPE_NAMES[kind],
            f"{100 * summary['ap50_cost'][kind]:.1f}",
            f"{summary['errors'][kind]:,}",
            f"{summary['errors_at_threshold'][kind]:,}",
        )
        for kind in TYPES
    ]
    header = (
        "type",
        "AP50 lost",
        f"at confidence {AP_THRESHOLD:g}",
        f"at confidence {summary['settings']['threshold']:g}",
    )
    text = (
        f"As TIDE types them. AP counts up to {max(summary['most_detections'], 100):,} boxes per "
        "image."
    )
    return Section("Error types", text, header, rows)
