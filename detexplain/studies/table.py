"""The table of studies by kind, which `load_run`, the report and the command line all read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from detexplain.core.errors import InputError
from detexplain.runs.study import Study
from detexplain.studies.audit.settings import AUDIT
from detexplain.studies.compare.settings import COMPARE
from detexplain.studies.diagnose.settings import DIAGNOSE
from detexplain.studies.field.settings import FIELD
from detexplain.studies.sweep.settings import SWEEP

if TYPE_CHECKING:
    from detexplain.runs.run import Run

STUDIES: dict[str, Study] = {
    study.kind: study for study in (AUDIT, DIAGNOSE, FIELD, COMPARE, SWEEP)
}


def open_run(path: Path) -> "Run[Any, Any]":
    """Open a run folder with the results class of the study that wrote it."""
    from detexplain.runs.manifest import read_manifest  # not needed for --help

    if (kind := read_manifest(path).kind) not in STUDIES:
        raise InputError(
            f"{path} holds a run of the kind {kind!r}, and this release knows "
            f"{', '.join(STUDIES)}. Upgrade detexplain."
        )
    return STUDIES[kind].open(path)
