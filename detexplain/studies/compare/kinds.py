"""Choosing between the two kinds of comparison: of diagnoses' boxes, or of other runs' findings."""

from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.runs.manifest import read_manifest
from detexplain.studies.compare.fates import DETAIL, FindingsComparison, FindingsPlan
from detexplain.studies.compare.plan import ComparePlan
from detexplain.studies.compare.results import Comparison
from detexplain.studies.compare.settings import CompareSettings
from detexplain.studies.table import STUDIES, open_run


def plan_comparison(settings: CompareSettings) -> ComparePlan | FindingsPlan:
    """Open both runs, and return the plan that suits their kind."""
    a, b = open_run(settings.a), open_run(settings.b)
    kinds = a.manifest.kind, b.manifest.kind
    if kinds == ("diagnosis", "diagnosis"):
        return ComparePlan(settings, a, b)
    if kinds[0] != kinds[1] or not STUDIES[kinds[0]].recheck:
        raise InputError(
            f"{a.path} is from {STUDIES[kinds[0]].command}, and {b.path} from "
            f"{STUDIES[kinds[1]].command}. Give compare two diagnoses, two audits or two field "
            "runs."
        )
    return FindingsPlan(settings, a, b)


def open_comparison(path: Path) -> Comparison | FindingsComparison:
    return FindingsComparison(path) if DETAIL in read_manifest(path).details else Comparison(path)
