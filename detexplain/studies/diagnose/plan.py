"""A diagnosis, from settings to a finished run folder."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from detexplain.core.errors import InputError, check_choice, notify
from detexplain.data.dataset import ImageId, Sample
from detexplain.data_checks.study import gather_data_facts
from detexplain.evaluation.errors import TYPES, find_errors
from detexplain.io.archive import Json, read_json
from detexplain.legacy.manifests import may_hold_any_case
from detexplain.legacy.records import CHOSEN_BY_WEIGHT
from detexplain.methods.resolve import resolve_options
from detexplain.runs.manifest import read_manifest
from detexplain.runs.record import Record
from detexplain.runs.run import SUMMARY_VERSION
from detexplain.runs.settings import shard_slice
from detexplain.runs.setup import Setup
from detexplain.studies.diagnose.cases import CaseJob, map_options, with_only
from detexplain.studies.diagnose.choice import Choice, Place, choose
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE, DiagnosisSettings
from detexplain.studies.diagnose.survey import SurveyJob
from detexplain.studies.diagnose.trials import MAX_IMAGES, TrialJob, chosen_kinds, plan_trials

MAX_PASSES_PER_ERROR = 200  # beside its map's


class DiagnosisPlan:
    def __init__(self, settings: DiagnosisSettings) -> None:
        for kind in settings.types:
            check_choice("error type", kind, TYPES)
        settings.check_source()
        options = resolve_options(
            "hsic-focus",
            budget=settings.budget,
            cap=settings.cap,
            grid=settings.grid,
            seed=settings.seed,
        )
        self._settings, self._options = settings, map_options(options)
        self._setup = setup = Setup(
            settings, DiagnosisPayload, settings.truth, settings.predictions
        )
        if any(sample.truth is None for sample in setup.chosen):
            raise InputError(
                "A diagnosis needs the truth. Give --annotations, or --truth for one image."
            )
        if setup.is_whole:
            setup.dataset.check_scorable()
        explain = 0 if settings.predictions else settings.explain
        setup.request |= {
            "explain": explain,
            "types": list(settings.types),
            "classes": setup.classes,
        }
        maps = {
            "budget": options.budget,
            "grid": options.grid,
            "auto": options.auto,
            "fill": settings.fill or "black",
        }
        trials, stored = plan_trials(setup.model, chosen_kinds(settings.trials, settings.explain))
        manifest = setup.manifest(DIAGNOSE.kind, maps if explain else {})
        self._manifest = manifest.model_copy(update={"trials": stored})
        setup.check(self._manifest)
        self._survey = SurveyJob(setup.model, setup.threshold)
        self._trials = TrialJob(setup.model, trials)
        sampled = {sample.id for sample in setup.chosen[:MAX_IMAGES]} if trials else set()
        self._sampled = [sample for sample in setup.samples if sample.id in sampled]

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        setup, errors = self._setup, self._setup.request["explain"]
        surveys = setup.unfinished(self._survey, setup.held())
        images = sum(self._survey.needs_pass(record) for _, record in surveys)
        tried = len(setup.unfinished(self._trials, self._sampled))
        if not images:
            explained = self._explained(self._records(setup.samples))
            errors = sum(choice.place not in explained for choice in self._choices(setup.request))
        per_error = self._options.budget + MAX_PASSES_PER_ERROR
        passes = setup.model.passes_per_image * (images + errors * per_error)
        passes += tried * self._trials.passes
        count = len(self._trials.trials)
        trials = f"Images for {count} trials: {tried:,}. " if count else ""
        if not setup.model.passes_per_image:
            return f"Planned: no pass. Images to read: {len(surveys):,}."
        return (
            f"Planned: up to {passes:,} passes. Images to run once: {images:,}. "
            f"{trials}Errors to explain: {errors:,}."
        )

    def run(self, progress: bool) -> Diagnosis:
        setup, settings = self._setup, self._settings
        plan = self._plan() if progress else ""
        setup.start(self._manifest)
        setup.announce(plan, progress)
        setup.execute(self._survey, setup.unfinished(self._survey, setup.held()), "find", progress)
        self._drop_unchosen_cases()
        if all(setup.folder.record_path(sample.id).exists() for sample in setup.chosen):
            gather_data_facts(setup, progress)  # by the last shard to get here
        # An image that has just failed is not tried again in each later phase.
        usable = {r.image for r in self._records(self._sampled) if r.payload.surveyed}
        sampled = [sample for sample in self._sampled if sample.id in usable]
        setup.execute(self._trials, setup.unfinished(self._trials, sampled), "trials", progress)
        wanted: dict[ImageId, list[Choice]] = defaultdict(list)
        for choice in self._choices(setup.request):
            wanted[choice.error.image.id].append(choice)
        job = CaseJob(setup.model, wanted, self._options, settings.fill or "black", setup.threshold)
        samples = [sample for sample in setup.samples if sample.id in wanted]
        setup.execute(job, setup.unfinished(job, samples), "causes", progress)
        run = Diagnosis(settings.out, setup.samples)
        if setup.data_changed:
            _tell_new_score(run)
        return run

    def _records(self, samples: Iterable[Sample]) -> list[Record[DiagnosisPayload]]:
        records = (self._setup.read(sample.id) for sample in samples)
        return [record for record in records if record and record.detections is not None]

    def _explained(self, records: Sequence[Record[DiagnosisPayload]]) -> set[Place]:
        return {(r.image, key) for r in records for key, c in r.payload.cases.items() if c.cause}

    def _choices(self, request: Json) -> list[Choice]:
        """The errors that a command explains. Any that lack only their cause come first."""
        if not request["explain"]:
            return []
        setup = self._setup
        records = self._records(setup.drawn(request)[shard_slice(request["shard"])])
        images = (record.scored(setup.model.labels).above(setup.threshold) for record in records)
        errors = (error for image in images for error in find_errors(image))
        choices = choose(errors, request["types"], request["classes"], self._settings.seed)
        begun = {
            (record.image, key)
            for record in records
            for key, case in record.payload.cases.items()
            if case.chosen == CHOSEN_BY_WEIGHT
        }
        return sorted(choices, key=lambda choice: choice.place not in begun)[: request["explain"]]

    def _drop_unchosen_cases(self) -> None:
        """New labels or images change which errors are drawn, also on images that are the same."""
        folder = self._setup.folder
        requests = read_manifest(folder.path).requests
        if may_hold_any_case(requests) or not any(request["explain"] for request in requests):
            return
        with folder.locked():
            requests = read_manifest(folder.path).requests  # a shard may have just joined
            reasons: dict[ImageId, dict[str, str]] = defaultdict(dict)
            for choice in (c for request in requests for c in self._choices(request)):
                reasons[choice.error.image.id].setdefault(choice.error.key, choice.reason)
            for record in folder.records():
                wanted = reasons[record.image]
                if any(wanted.get(k) != case.chosen for k, case in record.payload.cases.items()):
                    path = folder.record_path(record.image)
                    folder.replace(
                        with_only(folder.read_file(path, maps=True, pictures=True), wanted)
                    )


def _tell_new_score(run: Diagnosis) -> None:
    with contextlib.suppress(InputError):  # the last command may have stopped before its summary
        before = read_json(run.path / "summary.json", "summary", SUMMARY_VERSION, 1 << 30)
        old, new = before.get("ap50"), run.summary["ap50"]
        if old is not None and new is not None:
            notify(f"With these changes, AP50 goes from {100 * old:.1f} to {100 * new:.1f}.")
