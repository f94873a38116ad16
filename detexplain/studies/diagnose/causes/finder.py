"""From an error to its confirmed cause: screen the edits, and test the best on fresh views."""

from collections.abc import Sequence
from dataclasses import dataclass

from detexplain.core.boxes import Corners, as_corners
from detexplain.perturb.views import Jitter
from detexplain.stats.exact import ALPHA, fisher_p
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.intervention import NO_EDIT, Attempt, Intervention
from detexplain.studies.diagnose.causes.remedies import DECOYS, context, draws_any_box, remedies
from detexplain.studies.diagnose.payload import EditTest, Remedy

MAX_PASSES = 159
VIEWS = 8
_LEAST_FIXED = 0.75  # of a confirmation's views
_BORDERLINE = 3 / 8  # of the control's views
_FINALISTS = 3
_SEARCH_PASSES = 54
_NARROWING_PASSES = 32
_LARGEST_REGION = 0.15  # of the image
_SMALL_CUE = 0.05  # of the image: a region that is taken over any edit of the whole


@dataclass(frozen=True)
class Cause:
    name: str
    remedy: Remedy | None  # that was confirmed
    also: list[str]  # other causes that its edit can't be told from
    evidence: list[EditTest]
    fixed_view: Jitter | None


class CauseFinder:
    def __init__(self, intervention: Intervention) -> None:
        self._intervention, self._evidence = intervention, list[EditTest]()
        self._last_pass = intervention.passes + MAX_PASSES
        [self._control] = intervention.run([NO_EDIT], VIEWS)

    def find(self, blamed: Sequence[Corners]) -> Cause:
        """`blamed` are the cells that the signed map blames, the most blamed first."""
        proven, near_tie = None, self._intervention.is_near_tie
        if self._control.fixed.mean() < _LEAST_FIXED:  # or no edit could be told from none
            # Any edit may tip a near-tie. Light is only tried where it is poor, so it still counts.
            edits = [r for r in remedies(self._intervention) if r.cause == "light" or not near_tie]
            finalists = self._screen(edits)
            proven = self._first_confirmed(finalists)
            if not near_tie:
                proven = self._region(proven, finalists, blamed) or proven
        if proven is None:
            cause = (
                "borderline" if near_tie or self._control.fixed.mean() >= _BORDERLINE else "unknown"
            )
            return Cause(cause, None, [], self._all_evidence(), None)
        also = ["context"] if self._cropping_fixes(proven) else []
        view = proven.jitters[int(proven.fixed.argmax())]
        return Cause(proven.remedy.cause, proven.remedy, also, self._all_evidence(), view)

    def confirm(self, remedy: Remedy) -> Attempt | None:
        """On views that had no part in choosing it."""
        intervention = self._intervention
        if self._passes_left < VIEWS:
            return None
        [attempt] = intervention.run([remedy], VIEWS // 2)
        if attempt.fixed.mean() >= 0.5:  # or it could no longer reach the least share
            attempt = attempt.plus(*intervention.run([remedy], VIEWS // 2))
        p_value, alpha = self._p_value(attempt), ALPHA
        # A near miss, or a bare pass, gets as many views again. Looking twice halves the level.
        unsure = p_value > alpha or attempt.fixed.mean() == _LEAST_FIXED
        if attempt.fixed.mean() >= _LEAST_FIXED and unsure and self._passes_left >= 2 * VIEWS:
            attempt = attempt.plus(*intervention.run([remedy], VIEWS))
            if len(self._control.fixed) == VIEWS:
                self._control = self._control.plus(*intervention.run([NO_EDIT], VIEWS))
            p_value, alpha = self._p_value(attempt), ALPHA / 2
        confirmed = bool(attempt.fixed.mean() >= _LEAST_FIXED and p_value <= alpha)
        self._evidence.append(_edit_test("confirm", attempt, p_value, confirmed))
        return attempt if confirmed else None

    def _p_value(self, attempt: Attempt) -> float:
        fixed, control = attempt.fixed, self._control.fixed
        return fisher_p(int(fixed.sum()), len(fixed), int(control.sum()), len(control))

    @property
    def _passes_left(self) -> int:
        return self._last_pass - self._intervention.passes

    def _screen(self, candidates: list[Remedy]) -> list[Attempt]:
        """Two views of each, and two more of the most promising. Returns those, best first."""
        attempts = sorted(self._intervention.run(candidates, 2), key=lambda attempt: -attempt.merit)
        best = [attempt for attempt in attempts[: _FINALISTS + 1] if attempt.fixed.any()]
        more = self._intervention.run([attempt.remedy for attempt in best], 2)
        finalists = [first.plus(second) for first, second in zip(best, more, strict=True)]
        rest = [attempt for attempt in attempts if not any(attempt is leader for leader in best)]
        self._evidence += [_edit_test("screen", attempt) for attempt in (*finalists, *rest)]
        promising = [attempt for attempt in finalists if attempt.fixed.mean() >= 0.5]
        return sorted(promising, key=lambda attempt: (not _is_specific(attempt), -attempt.merit))

    def _first_confirmed(self, finalists: list[Attempt]) -> Attempt | None:
        fair = (a.remedy for a in finalists[:_FINALISTS] if not self._may_give_away(a.remedy))
        return next(filter(None, map(self.confirm, fair)), None)

    def _may_give_away(self, remedy: Remedy) -> bool:
        intervention = self._intervention
        if (
            remedy.cause != "context"
            or intervention.goal != "fix"
            or intervention.model.is_classifier
        ):
            return False
        return self._passes_left < 2 * DECOYS + VIEWS or draws_any_box(intervention)

    def _region(
        self, proven: Attempt | None, finalists: list[Attempt], blamed: Sequence[Corners]
    ) -> Attempt | None:
        """A small region, where that says more than the edit that is `proven`."""
        intervention, size = self._intervention, self._intervention.viewer.image_size
        cause = proven.remedy.cause if proven else None
        surroundings = next((r for r in finalists if r.remedy.cause == "context"), None)
        if cause in ("nms", "light") or (cause in ("turned", "large") and not surroundings):
            return None
        start = regions.search(
            intervention, blamed, min(_SEARCH_PASSES, self._passes_left - 3 * VIEWS)
        )
        if not (start and start.fixed.all()) and surroundings:
            start = surroundings
        if (
            not (start and start.fixed.all())
            and self._passes_left >= regions.SCAN_PASSES + 3 * VIEWS
        ):
            start = regions.scan(intervention) or start
        if not start or not start.fixed.any():
            return None
        self._evidence.append(_edit_test("search", start))
        tries = [start.remedy.edit.hidden]
        if start.fixed.mean() >= _LEAST_FIXED:
            narrowed = regions.narrow(
                intervention, start, min(_NARROWING_PASSES, self._passes_left - 2 * VIEWS)
            )
            tries.insert(0, narrowed.edit.hidden)
        for patches in dict.fromkeys(tries):
            if (
                0
                < regions.hidden_share(patches, size)
                <= (_SMALL_CUE if proven else _LARGEST_REGION)
            ):
                # With a fill that the search never used, so that it is no artefact of blur.
                attempt = self.confirm(regions.hiding(patches, "grey"))
                if attempt and (not proven or attempt.fixed.mean() >= proven.fixed.mean()):
                    return attempt
        return None

    def _cropping_fixes(self, proven: Attempt) -> bool:
        """A zoom also removes context, so try removing just that, at the original scale."""
        if proven.remedy.edit.zoom <= 1:
            return False
        viewer = self._intervention.viewer
        cropped = context(viewer, as_corners(viewer.window(proven.remedy.edit)))
        text = "blurring what the zoom leaves out"
        return self.confirm(cropped.model_copy(update={"text": text})) is not None

    def _all_evidence(self) -> list[EditTest]:
        return [_edit_test("control", self._control), *self._evidence]


def _is_specific(attempt: Attempt) -> bool:
    """These apply to few errors, so if one fixes every view it explains more than a zoom does."""
    return attempt.remedy.cause in ("nms", "light") and bool(attempt.fixed.all())


def _edit_test(
    stage: str, attempt: Attempt, p_value: float | None = None, confirmed: bool = False
) -> EditTest:
    return EditTest(
        stage=stage,
        cause=attempt.remedy.cause,
        edit=attempt.remedy.text,
        views=len(attempt.fixed),
        fixed=int(attempt.fixed.sum()),
        p_value=p_value,
        confirmed=confirmed,
    )
