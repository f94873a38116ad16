"""The studies by kind. `load_run`, the report and the command line all follow this table."""

from detexplain.runs.study import Study
from detexplain.studies.compare.settings import COMPARE
from detexplain.studies.diagnose.settings import DIAGNOSE
from detexplain.studies.sweep.settings import SWEEP

STUDIES: dict[str, Study] = {study.kind: study for study in (SWEEP, DIAGNOSE, COMPARE)}
