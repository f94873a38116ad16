"""A diagnosis, from settings to a finished run folder."""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError, check_choice
from detexplain.data.dataset import ImageId
from detexplain.diagnosis.cases import CaseJob
from detexplain.diagnosis.errors import TYPES
from detexplain.diagnosis.mistakes import Mistake, choose, find_mistakes
from detexplain.diagnosis.results import Diagnosis
from detexplain.methods.resolve import resolve_options
from detexplain.runs.record import Record
from detexplain.runs.settings import RunSettings, Whole, Words
from detexplain.runs.setup import Setup

# An error is a close call on the image as it is. With half of it hidden both classes collapse, and
# the cells blamed then fix it no more often than random ones do.
_KEEP = 0.85


class DiagnosisSettings(RunSettings):
    truth: Any = None  # boxes typed for one image, in place of annotations
    explain: Whole = Field(default=20, ge=0)
    types: Words = ()


@dataclass(frozen=True)
class DetectJob:
    """Asks for no more than the one pass that starts every record."""

    model: Detector

    def is_done(self, record: Record) -> bool:
        return not record.error

    def extend(self, record: Record, pixels: np.ndarray) -> Record:
        return record


def run_diagnosis(settings: DiagnosisSettings, progress: bool) -> Diagnosis:
    for kind in settings.types:
        check_choice("error type", kind, TYPES)
    options = resolve_options(
        "hsic-focus",
        budget=settings.budget,
        cap=settings.cap,
        grid=settings.grid,
        seed=settings.seed,
    )
    options = replace(options, keep=_KEEP)
    setup = Setup(settings, settings.truth)
    if any(sample.truth is None for sample in setup.samples):
        raise InputError(
            "A diagnosis needs the truth. Give --annotations, or --truth for one image."
        )
    fixed = {
        "budget": options.budget,
        "grid": options.grid,
        "auto": options.auto,
        "fill": settings.fill,
    }
    manifest = setup.manifest("diagnosis", fixed if settings.explain else {})
    finding = DetectJob(setup.model)
    left = setup.unfinished(finding, manifest)
    setup.start(manifest)
    if progress:
        print(f"{setup.model}\nImages: {len(left):,} to run once.", file=sys.stderr)
    setup.execute(finding, [sample for sample, _ in left], "find", progress)

    records = filter(None, (setup.folder.read(sample.id, maps=False) for sample in setup.samples))
    mistakes = (
        one for r in records for one in find_mistakes(r, setup.model.labels, setup.threshold)
    )
    wanted: dict[ImageId, list[Mistake]] = defaultdict(list)
    for mistake in choose(mistakes, settings.explain, settings.types, setup.classes):
        wanted[mistake.image].append(mistake)
    job = CaseJob(setup.model, dict(wanted), options, settings.fill, setup.threshold)
    samples = [sample for sample in setup.samples if sample.id in wanted]
    setup.execute(
        job, [sample for sample, _ in setup.unfinished(job, manifest, samples)], "explain", progress
    )
    return Diagnosis(settings.out, setup.samples)
