"""A comparison's findings, and what it checked without one."""

from collections.abc import Iterator

from detexplain.evaluation.groups import TOO_FEW
from detexplain.evaluation.slices import objects_called
from detexplain.findings.finding import Checked, Finding
from detexplain.io.archive import Json

_MOVED = ("better", "worse")
_SHOWN_BY = {
    ("recall", "worse"): "object lost",
    ("recall", "better"): "object gained",
    ("precision", "worse"): "false alarm, new",
    ("precision", "better"): "false alarm, gone",
}


def comparison_findings(summary: Json) -> Iterator[Finding | Checked]:
    for key in ("precision", "recall"):
        if (verdict := summary[f"{key}_verdict"]) in _MOVED:
            before, after = summary[key]
            if summary["classifiers"] and key == "precision":
                continue
            name = "accuracy" if summary["classifiers"] else key
            moves = "rises" if after > before else "falls"
            yield _finding(
                verdict,
                f"Overall {name} {moves} from {before:.0%} to {after:.0%}.",
                figures={"a": before, "b": after},
                cost=1,
                boxes={"change": _SHOWN_BY[key, verdict]},
            )
    groups = [(objects_called(row["name"]), row) for row in summary["slices"]]
    groups += [(f"the class {r['label']}", r) for r in summary["per_class"]]
    for called, row in groups:
        if row["verdict"] in _MOVED and not _follows_the_whole(row, summary):
            before, after = row["recall"]
            yield _finding(
                row["verdict"],
                f"B is {row['verdict']} on {called}: recall goes from {before:.0%} to {after:.0%} "
                f"({row['lost']:,} lost, {row['gained']:,} gained).",
                classes=[row["label"]] if "label" in row else [],
                figures={"a": before, "b": after, "lost": row["lost"], "gained": row["gained"]},
                cost=abs(row["lost"] - row["gained"]) / summary["objects"],
                boxes={"change": _SHOWN_BY["recall", row["verdict"]]}
                | ({"class": row["label"]} if "label" in row else {"slice": row["name"]}),
            )
    if thin := sum(row["verdict"] == TOO_FEW for row in summary["per_class"]):
        text = f"{thin:,} of the {len(summary['per_class']):,} classes, for lack of objects."
        yield Checked("classes", "not tested", text)


def _follows_the_whole(row: Json, summary: Json) -> bool:
    """An even change is told once, as the overall one."""
    if row["verdict"] != summary["recall_verdict"]:
        return False
    whole, change = summary["recall_change"]["mean"], row["recall_change"]
    return bool(change["low"] <= whole if whole > 0 else change["high"] >= whole)


def _finding(verdict: str, text: str, **more: object) -> Finding:
    worse = verdict == "worse"
    return Finding(
        kind="regression" if worse else "improvement",
        severity="warn" if worse else "note",
        text=text,
        action="Look at those boxes before you switch to B." if worse else "It speaks for B.",
        **more,  # type: ignore[arg-type]
    )
