"""Presenting a diagnosis's summary as sections of text and tables, the findings first."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from detexplain.data.account import counted
from detexplain.evaluation.errors import TYPES
from detexplain.evaluation.groups import GroupRecall
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import DATA, Cell, Chart, Section, count, points, score, share
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.runs.summary import RunFacts
from detexplain.stats.bootstrap import Interval
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, title
from detexplain.studies.diagnose.label_faults import BOXING_RULE, UNLABELLED
from detexplain.studies.diagnose.rows import DiagnosisSummary
from detexplain.studies.diagnose.tags import ERRORS, NOT_FOUND, REVIEW, TROUBLE

_LISTED = 4
_LEAST_SAMPLE = 5  # the shares of causes are shown only for a sample of this many errors
_TROUBLE_NAMES = {
    "missed": "missed",
    "wrong-class": "wrong class",
    "bad-boxes": "bad box",
    "false-alarms": "false alarm",
    "duplicates": "duplicate",
    UNLABELLED: "class with no labels",
    BOXING_RULE: "boxed by another rule",
}


def sections(summary: DiagnosisSummary, facts: RunFacts) -> list[Section]:
    """Return the findings, and then the tables, of which the terminal shows only a few."""
    threshold = facts.settings["threshold"]
    brief = (
        troubles(summary),
        more_findings_section(summary.findings),
        checked_section(summary.checked),
    )
    curve = partial(threshold_curve, now=threshold)
    tabs: dict[str, tuple[Callable[[DiagnosisSummary], Section], ...]] = {
        "Classes": (classes, confusions),
        "Curves": (curve,),
        "Slices": (sizes, slices),
        "Trials": (trials,),
        "Causes": (groups, causes, cause_shares, error_types),
        DATA: (labels,),
    }
    for_boxes = (sizes, curve, error_types) if summary.is_classifier else ()
    details = [
        replace(part(summary), tab=tab)
        for tab, parts in tabs.items()
        for part in parts
        if part not in for_boxes
    ]
    closing = closing_sections(facts)
    built = [
        *brief,
        *(replace(section, in_terminal=False) for section in details),
        *(replace(section, in_terminal=section.title != "Data") for section in closing),
    ]
    notes = headline_notes(facts)
    if not (facts.images and summary.enough_data):
        notes.insert(0, overall_sentence(summary, facts.images, threshold))
    first = findings_section(summary.findings, _opening(summary, facts), " ".join(notes))
    return [first, *(s for s in built if not s.is_empty)]


def _opening(summary: DiagnosisSummary, facts: RunFacts) -> str:
    """Return the opening lines: the model, the number of images and the overall scores."""
    text = f"{facts.model} on {counted(facts.images, 'image')}"
    figures = summary.overview
    if figures.ap50.mean is not None and not summary.is_classifier and facts.images > 1:
        text += f": AP50 {score(figures.ap50)}, AP {score(figures.ap)}"
        text += ", as yolo val scores them" if summary.ap_rules == "yolo val" else ""
    overall = overall_sentence(summary, facts.images, facts.settings["threshold"])
    return " ".join([f"{text}.", overall, *headline_notes(facts, " in the report")])


def overall_sentence(summary: DiagnosisSummary, images: int, threshold: float) -> str:
    """Say how many of the objects the model finds and how many boxes are right, or its accuracy."""
    figures = summary.overview
    if not images:
        return "This run is empty: it holds no finished image."
    if figures.recall.mean is None:
        return (
            f"They hold no object of its classes, and at confidence {threshold:g} it raises "
            f"{summary.false_alarms_per_image:.2g} false alarms an image."
        )
    text = (
        f"At confidence {threshold:g} it finds {figures.recall.mean:.0%} of the "
        f"{counted(figures.objects, 'object')}"
    )
    if summary.accuracy is not None:
        text = f"Its accuracy is {summary.accuracy:.1%}"
    elif figures.precision.mean is not None:
        text += f", and {figures.precision.mean:.0%} of its boxes are right"
    thin = "" if summary.enough_data else " That is too little data to tell what it fails on."
    return f"{text}.{thin}"


def troubles(summary: DiagnosisSummary) -> Section:
    """Return the table of errors by kind, with the F1 points that each kind costs."""
    rows = [
        (
            _TROUBLE_NAMES[row.kind],
            count(row.errors, {TROUBLE: row.kind}),
            f"{100 * row.f1_cost:.1f}" if summary.overview.objects else "-",
        )
        for row in sorted(summary.troubles, key=lambda row: -row.f1_cost)
        if row.errors and not summary.is_classifier
    ]
    return Section("Errors", "", ("type", "errors", "F1 points lost"), rows)


def groups(summary: DiagnosisSummary) -> Section:
    """Return the table of groups of errors, each with the edit that fixed the most of them."""
    rows = [
        (
            row.group,
            row.edit or "none helped",
            *(
                f"{fixed} of {row.errors}" if row.edit else "-"
                for fixed in (row.fixed, row.fixed_unedited)
            ),
            "yes" if row.confirmed else "no",
        )
        for row in summary.group_causes
    ]
    text = (
        "A group is a set of like errors, such as the missed objects of one class, with at most "
        "one from each image. Its best edit, such as a zoom, is chosen on a few of them and "
        "counted on the others. It is confirmed if it fixes clearly more than a slight shift does."
    )
    header = ("group", "best edit", "fixed", "by a slight shift alone", "confirmed")
    return Section("Causes of groups", text, header, rows)


def trials(summary: DiagnosisSummary) -> Section:
    """Return the table of the settings that were tried, and what each one gained."""
    rows = [
        (
            " ".join(row.flags),
            f"{row.metric} {points(row.gain, row.low, row.high)}",
            *(
                points(row.recall_change.get(size, Interval()).mean)
                for size in ("small", "medium", "large")
            ),
            points(row.ap_gain),
            points(row.f1_gain.mean),
            f"{row.images:,}",
            str(row.passes),
            "yes" if row.advised else "no, dropped early" if row.dropped else "no",
        )
        for row in summary.trials
        if not row.skipped
    ]
    return Section(
        "Trials",
        "Changes in points. F1 and recall are at your threshold. An interval includes 0 if the "
        "gain may be chance, after correcting for the number of settings that were tried.",
        (
            "change",
            "gain",
            "recall: small",
            "medium",
            "large",
            "AP",
            "F1",
            "images",
            "passes",
            "advised",
        ),
        rows,
        lines=[
            f"Skipped {row.kind}: {row.skipped}" for row in summary.trials if row.skipped and rows
        ],
    )


def sizes(summary: DiagnosisSummary) -> Section:
    """Return the table of unfound objects, by size and by how near the model came."""
    rows = [
        (
            f"{row.name} ({row.meaning})",
            f"{row.objects:,}",
            _missed(row, {"slice": row.name}),
        )
        for row in summary.slices
        if row.property == "size"
    ]
    total = sum(summary.misses.values())
    rows += [
        (f"all sizes: {status}", "", count(number, NOT_FOUND | {"miss": status}, number / total))
        for status, number in summary.misses.items()
        if number
    ]
    return Section(
        "What it misses",
        f"Sizes are in {summary.sizes_in}.",
        ("objects", "in all", "not found"),
        rows,
    )


def _missed(row: GroupRecall, boxes: dict[str, str]) -> Cell:
    """Return the cell that counts a group's unfound objects, and links to them."""
    missed = row.objects - row.found
    return count(missed, NOT_FOUND | boxes, missed / row.objects if row.objects else None)


