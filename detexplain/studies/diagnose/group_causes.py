"""The cause of a group of errors: an edit is chosen on a few, and tested on others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.data.dataset import ImageId
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import Error
from detexplain.evaluation.slices import objects_called
from detexplain.perturb.views import Edit
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.stats.exact import ALPHA, sign_flip_p
from detexplain.studies.diagnose.causes.intervention import NO_EDIT, Intervention
from detexplain.studies.diagnose.choice import error_seed
from detexplain.studies.diagnose.payload import DiagnosisPayload, Remedy
from detexplain.studies.diagnose.standing import Standing

MOST_GROUPS = 4
_SCREENED, _CONFIRMED = 6, 14  # errors, each of another image
_LEAST_IMAGES = 12
_VIEWS = 2  # of a confirmation, which must both be fixed
_LEAST_GAIN = 0.3  # of the errors, over the control
_MOST_OF_VIEW = 0.9  # that a zoomed box may take
_SMALLER = "Train with more of them at this size, or with scale augmentation that shrinks."
_TURNED = "Train with rotation augmentation, or turn the photos upright first."
# By what each does: the edit, and what to do if it fixes a group.
EDITS = {
    "zooming in 2x": (Edit(zoom=2), _SMALLER),
    "zooming in 4x": (Edit(zoom=4), _SMALLER),
    "zooming out": (
        Edit(zoom=0.6),
        "Train with more close-ups of them, or with scale augmentation.",
    ),
    "brightening": (Edit(gamma=0.5), "Train with darker photos, or with brightness augmentation."),
    "darkening": (Edit(gamma=2), "Train with brighter photos, or with brightness augmentation."),
    "more contrast": (
        Edit(levels=(64, 192)),
        "Train with duller photos, or with contrast augmentation.",
    ),
    **{f"turning by {90 * turns}°": (Edit(turns=turns), _TURNED) for turns in (1, 2, 3)},
}
PASSES_PER_GROUP = _SCREENED * (len(EDITS) + 2) + _CONFIRMED * (2 * _VIEWS + 1)


@dataclass(frozen=True)
class Group:
    trouble: str
    name: str  # in the plural, as in "truck called car"
    errors: list[Error]  # one of each image, in a random order


@dataclass(frozen=True)
class Question:
    """Which of these edits fix one error. It is always asked of no edit too."""

    error: Error
    edits: tuple[str, ...]
    views: int

    @property
    def key(self) -> str:
        return f"{self.error.key} {self.views} {' / '.join(self.edits)}"


@dataclass(frozen=True)
class GroupCause:
    """Its fields are the keys of a summary's group cause."""

    trouble: str
    group: str
    edit: str | None  # that did best on the first errors; None if none fixed any
    errors: int = 0  # others, on which it was then tested
    fixed: int = 0
    fixed_unedited: int = 0
    confirmed: bool = False


Answers = Callable[[Sequence[Question]], list[list[bool]] | None]  # None where some are not known


def largest_groups(
    standing: Standing, seed: int, types: Sequence[str], classes: Sequence[str]
) -> list[Group]:
    """Of objects that are not found. A false alarm goes away under almost any edit."""
    missed, confused = standing.troubles["missed"], standing.troubles["wrong-class"]
    named = [
        ("missed", f"missed {objects_called(name) if tag == 'slice' else name}", errors)
        for tag, name, _, errors in standing.weak_spots[:1]
    ] or [("missed", "missed objects", missed)]
    for (truth, called), _ in standing.confusions[:2]:
        named.append(
            (
                "wrong-class",
                f"{truth} called {called}",
                [e for e in confused if e.labels == [called, truth]],
            )
        )
    named.append(("bad-boxes", "badly boxed objects", standing.troubles["bad-boxes"]))
    for label, _ in Counter(error.labels[0] for error in missed).most_common(1):
        named.append(("missed", f"missed {label}", [e for e in missed if e.labels == [label]]))
    groups: list[Group] = []
    for trouble, name, errors in named:
        by_image: dict[ImageId, Error] = {}
        for error in sorted(errors, key=lambda error: error_seed(seed + 1, error)):
            fits = error.kind in (types or [error.kind]) and (
                not classes or set(error.labels) & set(classes)
            )
            if fits and error.unfound is not None:
                by_image.setdefault(error.image.id, error)
        drawn = [
            by_image[image]
            for image in sorted(by_image, key=lambda i: image_seed(seed, f"{name} {i!r}"))
        ]
        is_new = all(set(drawn) != set(group.errors) for group in groups)
        if len(drawn) >= _LEAST_IMAGES and is_new:
            groups.append(Group(trouble, name, drawn))
    return groups[:MOST_GROUPS]


def group_causes(groups: Sequence[Group], answers: Answers) -> list[GroupCause]:
    """Of the groups whose passes have been made."""
    causes = (_cause(group, answers, ALPHA / len(groups)) for group in groups)
    return [cause for cause in causes if cause]


def _cause(group: Group, answers: Answers, level: float) -> GroupCause | None:
    first = min(_SCREENED, len(group.errors) // 3)
    screened = answers([Question(error, tuple(EDITS), 1) for error in group.errors[:first]])
    if screened is None:
        return None
    unedited, *fixes = np.sum(screened, axis=0)
    if max(fixes) <= unedited:
        return GroupCause(group.trouble, group.name, None)
    edit = list(EDITS)[int(np.argmax(fixes))]
    tested = answers(
        [Question(error, (edit,), _VIEWS) for error in group.errors[first:][:_CONFIRMED]]
    )
    if tested is None:
        return None
    control, fixed = np.array(tested, int).T
    sure = (fixed - control).mean() >= _LEAST_GAIN and sign_flip_p(fixed - control) / 2 <= level
    return GroupCause(
        group.trouble,
        group.name,
        edit,
        len(fixed),
        int(fixed.sum()),
        int(control.sum()),
        bool(sure),
    )


def stored_answers(
    records: Mapping[ImageId, Record[DiagnosisPayload]], questions: Sequence[Question]
) -> list[list[bool]] | None:
    stored = [records[q.error.image.id].payload.group_answers.get(q.key) for q in questions]
    return None if None in stored else [answer for answer in stored if answer]


@dataclass(frozen=True)
class GroupJob:
    model: Detector
    threshold: float
    seed: int
    questions: Sequence[Question] = ()  # each task brings its image's own

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        return all(question.key in record.payload.group_answers for question in self.questions)

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        answers, passes = dict(record.payload.group_answers), record.passes
        for question in (q for q in self.questions if q.key not in answers):
            rng = np.random.default_rng(image_seed(self.seed, f"{record.image!r} {question.key}"))
            intervention = Intervention(
                self.model, image.pixels, question.error, self.threshold, rng
            )
            share = (np.subtract(intervention.box[2:], intervention.box[:2]) / record.size).max()
            remedies = [Remedy(cause="", text=name, edit=EDITS[name][0]) for name in question.edits]
            fitting = [
                r for r in remedies if r.edit.zoom <= 1 or r.edit.zoom * share <= _MOST_OF_VIEW
            ]
            attempts = intervention.run([NO_EDIT, *fitting], question.views)
            fixed = {attempt.remedy.text: bool(attempt.fixed.all()) for attempt in attempts}
            answers[question.key] = [
                fixed.get(name, False) for name in (NO_EDIT.text, *question.edits)
            ]
            passes += intervention.passes * self.model.passes_per_image
        return replace(
            record,
            payload=record.payload.model_copy(update={"group_answers": answers}),
            passes=passes,
        )
