"""A sweep, from settings to a finished run folder."""

import sys
from dataclasses import asdict

from detexplain.runs.plan import describe_plan
from detexplain.runs.run import Comparison
from detexplain.runs.settings import SweepSettings
from detexplain.runs.setup import Setup
from detexplain.runs.sweep_job import SweepJob


class Sweep:
    """A sweep that is checked and planned, but has written nothing yet."""

    def __init__(self, settings: SweepSettings) -> None:
        self._setup = setup = Setup(settings)
        self._job = job = SweepJob(
            model=setup.model,
            methods=settings.method_options(),
            columns=settings.metrics,
            threshold=setup.threshold,
            classes=setup.classes,
            top=settings.top or setup.model.top,
            fill=settings.fill,
            steps=settings.steps,
            seed=settings.seed,
        )
        fixed = {"fill": job.fill, "top": job.top, "steps": job.steps, "classes": job.classes}
        self._manifest = setup.manifest("sweep", fixed) | {
            "methods": {method: asdict(options) for method, options in job.methods.items()},
            "metrics": list(job.columns),
        }
        self._left = setup.unfinished(job, self._manifest)

    def describe(self) -> str:
        done = len(self._setup.samples) - len(self._left)
        return f"{self._job.model}\n{describe_plan(self._job, self._left, done)}"

    def run(self, progress: bool) -> Comparison:
        self._setup.start(self._manifest)
        if progress:
            print(self.describe(), file=sys.stderr)
        self._setup.execute(self._job, [sample for sample, _ in self._left], "sweep", progress)
        return Comparison(self._setup.folder.path, self._setup.samples)
