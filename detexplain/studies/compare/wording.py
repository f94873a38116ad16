"""Presenting a comparison's summary as sections of text and tables."""

from dataclasses import replace

from detexplain.adapters.source import UNNAMED
from detexplain.data.account import counted
from detexplain.evaluation.comparison import MOVED
from detexplain.evaluation.paired import Change
from detexplain.evaluation.slices import SIZES_IN
from detexplain.findings.finding import names_in_words
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.sections import Cell, Heading, KeyFigure, Section, change_text, count, points
from detexplain.report.terms import TERMS, interval
from detexplain.runs.commands import run_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.summary import RunFacts
from detexplain.studies.compare.changes import MARGINAL
from detexplain.studies.compare.summary import KINDS, ComparisonSummary, GroupRow

REAL, NEAR = "real", "on the threshold"
_RECALL_COLUMNS = ("objects", "lost", "gained", "recall", "verdict")
_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "no clear change": "Neither is clearly better",
    "too few to tell": "There is too little data to rank them",
}


def sections(summary: ComparisonSummary, facts: RunFacts) -> list[Section]:
    """Return the verdict and the findings, and then the tables."""
    details = [_changes(summary), _by_slice(summary), _by_class(summary)]
    brief = more_findings_section(summary.findings), checked_section(summary.checked)
    return [
        _verdict(summary, facts),
        *(section for section in brief if not section.is_empty),
        _totals(summary),
        *(replace(section, in_terminal=False) for section in details if section.rows),
    ]


def heading(manifest: Manifest, summary: ComparisonSummary, images: int) -> Heading:
    """Return the top of the page: both models, the data, and the overall changes."""
    names, flags = manifest.details["names"], manifest.details["flags"]
    thresholds = manifest.settings["threshold_a"], manifest.threshold
    facts = {
        side: (" ".join(given[1:]) if given and given[1] != UNNAMED else name)
        + f", threshold {threshold:g}"
        for side, name, given, threshold in zip("AB", names, flags, thresholds, strict=True)
    }
    facts["Data"] = f"{counted(images, 'image')}, {counted(summary.objects, 'object')}"
    figures = [
        KeyFigure(
            f"{title}, B minus A",
            points(figure.change.mean),
            interval((figure.change.low, figure.change.high), "+"),
            f"from {100 * figure.before:.1f} to {100 * figure.after:.1f}: {TERMS[title]}",
        )
        for title, figure in _figures(summary).items()
        if figure.before is not None and figure.after is not None
    ]
    return Heading(f"Comparison of {manifest.model.name}", facts, figures, run_command(manifest))


def _figures(summary: ComparisonSummary) -> dict[str, Change]:
    """Return the overall changes that suit this type of model, by title."""
    compared = summary.compared
    if summary.classifiers:
        return {"accuracy": compared.recall.figure, "AP50": compared.ap50.figure}
    figures = {"AP50": compared.ap50.figure, "AP": summary.ap, "F1": compared.f1.figure}
    return figures | {"precision": compared.precision.figure, "recall": compared.recall.figure}


def _verdict(summary: ComparisonSummary, facts: RunFacts) -> Section:
    """Return the first section: which model is better, by how much, and the findings."""
    ap50, f1 = summary.compared.ap50, summary.compared.f1
    change = ap50.figure.change
    ap = summary.ap.change.mean or 0
    opening = _VERDICTS[summary.verdict]
    if {ap50.verdict, f1.verdict} == set(MOVED):
        opening = f"B is {ap50.verdict} by AP50, and {f1.verdict} at the threshold"
    text = f"{opening}: AP50 changes by {change_text(change)} points"
    if not summary.classifiers:
        text += f", and F1 at the threshold by {change_text(f1.figure.change)},"
    text += f" on {counted(facts.images, 'image')}."
    if ap * (change.mean or 0) < 0:
        text += f" AP moves against AP50, by {points(ap)}."
    if not summary.changed:
        text += " No object and no false alarm changes."
    models = "A is the model “{}”, and B is “{}”.".format(*summary.models)
    if (differences := summary.differences) not in (None, ["the model"]):
        what = names_in_words(differences, 6) if differences else "nothing that their runs record"
        models += f" They differ in {what}."
    return findings_section(summary.findings, " ".join([models, text, *facts.notes]))


def _totals(summary: ComparisonSummary) -> Section:
    """Return the table of overall scores for A and B."""
    rows = [
        (
            title,
            *(
                "-" if value is None else f"{100 * value:.1f}"
                for value in (figure.before, figure.after)
            ),
            change_text(figure.change),
        )
        for title, figure in _figures(summary).items()
    ]
    return Section(
        "Overall", "With 95% intervals, paired by image.", ("", "A", "B", "change"), rows
    )


def _changes(summary: ComparisonSummary) -> Section:
    """Return the table of changed boxes, split into real changes and marginal ones."""
    rows = []
    for name in (name for name in summary.changes if summary.changed[name]):
        boxes, near = summary.changed[name], summary.marginal[name]
        link = {"change": name}
        real = count(boxes - near, link | {"margin": REAL})
        rows.append((name, count(boxes, link), real, count(near, link | {"margin": NEAR})))
    text = f"A box is on the threshold if its confidence moved by less than {MARGINAL}."
    return Section("Boxes that changed", text, ("change", "all", REAL, NEAR), rows)


def _recall_cells(row: GroupRow, tag: str) -> list[str]:
    """Return the recall cells of a class or a slice. `tag` is the filter that they link to."""
    change = row.recall.figure.change
    return [
        row.name,
        f"{row.counts.objects:,}",
        count(row.counts.lost, {"change": KINDS["lost"], tag: row.name}),
        count(row.counts.gained, {"change": KINDS["gained"], tag: row.name}),
        Cell(change_text(change), bar=change.mean),
        row.recall.verdict,
    ]


def _by_slice(summary: ComparisonSummary) -> Section:
    """Return the table of changes in recall for each slice."""
    rows = [_recall_cells(row, "slice") for row in summary.slices]
    text = f"Changes in points. Sizes are in {SIZES_IN}."
    return Section("By slice", text, ("slice", *_RECALL_COLUMNS), rows, tab="Slices")


def _by_class(summary: ComparisonSummary) -> Section:
    """Return the table of changes in recall, AP50 and precision for each class."""
    rows = [
        [
            *_recall_cells(row, "class"),
            *(points(f.change.mean if f else None) for f in (row.ap50, row.precision)),
        ]
        for row in summary.per_class
    ]
    text = "Changes in points, with the most lost first, and any that did not change last."
    header = "class", *_RECALL_COLUMNS, "AP50", "precision"
    return Section("By class", text, header, rows, tab="Classes")
