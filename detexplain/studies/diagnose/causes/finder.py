"""Finding an error's cause: screen the possible fixes, then confirm the best on fresh copies.

A copy is the image under a slight random shift and scale. An edit counts as a cause only if it
fixes the error on most copies, and significantly more often than the shift alone does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from detexplain.core.boxes import Corners, as_corners
from detexplain.experiment.copies import COPIES, LEAST_SHARE, confirm_on_copies, draw_shifts
from detexplain.perturb.edits import Move, zoom_window
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.intervention import (
    NO_EDIT,
    Attempt,
    Intervention,
    PossibleFix,
)
from detexplain.studies.diagnose.causes.remedies import (
    DECOYS,
    blurred_around,
    draws_any_box,
    hidden_patches,
    possible_fixes,
)
from detexplain.studies.diagnose.payload import EditTest

MAX_PASSES = 159
_BORDERLINE = 3 / 8  # an error that is gone on this share of unedited copies is a close call
_FINALISTS = 3
_SEARCH_PASSES = 54
_NARROWING_PASSES = 32
_LARGEST_REGION = 0.15  # as a share of the image's area
_SMALL_CUE = 0.05  # a region up to this share of the image is preferred to a whole-image edit


@dataclass(frozen=True)
class Cause:
    """The result of a search for one error's cause."""

    name: str
    fix: PossibleFix | None  # the fix that was confirmed, if any
    also: list[str]  # other causes that would explain this fix equally well
    evidence: list[EditTest]
    fixed_copy: Move | None  # the shift of a copy on which the fix worked


