"""Applies a user's edit to a photo, shows what the model then detects, and tests the effect."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, Corners, clipped, iou
from detexplain.core.frame import size_of
from detexplain.data.dataset import TrueBox
from detexplain.experiment.copies import COPIES, LEAST_SHARE, confirm_on_copies, draw_shifts
from detexplain.experiment.outcome import Outcome, Place, place_among, read_outcomes
from detexplain.experiment.trials import Experiment, moved_place
from detexplain.findings.finding import names_in_words
from detexplain.io.archive import Json
from detexplain.perturb.edits import Adjust, Edit, Move, Paint, edited
from detexplain.perturb.patches import in_pixels
from detexplain.probe.executor import Executor
from detexplain.probe.image import ModelImage
from detexplain.report.embedding import encode

CONFIRMING_PASSES = 5 * COPIES + 2
_SHOWN_SIDE = 1280
_SHOWN_CLASSES = 4
_Point = tuple[Annotated[float, Field(ge=-9, le=9)], Annotated[float, Field(ge=-9, le=9)]]
_Stroke = tuple[Annotated[float, Field(gt=0, le=1)], Annotated[list[_Point], Field(min_length=1)]]


class UserEdit(BaseModel):
    """The state of the page's editing controls. The defaults leave the photo unchanged."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    strokes: list[_Stroke] = []
    fill: Literal["grey", "black", "blur"] = "grey"
    light: float = Field(default=1, ge=0, le=8)
    blur: float = Field(default=0, ge=0, le=5)  # in percent of the longer side
    noise: float = Field(default=0, ge=0, le=128)
    zoom: float = Field(default=1, ge=0.1, le=8)
    rotation: float = Field(default=0, ge=-180, le=180)  # clockwise

    def edits(self, about: tuple[float, float]) -> list[Edit]:
        """Return the edits that the controls stand for, zooming and rotating around `about`."""
        edits: list[Edit] = [Paint(self.strokes, self.fill)] if self.strokes else []
        amounts = ("brightness", self.light, 1), ("blur", self.blur, 0), ("noise", self.noise, 0)
        edits += [Adjust(name, amount) for name, amount, none in amounts if amount != none]
        if (self.zoom, self.rotation) != (1, 0):
            edits.append(self.move(about))
        return edits

    def move(self, about: tuple[float, float]) -> Move:
        """Return the zoom and the rotation as one transform around the point `about`."""
        return Move(scale=self.zoom, degrees=-self.rotation, about=about)


