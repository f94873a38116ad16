"""A diagnosis's summary in words and tables, the advice first."""

from collections import Counter

from detexplain.data.account import counted
from detexplain.evaluation.errors import TYPES
from detexplain.evaluation.matching import AP_THRESHOLD
from detexplain.io.archive import Json
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import Cell, Chart, Section, count, points, score, share
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, title
from detexplain.studies.diagnose.payload import Case
from detexplain.studies.diagnose.tags import ERRORS, NOT_FOUND, REVIEW

_LISTED = 4


def sections(summary: Json) -> list[Section]:
    parts = (
        more_findings_section,
        checked_section,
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
    built = (part(summary) for part in parts)
    details = (section for section in built if not section.is_empty)
    return [findings_section(summary, _opening(summary)), *details, *closing_sections(summary)]


def _opening(summary: Json) -> str:
    text = f"{summary['model']} on {counted(summary['images'], 'image')}"
    if summary["ap50"] is not None:
        text += f": AP50 {score(summary, 'ap50')}, AP {score(summary, 'ap')}"
    return " ".join([f"{text}.", summary["headline"], *headline_notes(summary)])


def training(summary: Json) -> Section:
    return Section("What needs data or training", "", lines=summary["training"])


def trials(summary: Json) -> Section:
    rows = [
        (
            " ".join(row["flags"]),
            f"{row['metric']} {points(row['gain'], row['low'], row['high'])}",
            *(
                points(row["recall_change"].get(size, {}).get("mean"))
                for size in ("small", "medium", "large")
            ),
            str(row["passes"]),
            "yes" if row["advised"] else "no",
        )
        for row in summary["trials"]
        if not row["skipped"]
    ]
    return Section(
        "Trials",
        "Each change alone, in points. An interval is for that change alone, while advice "
        "allows for all that were tried.",
        ("change", "gain", "recall: small", "medium", "large", "passes", "advised"),
        rows,
        lines=[
            f"Skipped {row['kind']}: {row['skipped']}"
            for row in summary["trials"]
            if row["skipped"]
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
        )
        for row in summary["per_class"]
    ]
    header = ("class", "objects", "not found", "false boxes", "recall", "precision", "AP50")
    return Section("Classes", "Those with most misses come first.", header, rows)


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
    return Section("Confusions", "", ("true", "called", "boxes"), rows)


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
            f"{100 * summary['ap50_cost'][kind]:.1f}",
        )
        for kind in TYPES
    ]
    text = (
        f"As TIDE types them. AP counts boxes down to a confidence of {AP_THRESHOLD:g}, and up to "
        f"{max(summary['most_detections'], 100):,} per image."
    )
    return Section("Error types", text, ("type", "at the threshold", "AP50 lost"), rows)
