"""Planning and running an audit, from its settings to a finished run folder."""

import sys
from collections.abc import Iterable

from detexplain.core.errors import InputError, check_choice, notify
from detexplain.data_checks.study import gather_data_facts, outdate_data_facts
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, not_tested
from detexplain.runs.record import Payload, records_digest
from detexplain.runs.setup import Setup, Work
from detexplain.runs.timing import planned_passes
from detexplain.runs.trials import TrialJob, TrialRunner, TrialsFailed
from detexplain.studies.audit.alarms import Backgrounds
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.results import Audit
from detexplain.studies.audit.settings import AUDIT, AuditSettings
from detexplain.studies.audit.table import ALARMS, CHECKS, DATA, MOST_PASSES, CheckResult

_OTHER_SECONDS = 0.005  # the time to read, edit and store an image, on top of its forward pass


class AuditPlan:
    """An audit whose settings have been checked, and which is ready to run."""

    def __init__(self, settings: AuditSettings) -> None:
        names = (DATA, *CHECKS)
        for name in settings.checks:
            check_choice("check", name, (*names, "all"))
        self._checks = [name for name in names if {name, "all"} & set(settings.checks)]
        if not self._checks:
            raise InputError(f"--checks names no check. Choose from: all, {', '.join(names)}.")
        if settings.backgrounds and not settings.backgrounds.is_dir():
            raise InputError(f"{settings.backgrounds} is not a folder. Check --backgrounds.")
        self._settings = settings
        self._setup = setup = Setup(settings, Payload)
        if settings.annotations is not None and setup.is_whole:
            setup.dataset.check_scorable()
        if settings.backgrounds and setup.model.is_classifier:
            raise InputError("A classifier names a class in every photo. Leave out --backgrounds.")
        setup.request |= {"checks": self._checks}
        manifest = setup.manifest(AUDIT.kind, AUDIT.command)
        self._manifest = manifest.model_copy(update={"forgets_earlier_requests": True})
        setup.check(self._manifest)
        self._job = TrialJob(setup.model, setup.threshold)
        self._backgrounds = settings.backgrounds and Backgrounds(setup, settings.backgrounds)

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        """Describe the most work that is left, and about how long it will take."""
        setup = self._setup
        records = [setup.read(sample.id) for sample in setup.samples]
        images = sum(record is None or record.detections is None for record in records)
        images += self._backgrounds.pending if self._backgrounds else 0
        edited = min(
            sum(CHECKS[name].passes for name in self._checks if name in CHECKS), MOST_PASSES
        )
        planned = planned_passes(
            setup.model,
            setup.model.passes_per_image * (images + edited),
            _OTHER_SECONDS * (images + edited),
        )
        return (
            f"{planned} Images to run once: {images:,}. Edited copies: up to {edited:,}, less "
            "any that are stored."
        )

    def run(self, progress: bool) -> Audit:
        """Detect on every image, and then run the checks unless other shards are unfinished."""
        setup, settings = self._setup, self._settings
        plan = self._plan() if progress else ""
        setup.start(self._manifest)
        self._forget_results()
        setup.announce(plan, progress)
        # One set of workers serves every round of every check.
        with setup.workers(self._job, len(setup.chosen)) as work:
            work(setup.unfinished(self._job, setup.held()), "find", progress)
            if waiting := sum(setup.read(sample.id) is None for sample in setup.chosen):
                notify(
                    f"{waiting:,} images are other shards'. The last shard to end runs the checks."
                )
            else:
                self._check_data(progress)
                self._check_model(work, progress)
        return Audit(settings.out, setup.samples, None if waiting else settings.fail_on)

    def _forget_results(self) -> None:
        """Drop the last command's verdicts, and the pictures of checks that won't run again.

        The stored trials stay, so reaching the same verdicts again is quick.
        """
        folder = self._setup.folder
        folder.drop_details([ALARMS, *CHECKS])
        outdate_data_facts(folder)
        asked = [*self._checks, *([ALARMS] if self._backgrounds else [])]
        for name in {ALARMS, *CHECKS}.difference(asked):
            Evidence(folder.path, name).keep_only([])

    def _check_data(self, progress: bool) -> None:
        """Run the checks of the data, and count false alarms on any background photos."""
        if DATA in self._checks:
            gather_data_facts(self._setup, progress)
        if self._backgrounds:
            evidence = Evidence(self._settings.out, ALARMS)
            results, passes = self._backgrounds.measure(evidence, progress)
            self._store(ALARMS, results, evidence, CheckResult(passes=passes))

    def _check_model(self, work: Work, progress: bool) -> None:
        """Run each chosen check of the model, within its share of the passes."""
        setup = self._setup
        waiting = [name for name in self._checks if name in CHECKS]
        if not waiting:
            return
        present = {sample.id for sample in setup.dataset.samples if sample.source}
        finished = [record for record in setup.folder.records() if record.detections is not None]
        runner = TrialRunner(setup, work)
        audit = AuditContext(
            setup, (r for r in finished if r.image in present and not r.error), runner
        )
        while waiting:
            name = waiting.pop(0)
            if progress:
                print(f"Checking {name}...", file=sys.stderr)
            left = MOST_PASSES - runner.passes - sum(CHECKS[later].reserved for later in waiting)
            audit.begin(name, min(CHECKS[name].passes, left))
            try:
                results = list(CHECKS[name].run(audit))
            except TrialsFailed as error:
                results = [not_tested(name, f"{name}, since {error}")]
            self._store(
                name, results, audit.evidence, CheckResult(records=records_digest(finished))
            )

    def _store(
        self,
        name: str,
        results: Iterable[Finding | Checked | Limit],
        evidence: Evidence,
        stored: CheckResult,
    ) -> None:
        """Store a check's results in the manifest, and delete the pictures that none uses."""
        results = list(results)
        stored.findings = [result for result in results if isinstance(result, Finding)]
        stored.checked = [result for result in results if isinstance(result, Checked)]
        stored.limits = [result for result in results if isinstance(result, Limit)]
        self._setup.folder.store_detail(name, stored.model_dump(mode="json"))
        pictures = [p for r in results if not isinstance(r, Checked) for p in r.pictures]
        evidence.keep_only(pictures, [finding.tests for finding in stored.findings])