class CauseFinder:
    """The search for one error's cause, within a budget of `MAX_PASSES` forward passes."""

    def __init__(self, intervention: Intervention) -> None:
        self._intervention = intervention
        self._evidence: list[EditTest] = []
        self._last_pass = intervention.passes + MAX_PASSES
        # These copies have no part in choosing a fix, so they can confirm one without bias.
        self._shifts = draw_shifts(intervention.rng)
        [self._control] = intervention.attempt([NO_EDIT], self._shifts[:COPIES])

    def find(self, blamed: Sequence[Corners]) -> Cause:
        """Search for the cause. `blamed` lists the cells that the map blames, strongest first."""
        proven = None
        near_tie = self._intervention.is_near_tie
        # If a shift alone fixes most copies, no edit could be shown to do better.
        if self._control.fixed.mean() < LEAST_SHARE:
            # Almost any edit can tip a near-tie. Lighting fixes still count there, because they
            # are only proposed where the light is poor.
            fixes = possible_fixes(self._intervention)
            finalists = self._screen([fix for fix in fixes if fix.cause == "light" or not near_tie])
            proven = self._first_confirmed(finalists)
            if not near_tie:
                proven = self._confirmed_region(proven, finalists, blamed) or proven
        if proven is None:
            is_close = near_tie or self._control.fixed.mean() >= _BORDERLINE
            return Cause("borderline" if is_close else "unknown", None, [], self._tests(), None)
        also = ["context"] if self._cropping_fixes(proven.fix) else []
        shift = proven.shifts[int(proven.fixed.argmax())]
        return Cause(proven.fix.cause, proven.fix, also, self._tests(), shift)

    def _confirm(self, fix: PossibleFix) -> Attempt | None:
        """Test a fix against no edit on the same copies, and return its attempt if it holds."""
        attempt = self._intervention.attempt
        if self._passes_left < COPIES:
            return None
        test = confirm_on_copies(
            lambda shifts: attempt([fix], shifts)[0].fixed,
            lambda shifts: attempt([NO_EDIT], shifts)[0].fixed,
            self._shifts if self._passes_left >= 3 * COPIES else self._shifts[:COPIES],
        )
        tried, control = attempt([fix, NO_EDIT], test.shifts)
        if len(control.fixed) > len(self._control.fixed):
            self._control = control
        p_value = test.verdict.effect.p_value
        self._evidence.append(_edit_test("confirm", tried, p_value, test.is_confirmed))
        return tried if test.is_confirmed else None

    @property
    def _passes_left(self) -> int:
        return self._last_pass - self._intervention.passes

    def _screen(self, fixes: list[PossibleFix]) -> list[Attempt]:
        """Return the promising fixes, best first.

        Every fix is tried on two copies, and the leading ones on two more.
        """
        attempts = sorted(self._intervention.attempt(fixes, 2), key=lambda attempt: -attempt.merit)
        best = [attempt for attempt in attempts[: _FINALISTS + 1] if attempt.fixed.any()]
        more = self._intervention.attempt([attempt.fix for attempt in best], 2)
        finalists = [first.plus(second) for first, second in zip(best, more, strict=True)]
        rest = [attempt for attempt in attempts if not any(attempt is leader for leader in best)]
        self._evidence += [_edit_test("screen", attempt) for attempt in (*finalists, *rest)]
        promising = [attempt for attempt in finalists if attempt.fixed.mean() >= 0.5]
        return sorted(promising, key=lambda attempt: (not _is_specific(attempt), -attempt.merit))

    def _first_confirmed(self, finalists: list[Attempt]) -> Attempt | None:
        """Test the leading fixes in order, and return the first attempt that is confirmed."""
        for finalist in finalists[:_FINALISTS]:
            if self._may_give_away(finalist.fix):
                continue
            if confirmed := self._confirm(finalist.fix):
                return confirmed
        return None

    def _may_give_away(self, fix: PossibleFix) -> bool:
        """Return whether a blur around the box may work only because it outlines the box."""
        intervention = self._intervention
        if fix.cause != "context" or intervention.goal != "fix" or intervention.model.is_classifier:
            return False
        return self._passes_left < DECOYS + COPIES or draws_any_box(intervention)

    def _confirmed_region(
        self, proven: Attempt | None, finalists: list[Attempt], blamed: Sequence[Corners]
    ) -> Attempt | None:
        """Search for a small region whose removal fixes the error, and return it if confirmed.

        If another fix is already `proven`, the region must be very small and work at least as
        often.
        """
        intervention = self._intervention
        cause = proven.fix.cause if proven else None
        surroundings = next((a for a in finalists if a.fix.cause == "context"), None)
        if cause in ("nms", "light") or (cause in ("turned", "large") and not surroundings):
            return None
        passes = min(_SEARCH_PASSES, self._passes_left - 3 * COPIES)
        start = regions.from_map(intervention, blamed, passes)
        if not (start and start.fixed.all()):
            can_scan = self._passes_left >= regions.SCAN_PASSES + 3 * COPIES
            start = (regions.scan(intervention) if can_scan else None) or surroundings or start
        if not start or not start.fixed.any():
            return None
        self._evidence.append(_edit_test("search", start))
        tries = [tuple(hidden_patches(start.fix))]
        if start.fixed.mean() >= LEAST_SHARE:
            passes = min(_NARROWING_PASSES, self._passes_left - 2 * COPIES)
            tries.insert(0, tuple(regions.narrow(intervention, start, passes)))
        for patches in dict.fromkeys(tries):
            if 0 < regions.hidden_share(patches) <= (_SMALL_CUE if proven else _LARGEST_REGION):
                # The search used blur, so confirming with grey rules out an artefact of the fill.
                attempt = self._confirm(regions.hiding(patches, "grey"))
                if attempt and (not proven or attempt.fixed.mean() >= proven.fixed.mean()):
                    return attempt
        return None

    def _cropping_fixes(self, fix: PossibleFix) -> bool:
        """Return whether blurring what a zoom crops away also fixes the error, with no zoom."""
        factor = fix.settings.get("zoom", 1)
        if factor <= 1:
            return False
        window = as_corners(zoom_window(self._intervention.box, factor))
        return (
            self._confirm(blurred_around(window, "blurring what the zoom leaves out")) is not None
        )

    def _tests(self) -> list[EditTest]:
        """Return every test so far, with the control first."""
        return [_edit_test("control", self._control), *self._evidence]


def _is_specific(attempt: Attempt) -> bool:
    """Return whether an NMS or lighting fix worked on every copy.

    These fixes suit few errors, so their success says more about the cause than a zoom's does.
    """
    return attempt.fix.cause in ("nms", "light") and bool(attempt.fixed.all())


def _edit_test(
    stage: str, attempt: Attempt, p_value: float | None = None, confirmed: bool = False
) -> EditTest:
    """Return an attempt in the form that a case stores as evidence."""
    return EditTest(
        stage=stage,
        cause=attempt.fix.cause,
        edit=attempt.fix.text,
        views=len(attempt.fixed),
        fixed=int(attempt.fixed.sum()),
        p_value=p_value,
        confirmed=confirmed,
    )