def causes(summary: DiagnosisSummary) -> Section:
    """Return the count of each cause among the explained errors, with a few examples."""
    confirmed = [case for case in summary.cases if case.remedy]
    lines = [
        f"{case.file}, {TYPE_NAMES[case.type]} ({title(case)}). {case.outcome}"
        for case in confirmed[:_LISTED]
    ]
    text = f"Confirmed for {len(confirmed)} of the {len(summary.cases)} explained errors."
    if len(confirmed) > _LISTED:
        text += f" The first {_LISTED} follow."
    kinds = Counter(case.cause for case in summary.cases if case.cause)
    rows = [(cause, count(number, {"cause": cause})) for cause, number in kinds.most_common()]
    return Section("Causes", text, ("cause", "errors"), rows, lines)


def cause_shares(summary: DiagnosisSummary) -> Section:
    """Return the table of each cause's share in a random sample of each error type."""
    rows = [
        (
            f"{TYPE_NAMES[row.type]}: {row.cause}",
            count(
                row.count,
                {"type": TYPE_NAMES[row.type], "cause": row.cause, "sample": "random"},
            ),
            str(row.sample),
            share(row.share, row.low, row.high),
        )
        for row in summary.causes
        if row.sample >= _LEAST_SAMPLE
    ]
    text = "In a random sample of each type, with 95% intervals. A larger --explain narrows them."
    return Section("Shares of causes", text, ("type and cause", "errors", "of", "share"), rows)


