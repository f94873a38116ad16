"""A diagnosis's work, and about how long it will take."""

from dataclasses import dataclass

from detexplain.adapters.detector import Detector
from detexplain.runs.timing import pace
from detexplain.system.progress import duration
from detexplain.system.threads import usable_cores

# The work beside the model, in units of `pace`'s sum. Fitted with scripts/check_cost.py.
_PER_IMAGE, _PER_TRIAL, _PER_VIEW, _PER_PHASE, _PER_SUMMARY_IMAGE = 20, 3, 2, 1300, 17
_USUAL_SHARE = 0.75  # of the passes that trials, groups and causes may take


@dataclass(frozen=True)
class Workload:
    images: int  # to run once
    image_passes: int
    trials: int
    trial_images: int
    trial_passes: int
    trial_pixels: float  # in passes of the model as it is
    errors: int
    view_passes: int  # for groups of errors and single ones

    @property
    def passes(self) -> int:
        return self.image_passes + self.trial_passes + self.view_passes

    def describe(self, model: Detector, workers: int | None) -> str:
        text = f"Planned: up to {self.passes:,} passes"
        if self.passes and (measured := pace(model)):
            text += f", about {duration(self._seconds(measured[0], measured[1], workers))} here"
        trials = (
            f"Images for {self.trials} trials: {self.trial_images:,}. " if self.trial_images else ""
        )
        return (
            f"{text}. Images to run once: {self.images:,}. {trials}Errors to explain: "
            f"{self.errors:,}."
        )

    def _seconds(self, per_pass: float, per_sum: float, workers: int | None) -> float:
        later = _USUAL_SHARE * (self.trial_pixels + self.view_passes)
        host: float = _PER_IMAGE * (self.images + self.trial_images)
        host += _USUAL_SHARE * (_PER_TRIAL * self.trial_passes + _PER_VIEW * self.view_passes)
        phases = bool(self.images) + bool(self.trial_images) + 2 * bool(self.view_passes)
        alone = _PER_PHASE * phases + _PER_SUMMARY_IMAGE * self.images * min(phases, 3)
        cores = min(workers or usable_cores(), usable_cores())
        return per_pass * (self.image_passes + later) + per_sum * (host / cores + alone)
