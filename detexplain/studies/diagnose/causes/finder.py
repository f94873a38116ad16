"""From an error to its confirmed cause: screen the edits, and test the best on fresh views."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.core.boxes import Corners, as_corners
from detexplain.perturb.views import Jitter
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.bench import NO_EDIT, Bench, Result
from detexplain.studies.diagnose.causes.remedies import context, remedies
from detexplain.studies.diagnose.payload import Remedy, Trial

MAX_PASSES = 160
VIEWS = 8
_LEAST_FIXED = 0.75  # of a confirmation's views
_ALPHA = 0.05
_BORDERLINE = 3 / 8  # of the control's views
_FINALISTS = 3
_SEARCH_PASSES = 54
_NARROWING_PASSES = 32
_LARGEST_REGION = 0.15  # of the image
_SMALL_CUE = 0.05  # of the image: a region that is taken over any edit of the whole


@dataclass(frozen=True)
class Finding:
    cause: str
    remedy: Remedy | None  # that was confirmed
    also: list[str]  # other causes that its edit can't be told from
    evidence: list[Trial]
    fixed_view: Jitter | None


def fisher_p(fixed: np.ndarray, control: np.ndarray) -> float:
    """One-sided: the chance of so many fixes among the first views, if the edit did nothing."""
    views, successes = len(fixed) + len(control), fixed.sum() + control.sum()
    return float(scipy.stats.hypergeom.sf(fixed.sum() - 1, views, successes, len(fixed)))


class CauseFinder:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._evidence = bench, list[Trial]()
        [self._control] = bench.run([NO_EDIT], VIEWS)

    def find(self, blamed: Sequence[Corners]) -> Finding:
        """`blamed` are the cells that the signed map blames, the most blamed first."""
        found = None
        if self._control.fixed.mean() < _LEAST_FIXED:  # or no edit could be told from none
            finalists = self._screen(remedies(self._bench))
            found = self._first_confirmed(finalists)
            found = self._region(found, finalists, blamed) or found
        if found is None:
            cause = "borderline" if self._control.fixed.mean() >= _BORDERLINE else "unknown"
            return Finding(cause, None, [], self._all_evidence(), None)
        also = ["context"] if self._cropping_fixes(found) else []
        view = found.jitters[int(found.fixed.argmax())]
        return Finding(found.remedy.cause, found.remedy, also, self._all_evidence(), view)

    def confirm(self, remedy: Remedy) -> Result | None:
        """On views that had no part in choosing it."""
        bench = self._bench
        if self._left < VIEWS:
            return None
        [result] = bench.run([remedy], VIEWS // 2)
        if result.fixed.mean() >= 0.5:  # or it could no longer reach the least share
            result = result.plus(*bench.run([remedy], VIEWS // 2))
        p_value, alpha = fisher_p(result.fixed, self._control.fixed), _ALPHA
        # A near miss, or a bare pass, gets as many views again. Looking twice halves the level.
        unsure = p_value > alpha or result.fixed.mean() == _LEAST_FIXED
        if result.fixed.mean() >= _LEAST_FIXED and unsure and self._left >= 2 * VIEWS:
            result = result.plus(*bench.run([remedy], VIEWS))
            if len(self._control.fixed) == VIEWS:
                self._control = self._control.plus(*bench.run([NO_EDIT], VIEWS))
            p_value, alpha = fisher_p(result.fixed, self._control.fixed), _ALPHA / 2
        confirmed = bool(result.fixed.mean() >= _LEAST_FIXED and p_value <= alpha)
        self._evidence.append(_trial("confirm", result, p_value, confirmed))
        return result if confirmed else None

    @property
    def _left(self) -> int:
        return MAX_PASSES - self._bench.passes

    def _screen(self, candidates: list[Remedy]) -> list[Result]:
        """Two views of each, and two more of the most promising. Returns those, best first."""
        results = sorted(self._bench.run(candidates, 2), key=lambda result: -result.merit)
        best = [result for result in results[: _FINALISTS + 1] if result.fixed.any()]
        more = self._bench.run([result.remedy for result in best], 2)
        finalists = [first.plus(second) for first, second in zip(best, more, strict=True)]
        rest = [result for result in results if not any(result is one for one in best)]
        self._evidence += [_trial("screen", result) for result in (*finalists, *rest)]
        promising = [result for result in finalists if result.fixed.mean() >= 0.5]
        return sorted(promising, key=lambda result: (not _is_specific(result), -result.merit))

    def _first_confirmed(self, finalists: list[Result]) -> Result | None:
        confirmed = (self.confirm(result.remedy) for result in finalists[:_FINALISTS])
        return next(filter(None, confirmed), None)

    def _region(
        self, found: Result | None, finalists: list[Result], blamed: Sequence[Corners]
    ) -> Result | None:
        """A small region, where that says more than the edit that was `found`."""
        bench, size = self._bench, self._bench.viewer.image_size
        cause = found.remedy.cause if found else None
        surroundings = next((r for r in finalists if r.remedy.cause == "context"), None)
        if cause in ("nms", "light") or (cause in ("turned", "large") and not surroundings):
            return None
        start = regions.search(bench, blamed, min(_SEARCH_PASSES, self._left - 3 * VIEWS))
        if not (start and start.fixed.all()) and surroundings:
            start = surroundings
        if not (start and start.fixed.all()) and self._left >= regions.SCAN_PASSES + 3 * VIEWS:
            start = regions.scan(bench) or start
        if not start or not start.fixed.any():
            return None
        self._evidence.append(_trial("search", start))
        tries = [start.remedy.edit.hidden]
        if start.fixed.mean() >= _LEAST_FIXED:
            narrowed = regions.narrow(bench, start, min(_NARROWING_PASSES, self._left - 2 * VIEWS))
            tries.insert(0, narrowed.edit.hidden)
        for patches in dict.fromkeys(tries):
            if (
                0
                < regions.hidden_share(patches, size)
                <= (_SMALL_CUE if found else _LARGEST_REGION)
            ):
                # With a fill that the search never used, so that it is no artefact of blur.
                result = self.confirm(regions.hiding(patches, "grey"))
                if result and (not found or result.fixed.mean() >= found.fixed.mean()):
                    return result
        return None

    def _cropping_fixes(self, found: Result) -> bool:
        """A zoom also removes context, so try removing just that, at the original scale."""
        if found.remedy.cause != "small":
            return False
        viewer = self._bench.viewer
        cropped = context(viewer, as_corners(viewer.window(found.remedy.edit)))
        text = "blurring what the zoom leaves out"
        return self.confirm(cropped.model_copy(update={"text": text})) is not None

    def _all_evidence(self) -> list[Trial]:
        return [_trial("control", self._control), *self._evidence]


def _is_specific(result: Result) -> bool:
    """These apply to few errors, so if one fixes every view it explains more than a zoom does."""
    return result.remedy.cause in ("nms", "light") and bool(result.fixed.all())


def _trial(
    stage: str, result: Result, p_value: float | None = None, confirmed: bool = False
) -> Trial:
    return Trial(
        stage=stage,
        cause=result.remedy.cause,
        edit=result.remedy.text,
        views=len(result.fixed),
        fixed=int(result.fixed.sum()),
        p_value=p_value,
        confirmed=confirmed,
    )