def classes(summary: DiagnosisSummary) -> Section:
    """Return the table of each class's errors and scores."""
    rows = [
        (
            row.label,
            f"{row.objects:,}",
            _missed(row, {"true class": row.label}),
            count(row.detections - row.found, ERRORS | {"called": row.label}),
            share(row.recall),
            share(row.precision),
            "-" if row.ap50 is None else f"{100 * row.ap50:.1f}",
            f"{row.best_threshold:g}" if row.best_threshold else "-",
        )
        for row in summary.per_class
    ]
    header = ["class", "objects", "not found", "false boxes", "recall", "precision", "AP50"]
    text = "Those with most misses come first."
    if summary.is_classifier:
        header[1:4] = "images", "called something else", "wrongly called this"
    if not any(row.best_threshold for row in summary.per_class):
        return Section("Classes", text, header, [row[:-1] for row in rows])
    text += " A class's best threshold is given only if its gain in F1 is significant."
    return Section("Classes", text, [*header, "best threshold"], rows)


def slices(summary: DiagnosisSummary) -> Section:
    """Return the table of recall gaps for the slices other than size."""
    rows = [
        (
            row.name,
            f"{row.objects:,}",
            _missed(row, {"slice": row.name}),
            points(row.gap.mean),
            row.verdict,
        )
        for row in summary.slices
        if row.property != "size"
        and not (summary.is_classifier and row.name in ("cut by the edge", "crowded"))
    ]
    text = "Each slice's recall against that of other objects of the same size, in points."
    return Section("Slices", text, ("slice", "objects", "not found", "recall gap", "verdict"), rows)


def threshold_curve(summary: DiagnosisSummary, now: float) -> Section:
    """Return the chart of precision, recall and F1 by threshold. `now` is the run's threshold."""
    curve = summary.threshold_curve
    if not (best := curve.best):
        return Section("Threshold", "")
    text = (
        f"F1 is highest at {best.threshold:g}, with precision {share(best.precision)} and "
        f"recall {share(best.recall)}."
    )
    lines = {"precision": curve.precision, "recall": curve.recall, "F1": curve.f1}
    chart = Chart(
        "Precision and recall",
        "threshold",
        curve.thresholds,
        lines,
        {"now": now, "best": best.threshold},
    )
    return Section("Threshold", text, charts=[chart])


def confusions(summary: DiagnosisSummary) -> Section:
    """Return the table of confused pairs of classes."""
    most = max((row.count for row in summary.confusions), default=1)
    rows = [
        (
            row.truth,
            row.predicted,
            count(
                row.count,
                {
                    "type": TYPE_NAMES["class"],
                    "true class": row.truth,
                    "called": row.predicted,
                },
                row.count / most,
            ),
        )
        for row in summary.confusions
    ]
    return Section(
        "Confusions", "", ("true", "called", "images" if summary.is_classifier else "boxes"), rows
    )


def labels(summary: DiagnosisSummary) -> Section:
    """Return the counts of labels to review, with the three most suspect ones."""
    kinds = Counter(row.kind for row in summary.label_review)
    rows = [
        (kind, count(number, REVIEW | {"suspicion": kind})) for kind, number in kinds.most_common()
    ]
    lines = [f"{row.file}: {row.text}" for row in summary.label_review[:3]]
    text = "Suspicions only: the model may be at fault. label_review.csv ranks them all."
    return Section("Labels to review", text, ("the label may be", "boxes"), rows, lines)


def error_types(summary: DiagnosisSummary) -> Section:
    """Return the table of errors by TIDE type."""
    rows = [
        (
            TYPE_NAMES[kind],
            count(summary.errors_at_threshold[kind], {"type": TYPE_NAMES[kind]}),
        )
        for kind in TYPES
        if summary.errors_at_threshold[kind]
    ]
    text = 'As TIDE types them. Under Errors, "wrong class and bad box" counts as a false alarm.'
    return Section("Error types", text, ("type", "at the threshold"), rows)
