"""Planning and running a diagnosis, from its settings to a finished run folder."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from detexplain.core.errors import InputError, check_choice, notify
from detexplain.data.dataset import ImageId, Sample
from detexplain.data_checks.study import gather_data_facts, outdate_data_facts
from detexplain.evaluation.errors import TYPES, find_errors
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.thresholds import threshold_curve
from detexplain.io.archive import Json, read_json
from detexplain.io.files import printable
from detexplain.methods.resolve import resolve_options
from detexplain.runs.manifest import read_manifest
from detexplain.runs.record import Record, records_digest, with_groups
from detexplain.runs.setting_trials import (
    MAX_IMAGES,
    SettingTrialJob,
    chosen_kinds,
    joined,
    plan_trials,
)
from detexplain.runs.settings import shard_slice
from detexplain.runs.setup import Setup
from detexplain.runs.summary import SUMMARY_VERSION
from detexplain.runs.trials import TrialsFailed, trial_runner
from detexplain.studies.diagnose import group_causes
from detexplain.studies.diagnose.cases import CaseJob, with_only
from detexplain.studies.diagnose.choice import Choice, Place, choose
from detexplain.studies.diagnose.estimate import Workload
from detexplain.studies.diagnose.gains import LOOKS, is_losing, measure_gains, to_join
from detexplain.studies.diagnose.group_causes import MOST_GROUPS, PASSES_PER_GROUP
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.review import write_origins
from detexplain.studies.diagnose.settings import DIAGNOSE, DiagnosisSettings
from detexplain.studies.diagnose.standing import Standing, labelled_classes
from detexplain.studies.diagnose.survey import SurveyJob

MAX_PASSES_PER_ERROR = 200  # not counting the passes of its map


class DiagnosisPlan:
    """A diagnosis whose settings have been checked, and which is ready to run.

    It has four phases: survey every image, try other settings, find the causes of groups of errors,
    and explain single errors.
    """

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
        self._settings = settings
        self._options = options
        self._setup = setup = Setup(
            settings, DiagnosisPayload, settings.truth, settings.predictions
        )
        if any(sample.truth is None for sample in setup.chosen):
            raise InputError(
                "A diagnosis needs the truth. Give --annotations, or --truth for one image. For "
                "photos or video with no labels, use detexplain field."
            )
        if setup.is_whole:
            setup.dataset.check_scorable(backgrounds=True)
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
        manifest = setup.manifest(DIAGNOSE.kind, DIAGNOSE.command, maps if explain else {})
        self._manifest = manifest.model_copy(update={"trials": stored})
        setup.check(self._manifest)
        self._survey = SurveyJob(setup.model, setup.threshold)
        self._trials = SettingTrialJob(setup.model, trials)
        ours = {sample.id for sample in setup.samples} if trials else set()
        self._sampled = [sample for sample in setup.chosen[:MAX_IMAGES] if sample.id in ours]

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        """Describe the work that is left, given what the run folder already holds."""
        setup = self._setup
        model = setup.model
        errors = setup.request["explain"]
        surveys = setup.unfinished(self._survey, setup.held())
        if not model.passes_per_image:
            return f"Planned: no pass. Images to read: {len(surveys):,}."
        images = sum(self._survey.needs_pass(record) for _, record in surveys)
        trials = self._trials
        groups = MOST_GROUPS if errors else 0
        if not images:
            records = self._records(setup.samples)
            explained = self._explained(records)
            errors = sum(choice.place not in explained for choice in self._choices(setup.request))
            groups *= bool(errors)
            for look in self._looks():
                trials = self._after_look(trials, look)
        tried = len(setup.unfinished(trials, self._sampled))
        views = errors * (self._options.budget + MAX_PASSES_PER_ERROR) + groups * PASSES_PER_GROUP
        passes, pixels = trials.cost()
        return Workload(
            images=images,
            image_passes=images * model.passes_per_image * (1 + model.validates_apart),
            trials=len(trials.running),
            trial_images=tried,
            trial_passes=tried * passes,
            trial_pixels=tried * pixels,
            errors=errors,
            view_passes=views * model.passes_per_image,
        ).describe(model, self._settings.workers)

    def run(self, progress: bool) -> Diagnosis:
        """Run every unfinished phase, and return the results.

        With `progress`, a first report is written after the survey, so that an interrupted run
        still has findings.
        """
        setup, settings = self._setup, self._settings
        plan = self._plan() if progress else ""
        old_ap50 = _stored_ap50(settings.out)
        setup.start(self._manifest)
        write_origins(settings.out, setup.as_read.samples)
        outdate_data_facts(setup.folder)
        setup.announce(plan, progress)
        surveys = setup.unfinished(self._survey, setup.held())
        setup.execute(self._survey, surveys, "find", progress)
        self._drop_unchosen_cases()
        if all(setup.folder.record_path(sample.id).exists() for sample in setup.chosen):
            gather_data_facts(setup, progress)  # only the last shard to finish gets here
        so_far = None
        if progress and surveys and (self._sampled or setup.request["explain"]):
            so_far = Diagnosis(settings.out, setup.samples).write()
            report = settings.out / "report.html"
            print(
                printable(f"A first report is in {report}. Settings and causes follow."),
                file=sys.stderr,
            )
        try:
            self._try_settings(progress)
            self._explain_groups(progress)
            self._explain_errors(progress)
        except KeyboardInterrupt:
            if so_far:
                _tell_first_findings(so_far)
            raise
        run = Diagnosis(settings.out, setup.samples)
        if setup.data_changed and None not in (old_ap50, new := run.overview.ap50.mean):
            notify(
                f"With these changes, AP50 goes from {100 * (old_ap50 or 0):.1f} to "
                f"{100 * (new or 0):.1f}."
            )
        return run

    def _looks(self) -> list[int]:
        """Return the image counts after which losing trials may be stopped.

        A shard lacks the other shards' results, so it stops no trial.
        """
        return [] if self._settings.shard else [n for n in LOOKS if n < len(self._sampled)]

    def _after_look(self, job: SettingTrialJob, images: int) -> SettingTrialJob:
        """Return the job without the trials that are losing on the first `images` images."""
        records = self._records(self._sampled)[:images]
        labels = self._setup.model.labels
        losing = {
            trial.name
            for trial in job.running
            if all(trial.name in record.tables for record in records)
            and is_losing(records, labels, trial.name, self._setup.threshold)
        }
        return replace(job, dropped=job.dropped | losing)

    def _try_settings(self, progress: bool) -> None:
        """Run each trial on the sampled images, and then the helpful settings together."""
        setup, job = self._setup, self._trials
        # An image that has just failed is not tried again in each later phase.
        usable = {r.image for r in self._records(self._sampled) if r.payload.surveyed}
        sampled = [sample for sample in self._sampled if sample.id in usable]
        with setup.workers(job, len(sampled)) as work:
            for images in (*self._looks(), None):
                fields = {sample.id: {"dropped": job.dropped} for sample in sampled}
                work(setup.unfinished(job, sampled[:images]), "trials", progress, fields)
                job = self._after_look(job, images) if images else job
        if self._settings.shard or len({trial.kind for trial in job.running}) < 2:
            return
        records = self._records(setup.held())
        by_name = {trial.name: trial for trial in job.trials}
        manifest = read_manifest(setup.folder.path)
        board = Scoreboard([record.scored(setup.model.labels) for record in with_groups(records)])
        best = threshold_curve(board, setup.threshold, board.resamples(0)).best
        names = [" ".join(gain.flags) for gain in to_join(measure_gains(manifest, records, best))]
        if names and all(name in by_name for name in names):
            trial = joined(setup.model, [by_name[name] for name in names])
            setup.folder.join(
                self._manifest.model_copy(update={"trials": {trial.name: trial.stored()}})
            )
            job = SettingTrialJob(setup.model, [trial])
            setup.execute(job, setup.unfinished(job, sampled), "together", progress)

    def _explain_groups(self, progress: bool) -> None:
        """Search for the causes of groups of errors, and store them in the manifest."""
        setup, seed, request = self._setup, self._settings.seed, self._setup.request
        if not request["explain"] or self._settings.shard:
            return
        finished = [record for record in setup.folder.records() if record.detections is not None]
        held = {sample.id for sample in setup.held()}
        records = [r for r in finished if r.image in held and r.payload.surveyed and not r.error]
        standing = Standing(
            records, setup.model.labels, setup.threshold, labelled=labelled_classes(self._manifest)
        )
        groups = group_causes.groups_to_test(standing, seed, request["types"], request["classes"])
        if progress and groups:
            print("Seeking the causes of groups of errors...", file=sys.stderr)
        with trial_runner(setup, sum(len(group.errors) for group in groups)) as runner:
            try:
                causes = group_causes.find_group_causes(groups, records, runner.run, seed)
            except TrialsFailed as error:
                notify(f"No group of errors got a cause, since {error}")
                return
        stored = group_causes.StoredGroupCauses(records=records_digest(finished), causes=causes)
        setup.folder.store_detail(group_causes.DETAIL, stored.model_dump(mode="json"))

    def _explain_errors(self, progress: bool) -> None:
        """Map each chosen error, and search for its cause."""
        setup = self._setup
        fill = self._settings.fill or "black"
        wanted: dict[ImageId, list[Choice]] = defaultdict(list)
        for choice in self._choices(setup.request):
            wanted[choice.error.image.id].append(choice)
        job = CaseJob(setup.model, wanted, self._options, fill, setup.threshold)
        samples = [sample for sample in setup.samples if sample.id in wanted]
        setup.execute(job, setup.unfinished(job, samples), "causes", progress)

    def _records(self, samples: Iterable[Sample]) -> list[Record[DiagnosisPayload]]:
        """Return the stored records of those samples that already have detections."""
        records = (self._setup.read(sample.id) for sample in samples)
        return [record for record in records if record and record.detections is not None]

    def _explained(self, records: Sequence[Record[DiagnosisPayload]]) -> set[Place]:
        """Return the image and key of each error whose cause has already been searched for."""
        return {(r.image, key) for r in records for key, c in r.payload.cases.items() if c.cause}

    def _choices(self, request: Json) -> list[Choice]:
        """Return the errors that a command explains."""
        if not request["explain"]:
            return []
        setup = self._setup
        records = self._records(setup.drawn(request)[shard_slice(request["shard"])])
        images = (record.scored(setup.model.labels).above(setup.threshold) for record in records)
        errors = (error for image in images for error in find_errors(image))
        choices = choose(errors, request["types"], request["classes"], self._settings.seed)
        return choices[: request["explain"]]

    def _drop_unchosen_cases(self) -> None:
        """Remove the stored cases that none of the run's commands would choose any more.

        New labels or images change which errors are drawn, even on images that have not changed.
        Cases that a user asked for on the live page are kept.
        """
        folder = self._setup.folder
        requests = read_manifest(folder.path).requests
        if not any(request["explain"] for request in requests):
            return
        with folder.locked():
            requests = read_manifest(folder.path).requests  # a shard may have just joined
            reasons: dict[ImageId, dict[str, str]] = defaultdict(dict)
            requests = sorted(requests, key=lambda request: bool(request["classes"]))
            for choice in (c for request in requests for c in self._choices(request)):
                reasons[choice.error.image.id].setdefault(choice.error.key, choice.reason)
            for record in folder.records():
                asked = (k for k, case in record.payload.cases.items() if case.chosen == "asked")
                wanted = dict.fromkeys(asked, "asked") | reasons[record.image]
                if any(wanted.get(k) != case.chosen for k, case in record.payload.cases.items()):
                    path = folder.record_path(record.image)
                    folder.replace(
                        with_only(folder.read_file(path, maps=True, pictures=True), wanted)
                    )


def _stored_ap50(folder: Path) -> float | None:
    """Return the AP50 in the folder's last summary, or None if there is none."""
    with contextlib.suppress(InputError):  # the last command may have stopped before its summary
        return read_json(folder / "summary.json", "summary", SUMMARY_VERSION, 1 << 30).get("ap50")
    return None


def _tell_first_findings(run: Diagnosis) -> None:
    """Print the top findings of the first report, for a run that was interrupted."""
    lines = [f"- {finding.text}" for finding in run.results.findings[:3]]
    opening = f"So far, before all settings and causes were tried ({run.path / 'report.html'}):"
    if lines:
        print(printable("\n".join([opening, *lines])), file=sys.stderr)
