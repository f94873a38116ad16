"""Planning and running a sweep, from its settings to a finished run folder."""

from dataclasses import asdict

from detexplain.core.errors import notify
from detexplain.methods.options import Options
from detexplain.runs.setup import Setup
from detexplain.studies.sweep.columns import chosen_columns
from detexplain.studies.sweep.cost import describe_plan
from detexplain.studies.sweep.job import SweepJob
from detexplain.studies.sweep.methods import (
    method_conflicts,
    method_options,
    plain_name,
    revision_of,
    stored_options,
)
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.results import SweepRun
from detexplain.studies.sweep.settings import SWEEP, SweepSettings


class SweepPlan:
    """A sweep whose settings have been checked, and which is ready to run."""

    def __init__(self, settings: SweepSettings) -> None:
        columns = chosen_columns(settings.metrics)
        methods = method_options(settings)
        self._setup = setup = Setup(settings, SweepPayload)
        self._job = job = SweepJob(
            model=setup.model,
            methods=dict(self._revision_to_use(*pair) for pair in methods.items()),
            columns=columns,
            threshold=setup.threshold,
            classes=setup.classes,
            top=settings.top or setup.model.top,
            fill=settings.fill,
            steps=settings.steps,
            seed=settings.seed,
        )
        manifest = setup.manifest(
            SWEEP.kind,
            SWEEP.command,
            resolved={"fill": job.fill or "black", "top": job.top, "classes": job.classes},
            defaults={"fill": "black", "top": setup.model.top, "classes": []},
        )
        methods_json = {key: asdict(options) for key, options in job.methods.items()}
        self._manifest = manifest.model_copy(
            update={"methods": methods_json, "metrics": list(columns)}
        )
        setup.check(self._manifest, method_conflicts)
        self._pending = setup.unfinished(job)

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        return describe_plan(
            self._job, self._pending, len(self._setup.samples) - len(self._pending)
        )

    def run(self, progress: bool) -> SweepRun:
        self._setup.start(self._manifest, method_conflicts)
        self._setup.announce(self._plan() if progress else "", progress)
        self._setup.execute(self._job, self._pending, "sweep", progress)
        return SweepRun(self._setup.folder.path, self._setup.samples)

    def _revision_to_use(self, key: str, options: Options) -> tuple[str, Options]:
        """Return the key and options of the revision of a method that this sweep should use.

        If a stored earlier revision has explained every chosen image, with any budget and grid that
        were asked for, it is kept. Otherwise the current revision is run.
        """
        setup = self._setup
        stored = setup.folder.stored_manifest()
        others = [k for k in stored.methods if plain_name(k) == plain_name(key)] if stored else []
        if not stored or not others or key in others:
            return key, options
        earlier = max(others, key=revision_of)
        earlier_options = stored_options(stored.methods[earlier])
        settings = setup.settings
        asked = [name for name in ("budget", "grid") if getattr(settings, name) is not None]
        records = (setup.folder.read(sample.id) for sample in setup.samples)
        if all(getattr(options, name) == getattr(earlier_options, name) for name in asked) and all(
            record and (earlier in record.payload.results or not record.payload.targets)
            for record in records
        ):
            return earlier, earlier_options
        name = plain_name(key)
        notify(
            f"{name} has changed since this run began. Its stored results stay as "
            f"{name}@{revision_of(earlier)}, and {name} is run anew on the chosen images."
        )
        return key, options
