"""Explaining one more error of a finished diagnosis, when a user asks on the live page."""

from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId
from detexplain.probe.tally import counting_passes
from detexplain.runs.run import Run
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.cases import CaseJob
from detexplain.studies.diagnose.choice import Choice
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload
from detexplain.studies.diagnose.questions import map_options
from detexplain.studies.diagnose.survey import shown_errors


def find_cause(
    run: Run[DiagnosisPayload, Any], model: Detector, pixels: np.ndarray, image: ImageId, key: str
) -> Case:
    """Explain one error with the run's own settings, store it in the run, and return its case."""
    manifest, settings = run.manifest, run.manifest.settings
    record = run.folder.read(image, maps=True, pictures=True)
    errors = shown_errors(record.scored(model.labels), manifest.threshold) if record else []
    error = next((error for error in errors if error.key == key), None)
    if not (record and error):
        raise InputError("The run no longer has this error. Reload the page.")
    wanted = {image: [Choice(error, "asked")]}
    fill = settings.get("fill") or "black"
    job = CaseJob(model, wanted, map_options(settings), fill, manifest.threshold)
    with counting_passes() as tally:
        record = job.extend(record, LoadedImage(model, pixels))
    run.folder.add(replace(record, passes=tally.passes))
    return record.payload.cases[key]
