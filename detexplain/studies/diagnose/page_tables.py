"""The sections that only the page has room for: the confusion matrix and per-class curves."""

from collections import Counter

import pyarrow as pa

from detexplain.report.sections import Cell, Chart, Section, count
from detexplain.studies.diagnose.case_wording import TYPE_NAMES
from detexplain.studies.diagnose.rows import DiagnosisSummary
from detexplain.studies.diagnose.tags import TROUBLE

_MOST_CLASSES = 16
_MOST_CURVES = 7


def confusion_matrix(summary: DiagnosisSummary, errors: pa.Table) -> Section:
    """Return the matrix of the most confused classes and, if there is room, others with errors."""
    rows = errors.select(["trouble", "true_label", "label"]).to_pylist()
    cells = Counter((row["trouble"], row["true_label"], row["label"]) for row in rows)
    alarms = Counter(row["label"] for row in rows if row["trouble"] == "false-alarms")
    found = {row.label: row.found for row in summary.per_class}
    by_errors = Counter(name for row in rows for name in {row["true_label"], row["label"]} if name)
    confused = [name for pair in summary.confusions for name in (pair.truth, pair.predicted)]
    others = sorted(found.keys() | by_errors.keys(), key=lambda name: (-by_errors[name], name))
    every = list(dict.fromkeys([*confused, *others]))
    names = sorted(every[:_MOST_CLASSES])
    most = max([1, *cells.values(), *alarms.values()])

    def cell(number: int, boxes: dict[str, str]) -> Cell:
        return count(number, boxes, (number / most) ** 0.5) if number else Cell("")

    def row_of(truth: str) -> list[str]:
        link = {"type": TYPE_NAMES["class"], "true class": truth}
        called = [
            Cell(f"{found.get(truth, 0):,}", bar=-0.5)
            if name == truth
            else cell(cells["wrong-class", truth, name], link | {"called": name})
            for name in names
        ]
        missed = cell(cells["missed", truth, None], {TROUBLE: "missed", "true class": truth})
        return [truth, *called, missed]

    background = [cell(alarms[n], {TROUBLE: "false-alarms", "called": n}) for n in names]
    text = (
        "A row is a true class, and a column what the model called it. Green counts the objects "
        "found. The background row counts false alarms."
    )
    if len(every) > len(names):
        text += (
            f" These are the {len(names)} of {len(every):,} classes with the most confusions or "
            "other errors. The table of confusions has every pair."
        )
    body = [*map(row_of, names), ["background", *background, ""]] if rows else []
    header = ["true class", *names, "nothing"]
    return Section("Confusion matrix", text, header, body, tab="Classes", is_matrix=True)


def class_curves(summary: DiagnosisSummary) -> Section:
    """Return the precision-recall curves of the classes with the most objects."""
    rows = sorted(summary.per_class, key=lambda row: -row.objects)
    lines = {row.label: row.precision_by_recall for row in rows[:_MOST_CURVES] if row.objects}
    if not lines or summary.is_classifier:
        return Section("Precision and recall", "")
    points = len(next(iter(lines.values())))
    chart = Chart(
        "The best precision at each recall",
        "recall",
        [n / (points - 1) for n in range(points)],
        lines,
    )
    text = f"The {len(lines)} classes with most objects." if len(rows) > len(lines) else ""
    return Section("Precision and recall, by class", text, charts=[chart], tab="Curves")
