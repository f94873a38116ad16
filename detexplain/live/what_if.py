"""A reader's own edit of a photo: what the model then sees, and whether that is beyond chance."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import Corners, area
from detexplain.core.detections import Proposals, Target
from detexplain.core.frame import shrink, size_of
from detexplain.findings.finding import names_in_words
from detexplain.io.archive import Json
from detexplain.perturb.edits import Adjust, Edits, Move, Paint, Step, edited, nudge
from detexplain.perturb.fills import MAP_FILLS
from detexplain.probe.probe import Probe
from detexplain.report.embedding import encode
from detexplain.stats.exact import ALPHA, fisher_p

COPIES = 8
CONFIRMING_PASSES = 3 * COPIES + 1
_LEAST_SHARE = 0.75  # of the copies, as for a cause
_LONGEST = 1280  # unless the model takes more
_SHOWN_CLASSES = 4
_Point = tuple[Annotated[float, Field(ge=-9, le=9)], Annotated[float, Field(ge=-9, le=9)]]
_Stroke = tuple[Annotated[float, Field(gt=0, le=1)], Annotated[list[_Point], Field(min_length=1)]]


class UserEdit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    strokes: list[_Stroke] = []
    fill: Literal["grey", "black", "blur"] = "grey"
    light: float = Field(default=1, ge=0, le=8)
    blur: float = Field(default=0, ge=0, le=5)  # in percent of the longer side
    noise: float = Field(default=0, ge=0, le=128)
    zoom: float = Field(default=1, ge=0.1, le=8)
    rotation: float = Field(default=0, ge=-180, le=180)  # clockwise

    def steps(self, about: tuple[float, float]) -> list[Step]:
        steps: list[Step] = [Paint(self.strokes, self.fill)] if self.strokes else []
        amounts = ("brightness", self.light, 1), ("blur", self.blur, 0), ("noise", self.noise, 0)
        steps += [Adjust(name, amount) for name, amount, none in amounts if amount != none]
        return steps + [self.move(about)] * ((self.zoom, self.rotation) != (1, 0))

    def move(self, about: tuple[float, float]) -> Move:
        return Move(scale=self.zoom, degrees=-self.rotation, about=about)


class WhatIf:
    """One photo. Boxes go in and come out in its own pixels."""

    def __init__(self, model: Detector, pixels: np.ndarray, threshold: float) -> None:
        self._model, self._threshold, self._size = model, threshold, size_of(pixels)
        self._picture = shrink(pixels, max(_LONGEST, *model.prepare(pixels).size))
        self._scale = np.tile(np.divide(size_of(self._picture), self._size), 2)
        self._frame = model.prepare(self._picture)

    @cached_property
    def _unedited(self) -> Proposals:
        return self._probe().proposals

    def look(self, change: UserEdit, box: Corners | None) -> Json:
        """One pass."""
        about, probe = self._centre(box), self._probe()
        picture = edited(self._picture, steps := change.steps(about))
        proposals = self._unedited
        if steps:
            [proposals] = probe.read_each(Edits(picture, [()], self._model.prepare), lambda _, p: p)
        found = self._model.select(proposals, self._frame, threshold=self._threshold)
        boxes = zip(
            found.labels,
            found.confidence.tolist(),
            (found.xyxy / self._scale).tolist(),
            strict=True,
        )
        answer: Json = {
            "picture": encode(picture, _LONGEST, 1 << 30),
            "size": self._size,
            "matrix": change.move(about).matrix(self._size).tolist(),
            "boxes": [{"label": name, "confidence": p, "xyxy": xyxy} for name, p, xyxy in boxes],
        }
        if box is None:
            return answer
        moved = Edits(self._picture, [steps], lambda _: self._frame).move(0, self._placed(box))[0]
        before = self._scores(probe, self._frame.to_input(self._placed(box))[0], self._unedited)
        after = self._scores(probe, moved, proposals)
        best = np.argsort(-np.maximum(before, after), kind="stable")[:_SHOWN_CLASSES]
        return answer | {
            "box": (self._frame.to_image(moved) / self._scale).tolist(),
            "scores": [
                {"label": self._model.labels[i], "before": before[i], "after": after[i]}
                for i in best.tolist()
                if max(before[i], after[i]) > 0
            ],
        }

    def confirm(self, change: UserEdit, box: Corners, label: str | None = None) -> Json:
        """On slightly shifted copies, against the same copies with no edit."""
        labels_of = partial(self._labels, box=box, chosen=label)
        about, rng = self._centre(box), np.random.default_rng(0)
        steps, shifts = change.steps(about), [nudge(rng) for _ in range(COPIES)]
        was, now = labels_of([[], steps])
        if was == now:
            text = f"The edit leaves it as it was, {_named(was)}, so there is nothing to confirm."
            return {"confirmed": False, "text": text}

        def changed(labels: list[str | None]) -> int:
            return sum(seen != was if was else seen == now for seen in labels)

        outcomes = labels_of([[*steps, shift] for shift in shifts])
        hits, control = changed(outcomes), changed(labels_of([[shift] for shift in shifts]))
        confirmed = (
            hits >= _LEAST_SHARE * COPIES and fisher_p(hits, COPIES, control, COPIES) <= ALPHA
        )
        effect = f"is no longer {_named(was)}" if was else f"is detected as {_named(now)}"
        text = (
            f"{'Confirmed' if confirmed else 'Not confirmed'}: with the edit it {effect} in {hits} "
            f"of {COPIES} slightly shifted copies, against {control} with no edit."
        )
        if not confirmed:
            return {"confirmed": False, "text": f"{text} That may be a near-tie."}
        if was:
            others = Counter(seen for seen in outcomes if seen != was).most_common()
            counts = names_in_words([f"{_named(seen)} in {count}" for seen, count in others])
            text += f" The model then sees {counts}."
        if change.strokes:
            fills = [fill for fill in MAP_FILLS if fill != change.fill]
            repainted = [change.model_copy(update={"fill": fill}).steps(about) for fill in fills]
            again = changed(labels_of([[*repainted[i % 2], s] for i, s in enumerate(shifts)]))
            text += f" Painted with {' or '.join(fills)}, that holds in {again} of {COPIES}"
            text += (
                "."
                if again >= _LEAST_SHARE * COPIES
                else f", so {change.fill} itself may be the cause."
            )
        return {"confirmed": True, "text": text}

    def _labels(
        self, series: Sequence[Sequence[Step]], box: Corners, chosen: str | None
    ) -> list[str | None]:
        """The chosen class while it is detected on the box, or else the best that is, if any."""
        probe, edits = self._probe(), Edits(self._picture, series, self._model.prepare)

        def read(index: int, proposals: Proposals) -> str | None:
            scores = self._scores(probe, edits.move(index, self._placed(box))[0], proposals)
            own = scores[np.equal(self._model.labels, chosen or "")].max(initial=0)
            if own > self._threshold and not self._model.is_classifier:
                return chosen
            return self._model.labels[scores.argmax()] if scores.max() > self._threshold else None

        return probe.read_each(edits, read)

    def _scores(self, probe: Probe, box: np.ndarray, proposals: Proposals) -> np.ndarray:
        if self._model.is_classifier:  # its one box is its whole input, wherever the image lies
            return proposals.probabilities[0].astype(float)
        return (
            probe.classes_at(box, proposals) if area(box) > 0 else np.zeros(len(self._model.labels))
        )

    def _probe(self) -> Probe:
        whole = Target((0, 0, *self._frame.image_size), self._model.labels[0])
        return Probe(self._model, self._frame, [whole], threshold=self._threshold)

    def _placed(self, box: Corners) -> np.ndarray:
        return self._scale * np.array([box])

    def _centre(self, box: Corners | None) -> tuple[float, float]:
        x, y = (0.5, 0.5) if box is None else np.reshape(box, (2, 2)).mean(axis=0) / self._size
        return float(x), float(y)


def _named(label: str | None) -> str:
    return f"“{label}”" if label else "nothing"
