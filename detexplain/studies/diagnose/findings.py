"""A diagnosis's findings, and what it checked without one."""

from collections.abc import Iterator

from detexplain.evaluation.slices import objects_called
from detexplain.findings.finding import Checked, Finding
from detexplain.io.archive import Json
from detexplain.studies.diagnose.tags import NOT_FOUND


def diagnosis_findings(summary: Json, *, has_model: bool) -> Iterator[Finding | Checked]:
    for advice in summary["advice"]:
        yield Finding(
            kind="setting",
            severity="warn",
            text=advice["text"],
            action=f"Add {' '.join(advice['flags'])}.",
            figures={key: advice[key] for key in ("gain", "low", "high")},
            cost=1 if advice["metric"] == "AP50" else advice["gain"],
        )
    groups = [(objects_called(row["name"]), "slice", "name", row) for row in summary["slices"]]
    groups += [
        (f"{row['label']} objects", "true class", "label", row) for row in summary["per_class"]
    ]
    for called, tag, key, row in groups:
        if row["verdict"] == "worse":
            yield Finding(
                kind="slice" if tag == "slice" else "weak-class",
                severity="warn",
                text=f"It finds {row['found']:,} of {row['objects']:,} {called}.",
                action="Train with more of them.",
                classes=[row["label"]] if "label" in row else [],
                figures={name: row[name] for name in ("objects", "found", "recall")},
                cost=-row["gap"]["mean"] * row["objects"] / summary["objects"],
                boxes=NOT_FOUND | {tag: row[key]},
            )
    yield Checked("audit", "not tested", "shortcuts and field conditions. Run detexplain audit.")
    if not has_model:
        yield Checked(
            "model",
            "not tested",
            "other input sizes, tiles and NMS, the causes of errors, and their maps. Give --model "
            "in place of --predictions for those.",
        )
    elif not summary["trials"]:
        yield Checked("settings", "not tested", "other settings. Add --trials all.")
    elif not any(advice["metric"] == "AP50" for advice in summary["advice"]):
        yield Checked("settings", "passed", "no setting that was tried raises AP50 beyond chance.")
