"""A diagnosis, from settings to a finished run folder."""

from collections import defaultdict
from collections.abc import Iterator

from detexplain.core.errors import InputError, check_choice
from detexplain.data.dataset import ImageId
from detexplain.io.archive import Json
from detexplain.methods.resolve import resolve_options
from detexplain.runs.record import Record
from detexplain.runs.setup import Setup
from detexplain.studies.diagnose.cases import CaseJob, map_options
from detexplain.studies.diagnose.errors import TYPES
from detexplain.studies.diagnose.mistakes import Mistake, choose, find_mistakes
from detexplain.studies.diagnose.payload import (
    Case,
    DiagnosisPayload,
)
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE, DiagnosisSettings
from detexplain.studies.diagnose.survey import SurveyJob
from detexplain.studies.diagnose.trials import MAX_IMAGES, TrialJob, chosen_kinds, plan_changes

MAX_PASSES_PER_ERROR = 200  # beside its map's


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
        self._settings, self._options = settings, map_options(options)
        self._setup = setup = Setup(settings, DiagnosisPayload, settings.truth)
        if any(sample.truth is None for sample in setup.samples):
            raise InputError(
                "A diagnosis needs the truth. Give --annotations, or --truth for one image."
            )
        if setup.is_whole:
            setup.dataset.check_scorable()
        maps = {
            "budget": options.budget,
            "grid": options.grid,
            "auto": options.auto,
            "fill": settings.fill or "black",
        }
        kinds = chosen_kinds(settings.trials, settings.explain)
        changes, skipped = plan_changes(setup.model, kinds)
        manifest = setup.manifest(DIAGNOSE.kind, maps if settings.explain else {})
        details: Json = {f"skipped {kind}": reason for kind, reason in skipped.items()}
        for one in changes:
            details[f"trial {one.flags}"] = {
                "kind": one.kind,
                "passes": one.model.passes_per_image,
                "pixels": one.pixels,
            }
        if "threshold" in kinds and "threshold" not in skipped:
            details["threshold trial"] = True
        self._manifest = manifest.model_copy(update={"details": manifest.details | details})
        setup.check(self._manifest)
        self._survey, self._trials = (
            SurveyJob(setup.model, setup.threshold),
            TrialJob(setup.model, changes),
        )
        sampled = {sample.id for sample in setup.chosen[:MAX_IMAGES]} if changes else set()
        self._sampled = [sample for sample in setup.samples if sample.id in sampled]

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        setup, count = self._setup, self._settings.explain
        images = len(setup.unfinished(self._survey))
        trials = len(setup.unfinished(self._trials, self._sampled))
        if not images:
            count = sum(len(one) for one in self._wanted(unexplained=True).values())
        per_error = self._options.budget + MAX_PASSES_PER_ERROR
        passes = (
            setup.model.passes_per_image * (images + count * per_error)
            + trials * self._trials.passes
        )
        changes = len(self._trials.changes)
        tried = f"Images for {changes} trials: {trials:,}. " if changes else ""
        return (
            f"Planned: up to {passes:,} passes. Images to run once: {images:,}. "
            f"{tried}Errors to explain: {count:,}."
        )

    def run(self, progress: bool) -> Diagnosis:
        setup, settings = self._setup, self._settings
        setup.start(self._manifest)
        setup.announce(self._plan() if progress else "", progress)
        setup.execute(self._survey, setup.unfinished(self._survey), "find", progress)
        # An image that has just failed is not tried again in each later phase.
        usable = {record.image for record in self._records() if record.payload.objects is not None}
        sampled = [sample for sample in self._sampled if sample.id in usable]
        setup.execute(self._trials, setup.unfinished(self._trials, sampled), "trials", progress)
        wanted = self._wanted(unexplained=False)
        job = CaseJob(setup.model, wanted, self._options, settings.fill or "black", setup.threshold)
        samples = [sample for sample in setup.samples if sample.id in wanted]
        setup.execute(job, setup.unfinished(job, samples), "causes", progress)
        return Diagnosis(settings.out, setup.samples)

    def _records(self) -> Iterator[Record[DiagnosisPayload]]:
        return filter(None, (self._setup.folder.read(sample.id) for sample in self._setup.samples))

    def _wanted(self, *, unexplained: bool) -> dict[ImageId, list[Mistake]]:
        """The errors to explain, by image. Those that version 1 explained come first."""
        setup, settings = self._setup, self._settings
        mistakes, cases = list[Mistake](), dict[tuple[ImageId, str], Case]()
        for record in self._records() if settings.explain else ():
            mistakes += find_mistakes(record, setup.model.labels, setup.threshold)
            cases |= {(record.image, key): case for key, case in record.payload.cases.items()}
        earlier = {place for place, case in cases.items() if case.chosen == "weight"}
        ordered = choose(mistakes, settings.types, setup.classes, settings.seed)
        ordered.sort(key=lambda one: (one.image, one.key) not in earlier)
        wanted: dict[ImageId, list[Mistake]] = defaultdict(list)
        for one in ordered[: settings.explain]:
            case = cases.get((one.image, one.key))
            if not (unexplained and case and case.cause):
                wanted[one.image].append(one)
        return dict(wanted)
