"""A comparison's findings, and a note on the classes that it could not test."""

from collections.abc import Iterator

from detexplain.evaluation.comparison import MOVED, Judged
from detexplain.evaluation.groups import TOO_FEW
from detexplain.evaluation.slices import objects_called
from detexplain.findings.finding import Checked, Finding, not_tested
from detexplain.studies.compare.summary import ComparisonSummary

# The gallery filter that shows the boxes behind each verdict.
_SHOWN_BY = {
    ("recall", "worse"): "object lost",
    ("recall", "better"): "object gained",
    ("precision", "worse"): "false alarm, new",
    ("precision", "better"): "false alarm, gone",
}


def comparison_findings(summary: ComparisonSummary) -> Iterator[Finding | Checked]:
    """Yield each significant overall change, and each class or slice that departs from it."""
    compared = summary.compared
    for key, judged in (("precision", compared.precision), ("recall", compared.recall)):
        if judged.verdict in MOVED and not (summary.classifiers and key == "precision"):
            before, after = judged.figure.before or 0, judged.figure.after or 0
            name = "accuracy" if summary.classifiers else key
            moves = "rises" if after > before else "falls"
            yield _finding(
                judged.verdict,
                f"Overall {name} {moves} from {before:.0%} to {after:.0%}.",
                figures={"a": before, "b": after},
                cost=1,
                boxes={"change": _SHOWN_BY[key, judged.verdict]},
            )
    for row in (*summary.slices, *summary.per_class):
        verdict = row.recall.verdict
        lost, gained = row.counts.lost, row.counts.gained
        if verdict in MOVED and not _follows_the_whole(row.recall, compared.recall):
            before, after = row.recall.figure.before or 0, row.recall.figure.after or 0
            called = f"the class {row.name}" if row.is_class else objects_called(row.name)
            yield _finding(
                verdict,
                f"B is {verdict} on {called}: recall goes from {before:.0%} to {after:.0%} "
                f"({lost:,} lost, {gained:,} gained).",
                classes=[row.name] if row.is_class else [],
                figures={"a": before, "b": after, "lost": lost, "gained": gained},
                cost=abs(lost - gained) / summary.objects,
                boxes={
                    "change": _SHOWN_BY["recall", verdict],
                    "class" if row.is_class else "slice": row.name,
                },
            )
    if thin := sum(row.recall.verdict == TOO_FEW for row in summary.per_class):
        text = (
            f"{thin:,} of the {len(summary.per_class):,} classes, for lack of objects in "
            "different scenes."
        )
        yield not_tested("classes", text)


def _follows_the_whole(group: Judged, whole: Judged) -> bool:
    """Return whether a group changed in the same direction as all objects, and no further.

    Such a change is reported once, in the overall finding.
    """
    overall = whole.figure.change.mean or 0
    change = group.figure.change
    if group.verdict != whole.verdict:
        return False
    return (change.low or 0) <= overall if overall > 0 else (change.high or 0) >= overall


def _finding(verdict: str, text: str, **more: object) -> Finding:
    """Return a warning for a regression, or a note for an improvement."""
    worse = verdict == "worse"
    return Finding(
        kind="regression" if worse else "improvement",
        severity="warn" if worse else "note",
        text=text,
        action="Look at those boxes before you switch to B." if worse else "It speaks for B.",
        **more,  # type: ignore[arg-type]
    )
