"""Judging a suspected cue by both of its paste tests, and saying what was found."""

from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.experiment.effect import Effect, Verdict, judge
from detexplain.findings.finding import Finding, Picture, Severity
from detexplain.findings.repairs import CueCrop, SpreadCue
from detexplain.findings.replay import PairedTest, TrialPair
from detexplain.perturb.edits import Paste
from detexplain.perturb.patches import in_pixels
from detexplain.studies.audit.checks.cues import (
    HOSTS,
    INSIDE_BORDER,
    CueSample,
    PasteTest,
    fixed_place,
    paste_test,
)
from detexplain.studies.audit.checks.data_cues import DataCue
from detexplain.studies.audit.context import AuditContext

LIMIT = 0.25  # the change in confidence that "passed" rules out
PASSES = 4 * HOSTS
# The least change in confidence that counts. A cue that the data also shows needs less, since a
# search can always find some ordinary part of the scene that helps a little.
_LEAST_OF_DATA_CUE, _LEAST_OF_SEARCHED = 0.1, 0.2
_GRAVE = 0.16
_NEEDED = 0.5  # the confidence lost by hiding a cue, from which the class is said to need it
_LEVEL = 0.005  # which allows for two tests of two cues, and for a few classes
_SHOWN_CROPS = 5
_CROP_SIDE = 240


@dataclass(frozen=True)
class PastedCue:
    """A suspected cue of one class, pasted beside that class's objects and beside the others."""

    label: str
    samples: list[CueSample]
    on_others: PasteTest
    on_its_own: PasteTest
    in_data: DataCue | None  # None if a search of the model proposed it
    hiding: Effect | None  # what hiding it did in the scenes that were searched

    @property
    def least(self) -> float:
        """The least change in confidence that counts."""
        return _LEAST_OF_DATA_CUE if self.in_data else _LEAST_OF_SEARCHED

    def verdict(self, test: PasteTest) -> Verdict:
        return judge(test.effect, self.least, LIMIT, _LEVEL)

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdicts of both tests, or of one if every image holds the class."""
        tests = [self.on_its_own, *([self.on_others] if self.on_others.trials else [])]
        return list(map(self.verdict, tests))

    @property
    def is_used(self) -> bool:
        return any(verdict.is_present for verdict in self.verdicts)

    @property
    def strongest(self) -> PasteTest:
        return max(
            self.on_others, self.on_its_own, key=lambda test: test.effect.size * bool(test.trials)
        )

    @property
    def where(self) -> str:
        place = fixed_place(self.samples)
        return f"{place} of the photo" if place else "beside the object"


def paste_both_ways(
    audit: AuditContext,
    label: str,
    samples: list[CueSample],
    in_data: DataCue | None = None,
    hiding: Effect | None = None,
) -> PastedCue:
    """Paste a cue beside objects of the other classes, and beside those of its own."""
    on_others = paste_test(audit, label, samples, audit.without(label, 3 * HOSTS))
    # A control at the cue's fixed place removes it. Elsewhere, the whole scene must go first.
    own = audit.labelled[label] if in_data else audit.found[label]
    on_its_own = paste_test(audit, label, samples, own[: 3 * HOSTS], hide_scene=not in_data)
    return PastedCue(label, samples, on_others, on_its_own, in_data, hiding)


def shortcut_finding(audit: AuditContext, cue: PastedCue) -> Finding:
    """Return the finding for a cue that the model was shown to use."""
    label, others, own = cue.label, cue.on_others, cue.on_its_own
    sentences = [f"It tells {label} partly by something {cue.where}, and not by the object alone."]
    if cue.verdict(others).is_present:
        ours, theirs = others.on_the_class, others.on_rivals
        sentences.append(
            f"Pasted beside {ours.units} objects of other classes, it takes their confidence as "
            f"{label} from {ours.control:.2f} to {ours.treated:.2f}, and their best other class's "
            f"from {theirs.control:.2f} to {theirs.treated:.2f}. {others.wins[0]} are then called "
            f"{label}, against {others.wins[1] or 'none'} when a patch without the cue is pasted."
        )
    if cue.verdict(own).is_present:
        opening = (
            "Covering it" if cue.in_data else "With all else around them hidden, leaving it out"
        )
        sentences.append(
            f"{opening} takes the confidence of {own.effect.units} {label} from "
            f"{own.on_the_class.treated:.2f} to {own.on_the_class.control:.2f}."
        )
    # Otherwise it may be an ordinary part of the object's surroundings.
    is_telling = fixed_place(cue.samples) or cue.verdict(others).is_present
    size, is_needed = cue.strongest.effect.size, cue.hiding and cue.hiding.size >= _NEEDED
    severity: Severity = "stop" if size >= _GRAVE and (is_telling or is_needed) else "warn"
    return Finding(
        kind="shortcut",
        severity=severity,
        text=" ".join(sentences),
        action=(
            "See what the crops show. detexplain repair writes a training set in which every class "
            "has it alike. Train on that."
        ),
        repair=_repair(cue),
        tests=audit.evidence.save_tests(_tests(cue)),
        classes=[label],
        figures=_figures(cue),
        cost=0.5 + size / 2,
        pictures=[*_before_and_after(audit, cue), *_crops(audit, cue)],
    )


def unused_cue_finding(audit: AuditContext, cue: PastedCue) -> Finding:
    """Return the note for a cue that marks a class in the data, but that the model does without."""
    assert cue.in_data is not None
    largest = max(abs(verdict.effect.size) for verdict in cue.verdicts)
    return Finding(
        kind="data-cue",
        severity="note",
        text=(
            f"Something {cue.where} tells the {cue.in_data.split} photos of {cue.label} from the "
            f"rest in {cue.in_data.auc:.0%} of pairs. This model hardly uses it: adding or "
            "covering "
            f"it changes the confidence by {largest:.2f}."
        ),
        action=(
            "See what the crops show. detexplain repair gives it to every class alike, so that the "
            "next model can't learn it. It edits only training photos, so validation photos still "
            "show the cue after a repair."
        ),
        repair=_repair(cue),
        classes=[cue.label],
        figures=_figures(cue),
        cost=0.1,
        pictures=_crops(audit, cue),
    )


def suspect_finding(audit: AuditContext, cue: PastedCue, evidence: str) -> Finding:
    """Return the finding that shows a cue which could be neither confirmed nor ruled out."""
    return Finding(
        kind="suspected-cue",
        severity="warn",
        text=(
            f"It may tell {cue.label} by something {cue.where}. {evidence} These images could "
            "neither confirm that nor rule it out."
        ),
        action=f"See what the crops show, and audit again with more images of {cue.label}.",
        classes=[cue.label],
        figures=_figures(cue),
        cost=0.45,
        tests=audit.evidence.save_tests(_tests(cue)),
        pictures=_crops(audit, cue),
    )


def _repair(cue: PastedCue) -> SpreadCue:
    """Return the repair for a cue, with the places at which its telling samples lie."""
    crops = [CueCrop(sample.file, sample.xyxy) for sample in _telling_samples(cue)]
    if 2 * sum(sample.is_border for sample in cue.samples) > len(cue.samples):
        return SpreadCue(label=cue.label, place="border", crops=crops)
    is_fixed = cue.in_data or fixed_place(cue.samples)
    return SpreadCue(label=cue.label, place="fixed" if is_fixed else "anywhere", crops=crops)


def _tests(cue: PastedCue) -> list[PairedTest]:
    """Return the tests that showed the cue's effect, or the stronger one if neither did."""
    shown = [test for test in (cue.on_others, cue.on_its_own) if cue.verdict(test).is_present]
    return [
        PairedTest(
            words=(
                f"The cue moves {'other classes toward ' if test is cue.on_others else ''}"
                f"{cue.label} by {{}} in confidence"
            ),
            reading=test.reading,
            pairs=[
                TrialPair(image, with_cue, control, cue.label)
                for (image, with_cue), (_, control) in test.trials
            ],
            least=cue.least,
            limit=LIMIT,
        )
        for test in shown or [cue.strongest]
    ]


