"""Counting a diagnosis's work, and estimating how long it will take."""

from dataclasses import dataclass

from detexplain.adapters.detector import Detector
from detexplain.runs.timing import pace
from detexplain.system.progress import duration
from detexplain.system.threads import usable_cores

# The CPU time outside the model, in multiples of the reference loop that `pace` times. These were
# fitted with scripts/check_cost.py.
_PER_IMAGE = 20
_PER_TRIAL = 3
_PER_VIEW = 2
_PER_PHASE = 1300
_PER_SUMMARY_IMAGE = 17
_USUAL_SHARE = 0.75  # trials, groups and causes usually take this share of their allowed passes


@dataclass(frozen=True)
class Workload:
    """The images and forward passes that a diagnosis still needs, at most."""

    images: int  # images that still need their first pass
    image_passes: int
    trials: int
    trial_images: int
    trial_passes: int
    trial_pixels: float  # the trials' input pixels, in multiples of one unchanged pass
    errors: int
    view_passes: int  # passes on edited images, for groups of errors and single errors

    @property
    def passes(self) -> int:
        return self.image_passes + self.trial_passes + self.view_passes

    def describe(self, model: Detector, workers: int | None) -> str:
        """Return the plan in words, with a duration if the model's speed can be measured."""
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
        """Estimate the duration from the two timings that `pace` returns."""
        later_passes = _USUAL_SHARE * (self.trial_pixels + self.view_passes)
        parallel_work: float = _PER_IMAGE * (self.images + self.trial_images)
        parallel_work += _USUAL_SHARE * (
            _PER_TRIAL * self.trial_passes + _PER_VIEW * self.view_passes
        )
        phases = bool(self.images) + bool(self.trial_images) + 2 * bool(self.view_passes)
        serial_work = _PER_PHASE * phases + _PER_SUMMARY_IMAGE * self.images * min(phases, 3)
        cores = min(workers or usable_cores(), usable_cores())
        return per_pass * (self.image_passes + later_passes) + per_sum * (
            parallel_work / cores + serial_work
        )
