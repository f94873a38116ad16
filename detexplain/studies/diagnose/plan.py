"""A diagnosis, from settings to a finished run folder."""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError, check_choice
from detexplain.data.dataset import ImageId
from detexplain.methods.resolve import resolve_options
from detexplain.runs.record import Record
from detexplain.runs.setup import Setup
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.cases import CaseJob
from detexplain.studies.diagnose.errors import TYPES
from detexplain.studies.diagnose.mistakes import Mistake, choose, find_mistakes
from detexplain.studies.diagnose.payload import (
    DiagnosisPayload,
)
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE, DiagnosisSettings

# An error is a close call on the image as it is. With half of it hidden both classes collapse, and
# the cells blamed then fix it no more often than random ones do.
_KEEP = 0.85


@dataclass(frozen=True)
class DetectJob:
    """Asks for no more than the one pass that starts every record."""

    model: Detector

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        return True

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        return record


class DiagnosisPlan:
    def __init__(self, settings: DiagnosisSettings) -> None:
        for kind in settings.types:
            check_choice("error type", kind, TYPES)
        options = resolve_options(
            "hsic-focus",
            budget=settings.budget,
            cap=settings.cap,
            grid=settings.grid,
            seed=settings.seed,
        )
        self._settings, self._options = settings, replace(options, keep=_KEEP)
        self._setup = setup = Setup(settings, DiagnosisPayload, settings.truth)
        if any(sample.truth is None for sample in setup.samples):
            raise InputError(
                "A diagnosis needs the truth. Give --annotations, or --truth for one image."
            )
        maps = {
            "budget": options.budget,
            "grid": options.grid,
            "auto": options.auto,
            "fill": settings.fill,
        }
        self._manifest = setup.manifest(DIAGNOSE.kind, maps if settings.explain else {})
        setup.check(self._manifest)
        self._left = setup.unfinished(DetectJob(setup.model))

    def describe(self) -> str:
        return f"{self._setup.model}\nImages: {len(self._left):,} to run once."

    def run(self, progress: bool) -> Diagnosis:
        setup, settings = self._setup, self._settings
        setup.start(self._manifest)
        if progress:
            print(self.describe(), file=sys.stderr)
        setup.execute(DetectJob(setup.model), self._left, "find", progress)

        records = filter(None, (setup.folder.read(sample.id) for sample in setup.samples))
        mistakes = (
            one for r in records for one in find_mistakes(r, setup.model.labels, setup.threshold)
        )
        wanted: dict[ImageId, list[Mistake]] = defaultdict(list)
        for mistake in choose(mistakes, settings.explain, settings.types, setup.classes):
            wanted[mistake.image].append(mistake)
        job = CaseJob(setup.model, dict(wanted), self._options, settings.fill, setup.threshold)
        samples = [sample for sample in setup.samples if sample.id in wanted]
        setup.execute(job, setup.unfinished(job, samples), "explain", progress)
        return Diagnosis(settings.out, setup.samples)