def _figures(cue: PastedCue) -> dict[str, float | None]:
    """Return the numbers behind a finding on a cue, for its JSON."""
    others, own = cue.on_others, cue.on_its_own
    return {
        "pasted": others.effect.units,
        "given_the_class": others.wins[0],
        "given_by_control": others.wins[1],
        "confidence_gained": others.effect.size,
        "objects": own.effect.units,
        "confidence_lost": own.effect.size,
        "auc": cue.in_data.auc if cue.in_data else None,
    }


def _before_and_after(audit: AuditContext, cue: PastedCue) -> list[Picture]:
    """Return, for each test that showed an effect, its clearest object without and with the cue."""
    pictures = []
    for test, subject in ((cue.on_others, "Another class"), (cue.on_its_own, "Its own class")):
        if cue.verdict(test).is_present:
            best = int(test.gains.argmax())
            with_cue, control = test.trials[best]
            paste = with_cue[1].edits[-1]
            assert isinstance(paste, Paste)
            outline = [INSIDE_BORDER if test.samples[best].is_border else paste.into]
            pictures.append(audit.show(control, f"{subject}, without the cue", outline))
            pictures.append(audit.show(with_cue, "With the cue", outline))
    return pictures


def _telling_samples(cue: PastedCue) -> list[CueSample]:
    """Return the cue's samples, the strongest first, without any that did little when pasted."""
    test = cue.strongest

    def gain(sample: CueSample) -> float:
        gains = test.gains[[used is sample for used in test.samples]] if test.trials else ()
        return float(np.mean(gains)) if len(gains) else 0.0

    ranked = sorted(cue.samples, key=lambda sample: -gain(sample))
    if cue.is_used and not cue.in_data:
        ranked = [sample for sample in ranked if gain(sample) >= gain(ranked[0]) / 3]
    return ranked


def _crops(audit: AuditContext, cue: PastedCue) -> list[Picture]:
    """Return close-ups of the cue."""
    pictures = []
    for sample in _telling_samples(cue)[:_SHOWN_CROPS]:
        scale = _CROP_SIDE / max(sample.pixels.shape[:2])
        crop = cv2.resize(sample.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        x0, y0, x1, y1 = np.round(in_pixels(sample.xyxy, sample.size), 1).tolist()
        caption = "The cue, close up"
        pictures.append(audit.evidence.save(crop, caption, sample.file, crop=(x0, y0, x1, y1)))
    return pictures
