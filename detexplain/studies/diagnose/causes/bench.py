"""Trying edits on one error, each on fresh views of its image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, area, as_corners, iou
from detexplain.core.detections import Proposals
from detexplain.data.dataset import TrueBox
from detexplain.perturb.views import Edit, Jitter, Viewer, Views, fresh_jitters
from detexplain.probe.executor import Executor
from detexplain.studies.diagnose.causes.verdict import Goal, Verdict, judge
from detexplain.studies.diagnose.mistakes import Mistake
from detexplain.studies.diagnose.payload import Remedy

NO_EDIT = Remedy(cause="none", text="no edit", edit=Edit())
_RIVAL_WEIGHT = 0.7  # under 1, so that erasing both classes gains nothing
_NEARLY_ON = (0.3, 0.6)  # the IoU over which a box goes from no credit to all


@dataclass(frozen=True)
class Result:
    """One remedy on some views."""

    remedy: Remedy
    fixed: np.ndarray  # for each view
    margins: np.ndarray  # how near each came, in confidence; only for ranking remedies
    jitters: Sequence[Jitter]

    @property
    def merit(self) -> float:
        return float(np.mean(0.25 * self.fixed + self.margins))

    def plus(self, more: "Result") -> "Result":
        fixed, margins = np.append(self.fixed, more.fixed), np.append(self.margins, more.margins)
        return Result(self.remedy, fixed, margins, [*self.jitters, *more.jitters])


class Bench:
    def __init__(
        self,
        model: Detector,
        pixels: np.ndarray,
        mistake: Mistake,
        truth: Sequence[TrueBox],
        threshold: float,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.mistake, self.truth, self.threshold = model, mistake, truth, threshold
        boxes = np.array([target.xyxy for target in mistake.targets])
        self.box = as_corners([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])
        self.viewer = Viewer(pixels, self.box, model.prepare)
        self._executor, self._rng = Executor(model), rng
        self.before = self.verdict(NO_EDIT, Jitter())
        self.goal: Goal = "remove" if mistake.truth is None or self.before.right else "fix"

    @property
    def passes(self) -> int:
        return self._executor.passes

    def run(self, remedies: Sequence[Remedy], views: int) -> list[Result]:
        """The remedies share these views, so they differ by their edits alone."""
        jitters = fresh_jitters(self._rng, views)
        found = self._look([(remedy, jitter) for remedy in remedies for jitter in jitters])
        fixed = [verdict.succeeds(self.goal, self.before, self.threshold) for verdict, _ in found]
        margins = [self._margin(*one) for one in found]
        shape = len(remedies), views
        rows = zip(remedies, np.reshape(fixed, shape), np.reshape(margins, shape), strict=True)
        return [Result(remedy, own, near, jitters) for remedy, own, near in rows]

    def verdict(self, remedy: Remedy, jitter: Jitter) -> Verdict:
        return self._look([(remedy, jitter)])[0][0]

    def _margin(self, verdict: Verdict, lead: float) -> float:
        if self.goal == "fix":
            return lead
        lost = max(self.threshold - verdict.true_confidence, 0) if self.before.right else 0
        return self.threshold - verdict.wrong_confidence - 2 * lost

    def _look(self, pairs: list[tuple[Remedy, Jitter]]) -> list[tuple[Verdict, float]]:
        """Each view's verdict, and the true class's lead over its rivals."""
        views = Views(self.viewer, [(remedy.edit, jitter) for remedy, jitter in pairs])
        model, mistake = self.model, self.mistake
        true_boxes = np.array([box.xyxy for box in self.truth]).reshape(-1, 4)

        def read(index: int, proposals: Proposals) -> tuple[Verdict, float]:
            moved = zip(self.truth, views.move(index, true_boxes), strict=True)
            truth = {box: box._replace(xyxy=as_corners(xyxy)) for box, xyxy in moved}
            own, predicted = mistake.truth and truth[mistake.truth], mistake.predicted
            if predicted:
                [xyxy] = views.move(index, np.array([predicted.xyxy]))
                predicted = replace(predicted, xyxy=as_corners(xyxy)) if area(xyxy) > 0 else None
            if not model.is_classifier:  # only boxes that touch the error's can bear on it
                place = views.move(index, np.array([self.box]))
                proposals = proposals[iou(place, proposals.xyxy)[0] > 0]
            elif own:  # its one box is its whole input, wherever the image lies in that
                own = own._replace(xyxy=as_corners(proposals.xyxy[0]))
            frame = views.frame(index)
            found = model.select(
                proposals,
                frame,
                threshold=self.threshold / 4,
                nms_iou=pairs[index][0].nms_iou,
                top=1 if model.is_classifier else None,
            )
            found = replace(found, xyxy=frame.to_input(found.xyxy))  # where the true boxes are
            others = [own] if own and model.is_classifier else list(truth.values())
            verdict = judge(found, model.labels, self.threshold, others, own, predicted)
            return verdict, self._lead(proposals, own) if own else 0.0

        return self._executor.run(views, read)

    def _lead(self, proposals: Proposals, own: TrueBox) -> float:
        """Before NMS and the threshold, so that it moves smoothly while the error remains."""
        overlaps = iou(np.array([own.xyxy]), proposals.xyxy)[0]
        confidence = proposals.objectness[:, None] * proposals.probabilities
        index = self.model.labels.index(own.label)
        true = (confidence[:, index] * np.interp(overlaps, _NEARLY_ON, (0, 1))).max(initial=0)
        rivals = np.delete(confidence[overlaps >= MATCH_IOU], index, axis=1)
        return float(true - _RIVAL_WEIGHT * rivals.max(initial=self.threshold))
