"""Trying edits on the image of one error, and seeing whether the error remains."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from detexplain.core.boxes import as_corners
from detexplain.core.frame import size_of
from detexplain.evaluation.errors import Error
from detexplain.experiment.copies import draw_shifts
from detexplain.experiment.outcome import Outcome, Place, read_outcomes
from detexplain.experiment.trials import Experiment, Trial, TrialStore
from detexplain.io.archive import Json
from detexplain.perturb.edits import Edit, Move
from detexplain.perturb.patches import in_fractions
from detexplain.probe.executor import Executor
from detexplain.probe.image import ModelImage
from detexplain.studies.diagnose.causes.observation import Goal, Observation, error_places, observe

NEAR_TIE = 0.02  # a confidence this close to the threshold is a near-tie


@dataclass(frozen=True)
class PossibleFix:
    """Edits that may fix an error, with the cause that their success would point to."""

    cause: str
    text: str
    edits: tuple[Edit, ...] = ()
    nms_iou: float | None = None
    settings: Json = field(default_factory=dict, compare=False)  # the edits, as a case lists them


NO_EDIT = PossibleFix("none", "no edit")


@dataclass(frozen=True)
class Attempt:
    """What one possible fix did on some slightly shifted copies of the image."""

    fix: PossibleFix
    fixed: np.ndarray  # whether the error was gone, on each copy
    margins: np.ndarray  # how near each copy came to a fix, in confidence; used only for ranking
    shifts: Sequence[Move]

    @property
    def merit(self) -> float:
        """Return a score for ranking fixes: the mean margin, plus a bonus for fixed copies."""
        return float(np.mean(0.25 * self.fixed + self.margins))

    def plus(self, more: "Attempt") -> "Attempt":
        """Return this attempt with the copies of another added."""
        fixed = np.append(self.fixed, more.fixed)
        margins = np.append(self.margins, more.margins)
        return Attempt(self.fix, fixed, margins, [*self.shifts, *more.shifts])


class Intervention:
    """The experiment on one error, which runs edits and judges whether the error is gone.

    Its boxes are in fractions of the image. Its `goal` is "remove" if the wrong box is merely
    extra, and otherwise "fix": the true object must be detected.
    """

    def __init__(
        self,
        image: ModelImage,
        error: Error,
        threshold: float,
        rng: np.random.Generator,
        store: TrialStore | None = None,
    ) -> None:
        self.image, self.model, self.size = image, image.model, size_of(image.pixels)
        self.error, self.threshold, self.rng = error, threshold, rng
        self.experiment = Experiment(Executor(self.model), image.pixels, threshold, store)
        boxes = np.array([in_fractions(target.xyxy, self.size) for target in error.targets])
        self.box = as_corners([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])
        self._places = error_places(error, self.size)
        self.before = observe(error, self.unedited(self._places))
        self.goal: Goal = "remove" if error.truth is None or self.before.right else "fix"

    @property
    def passes(self) -> int:
        return self.experiment.passes

    @property
    def is_near_tie(self) -> bool:
        """Return whether the confidence that decides the error is very near the threshold."""
        predicted = self.error.predicted
        deciding = (predicted.confidence if predicted else self.before.true_confidence) or 0
        return deciding > 0 and abs(deciding - self.threshold) < NEAR_TIE

    def unedited(self, places: Sequence[Place]) -> list[Outcome]:
        """Return the outcomes on the unedited image, which need no further forward pass."""
        image = self.image
        return read_outcomes(self.model, image.proposals, image.frame, places, self.threshold)

    def succeeds(self, after: Observation) -> bool:
        """Return whether the error is gone."""
        if self.goal == "fix":
            return after.right
        return not after.still_wrong and after.right == self.before.right

    def observe(self, pairs: Sequence[tuple[PossibleFix, Move | None]]) -> list[Observation]:
        """Run each possible fix, followed by its shift if any, and return what the model says."""
        trials = [
            Trial((*fix.edits, shift) if shift else fix.edits, self._places, fix.nms_iou)
            for fix, shift in pairs
        ]
        return [observe(self.error, outcomes) for outcomes in self.experiment.run(trials)]

    def attempt(self, fixes: Sequence[PossibleFix], shifts: Sequence[Move] | int) -> list[Attempt]:
        """Try each fix on the same shifted copies. An integer draws that many new shifts."""
        shifts = draw_shifts(self.rng, shifts) if isinstance(shifts, int) else shifts
        seen = self.observe([(fix, shift) for fix in fixes for shift in shifts])
        fixed = np.reshape(list(map(self.succeeds, seen)), (-1, len(shifts)))
        margins = np.reshape(list(map(self._margin, seen)), (-1, len(shifts)))
        return [Attempt(*row, shifts) for row in zip(fixes, fixed, margins, strict=True)]

    def _margin(self, after: Observation) -> float:
        """Return how near an observation is to the goal, in confidence. Higher is better.

        When removing an extra box, losing the rightly detected object is penalised.
        """
        if self.goal == "fix":
            return after.nearness
        lost = max(self.threshold - after.true_confidence, 0) if self.before.right else 0
        return self.threshold - after.wrong_confidence - 2 * lost
