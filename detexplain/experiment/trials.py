"""Trials: passes of the model on edited copies of one image, each made once and then stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import as_corners
from detexplain.core.detections import Proposals
from detexplain.core.frame import Frame, Size, shrink, size_of
from detexplain.experiment.outcome import Outcome, Place, read_outcomes
from detexplain.io.files import digest
from detexplain.perturb.edits import Edit, Move, edited, moved_boxes
from detexplain.probe.executor import Executor

TrialStore = dict[str, list[Outcome]]  # maps a trial's key to the outcome at each of its places

_WORKING_SIDES = (640, 1280)  # the range of the working size, unless the model's input is larger
_ZOOMED_SIDE = 2560  # a zoom starts from this size, so that it finds detail in a large photo


@dataclass(frozen=True)
class Trial:
    """One pass on an edited copy of an image, and the places at which it is read.

    The places are those of the unedited image. They move with the edits.
    """

    edits: tuple[Edit, ...]
    places: tuple[Place, ...]
    nms_iou: float | None = None  # if set, it replaces the model's own NMS threshold

    @cached_property
    def key(self) -> str:
        """A digest of all that the trial does, under which its outcomes are stored."""
        return digest(ascii(self))[:20]


class MissingTrial(Exception):
    """A stored experiment was asked for a trial that has not been made."""


class StoredExperiment:
    """Answers trials from a store, with no model and no pixels."""

    def __init__(self, store: TrialStore | None = None) -> None:
        self.store: TrialStore = dict(store or {})
        self._asked: set[str] = set()

    @property
    def passes(self) -> int:
        """The number of distinct trials asked for. Stored ones count, so a rerun spends alike."""
        return len(self._asked)

    def run(self, trials: Sequence[Trial]) -> list[list[Outcome]]:
        """Return each trial's outcome at each of its places."""
        by_key = {trial.key: trial for trial in trials}
        self._asked.update(by_key)
        if new := [trial for key, trial in by_key.items() if key not in self.store]:
            self.store.update(zip((trial.key for trial in new), self._make(new), strict=True))
        return [self.store[trial.key] for trial in trials]

    def at(self, place: Place, series: Sequence[Sequence[Edit]]) -> list[Outcome]:
        """Return the outcome at one place after each series of edits."""
        outcomes = self.run([Trial(tuple(edits), (place,)) for edits in series])
        return [outcome for [outcome] in outcomes]

    def _make(self, trials: Sequence[Trial]) -> list[list[Outcome]]:
        """Run the trials that the store lacks. Without a model, this raises `MissingTrial`."""
        raise MissingTrial


def working_picture(model: Detector, pixels: np.ndarray) -> np.ndarray:
    """Shrink a photo to the size at which it is edited: about twice what the model takes."""
    side = max(model.prepare(pixels).size)
    return shrink(pixels, max(int(np.clip(2 * side, *_WORKING_SIDES)), side))


class Experiment(StoredExperiment):
    """Runs trials on one image, calling the model only for those that its store lacks."""

    def __init__(
        self,
        executor: Executor,
        pixels: np.ndarray,
        threshold: float,
        store: TrialStore | None = None,
    ) -> None:
        super().__init__(store)
        self.model, self.threshold = executor.model, threshold
        self._executor, self._pixels = executor, pixels
        self._zoomed = lru_cache(maxsize=4)(self._zoom)

    @cached_property
    def unedited(self) -> np.ndarray:
        """The picture that edits are made on."""
        return working_picture(self.model, self._pixels)

    def picture(self, edits: Sequence[Edit]) -> np.ndarray:
        """Return the picture that the model gets after these edits."""
        first = edits[0] if edits else None
        is_shrunk = self.unedited.shape != self._pixels.shape
        if not (is_shrunk and isinstance(first, Move) and first.scale > 1.1):
            return edited(self.unedited, edits)
        return edited(self._zoomed(first), edits[1:])

    def _zoom(self, move: Move) -> np.ndarray:
        """Zoom into a larger copy of the photo, and shrink the result to the working size."""
        side = max(size_of(self.unedited))
        return shrink(move.apply(shrink(self._pixels, max(_ZOOMED_SIDE, side))), side)

    def _make(self, trials: Sequence[Trial]) -> list[list[Outcome]]:
        inputs = _EditedInputs(self, trials)
        size = size_of(self.unedited)

        def read(index: int, proposals: Proposals) -> list[Outcome]:
            trial = trials[index]
            frame = inputs.frames.pop(index)
            places = [moved_place(place, size, trial.edits) for place in trial.places]
            return read_outcomes(
                self.model, proposals, frame, places, self.threshold, trial.nms_iou
            )

        return self._executor.run(inputs, read)


def moved_place(place: Place, size: Size, edits: Sequence[Edit]) -> Place:
    """Return where a place and its neighbours lie after the edits."""
    boxes = np.array([place.xyxy, *(box.xyxy for box in place.neighbours)])
    own, *others = map(as_corners, moved_boxes(boxes, size, edits))
    pairs = zip(place.neighbours, others, strict=True)
    return replace(place, xyxy=own, neighbours=tuple(box._replace(xyxy=new) for box, new in pairs))


class _EditedInputs:
    """The model's input for each trial. Each one's frame is kept until its pass has been read."""

    def __init__(self, experiment: Experiment, trials: Sequence[Trial]) -> None:
        self._experiment, self._trials = experiment, trials
        self.frames: dict[int, Frame] = {}

    def __len__(self) -> int:
        return len(self._trials)

    def pixels(self, indices: range) -> list[np.ndarray]:
        for index in indices:
            picture = self._experiment.picture(self._trials[index].edits)
            self.frames[index] = self._experiment.model.prepare(picture)
        return [self.frames[index].pixels for index in indices]