class WhatIf:
    """Tries edits on one photo. Boxes go in and come out in the photo's own pixels."""

    def __init__(
        self, model: Detector, pixels: np.ndarray, threshold: float, truth: Sequence[TrueBox] = ()
    ) -> None:
        self._model = model
        self._pixels = pixels
        self._threshold = threshold
        self._truth = truth
        self._size = size_of(pixels)
        self._unedited = ModelImage(model, self._experiment().unedited)

    def _experiment(self) -> Experiment:
        """Return a new experiment, so that its passes count toward the job that is running now."""
        return Experiment(Executor(self._model), self._pixels, self._threshold)

    def look(self, change: UserEdit, box: Corners | None) -> Json:
        """Return the edited picture, its detections, and the scores on `box`. It costs one pass."""
        about = self._centre(box)
        image = self._unedited
        if edits := change.edits(about):
            is_zoom = isinstance(edits[0], Move)  # a zoom starts from the full-size photo
            picture = self._experiment().picture(edits) if is_zoom else edited(image.pixels, edits)
            image = ModelImage(self._model, picture)
        found = image.detect(threshold=self._threshold)
        scale = np.tile(np.divide(self._size, size_of(image.pixels)), 2)
        boxes = zip(found.labels, found.confidence.tolist(), found.xyxy * scale, strict=True)
        answer: Json = {
            "picture": encode(image.pixels, _SHOWN_SIDE, 1 << 30),
            "size": self._size,
            "matrix": change.move(about).matrix(self._size).tolist(),
            "boxes": [{"label": name, "confidence": p, "xyxy": b.tolist()} for name, p, b in boxes],
        }
        if box is None:
            return answer
        place = self._place(box)
        moved = moved_place(place, self._size, edits)
        before, after = self._outcome(self._unedited, place), self._outcome(image, moved)
        names = sorted(
            before.confidences | after.confidences,
            key=lambda name: -max(before.confidence(name), after.confidence(name)),
        )
        return answer | {
            "box": in_pixels(clipped(moved.xyxy, (1, 1)), self._size),
            "scores": [
                {"label": name, "before": before.confidence(name), "after": after.confidence(name)}
                for name in names[:_SHOWN_CLASSES]
            ],
        }

    def confirm(self, change: UserEdit, box: Corners, label: str | None = None) -> Json:
        """Test an edit on slightly shifted copies, against the same copies with no edit."""
        experiment = self._experiment()
        place = self._place(box)
        about = self._centre(box)
        edits = change.edits(about)
        before, after = experiment.at(place, [[], edits])
        # Follow the chosen class if the model reports it here, and otherwise its best class.
        is_chosen = label and before.detected(label) and not self._model.is_classifier
        original = label if is_chosen else before.winner

        def is_changed(outcome: Outcome) -> bool:
            """Return whether the original class is lost or, with none, the new class appears."""
            if original:
                return not outcome.survives(original, before)
            return after.winner is not None and outcome.wins(after.winner)

        def outcomes(edits: Sequence[Edit], shifts: Sequence[Move]) -> list[Outcome]:
            return experiment.at(place, [[*edits, shift] for shift in shifts])

        def changed(edits: Sequence[Edit], shifts: Sequence[Move]) -> np.ndarray:
            """Return, for each shift, whether the outcome differs from the original one."""
            return np.array(list(map(is_changed, outcomes(edits, shifts))))

        if not is_changed(after):
            text = (
                f"The edit leaves it as it was, {_named(original)}, so there is nothing to confirm."
            )
            return {"confirmed": False, "text": text}
        shifts = draw_shifts(np.random.default_rng(0))
        test = confirm_on_copies(partial(changed, edits), partial(changed, []), shifts)
        if original:
            effect = f"is no longer {_named(original)}"
        else:
            effect = f"is detected as {_named(after.winner)}"
        text = (
            f"with the edit it {effect} in {test.edited.sum()} of {len(test.shifts)} slightly "
            f"shifted copies, against {test.unedited.sum()} with no edit."
        )
        if not test.is_confirmed:
            doubt = "The box may lie so near the threshold that any change tips it."
            return {"confirmed": False, "text": f"Not confirmed: {text} {doubt}"}
        if original:
            seen = Counter(o.winner for o in outcomes(edits, test.shifts) if is_changed(o))
            counts = [f"{_named(name)} in {count}" for name, count in seen.most_common()]
            text += f" The model then sees {names_in_words(counts)}."
        if change.strokes:
            # Repeat with another fill. Blur is not used, since it can leave a cue visible.
            fill = "black" if change.fill == "grey" else "grey"
            again = changed(change.model_copy(update={"fill": fill}).edits(about), shifts[:COPIES])
            text += f" Painted with {fill}, that holds in {again.sum()} of {COPIES}"
            is_same = again.mean() >= LEAST_SHARE
            text += "." if is_same else f", so the {change.fill} paint itself may be the cause."
        return {"confirmed": True, "text": f"Confirmed: {text}"}

    def _outcome(self, image: ModelImage, place: Place) -> Outcome:
        """Return what the model reports at one place in an image."""
        return read_outcomes(self._model, image.proposals, image.frame, [place], self._threshold)[0]

    def _place(self, box: Corners) -> Place:
        """Return the place to track for a box. A box on a labelled object stands for the object."""
        fits = iou(np.array([box]), np.reshape([b.xyxy for b in self._truth], (-1, 4)))[0]
        index = int(fits.argmax()) if fits.max(initial=0) >= MATCH_IOU else None
        return place_among(box, self._size, self._truth, index)

    def _centre(self, box: Corners | None) -> tuple[float, float]:
        """Return the centre of the box, or of the photo, as fractions of the photo's size."""
        x, y = (0.5, 0.5) if box is None else np.reshape(box, (2, 2)).mean(axis=0) / self._size
        return float(x), float(y)


def _named(label: str | None) -> str:
    return f"“{label}”" if label else "nothing"
