"""Reading the causes of groups from a run: those that it stores, or those of a version 3 run.

Version 3 stored only each error's answers, so its results are put together again from them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from detexplain.data.dataset import ImageId
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import Error
from detexplain.experiment.effect import judge, paired_effect
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, records_digest
from detexplain.stats.exact import ALPHA
from detexplain.studies.diagnose import group_causes
from detexplain.studies.diagnose.choice import error_seed
from detexplain.studies.diagnose.group_causes import EDITS, ErrorGroup, GroupCause
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.standing import Standing

# How version 3 tested a group.
_SCREENED, _TESTED, _LEAST_GAIN = 6, 14, 0.3

Answers = Mapping[ImageId, Mapping[str, list[bool]]]


def stored_group_causes(
    manifest: Manifest, standing: Standing, records: Sequence[Record[DiagnosisPayload]]
) -> list[GroupCause]:
    """Return the causes that the last command to seek any found, if the data is still the same."""
    if group_causes.DETAIL in manifest.details:
        stored = group_causes.StoredGroupCauses(**manifest.details[group_causes.DETAIL])
        return stored.causes if stored.records == records_digest(records) else []
    answers = {record.image: record.payload.group_answers for record in records}
    requests = [request for request in manifest.requests if request.get("explain")]
    if not (requests and any(answers.values())):
        return []
    types, classes = requests[-1].get("types", ()), requests[-1].get("classes", ())
    groups = _version_3_groups(standing, manifest.settings.get("seed", 0), types, classes)
    causes = (_version_3_cause(group, answers, ALPHA / len(groups)) for group in groups)
    return [cause for cause in causes if cause]


def _version_3_groups(
    standing: Standing, seed: int, types: Sequence[str], classes: Sequence[str]
) -> list[ErrorGroup]:
    groups: list[ErrorGroup] = []
    for group in group_causes.notable_groups(standing):
        by_image: dict[ImageId, Error] = {}
        for error in sorted(group.errors, key=lambda error: error_seed(seed + 1, error)):
            if group_causes.is_wanted(error, types, classes):
                by_image.setdefault(error.image.id, error)
        order = {image: image_seed(seed, f"{group.name} {image!r}") for image in by_image}
        errors = [by_image[image] for image in sorted(by_image, key=order.__getitem__)]
        is_new = all(set(errors) != set(other.errors) for other in groups)
        if len(errors) >= group_causes.LEAST_IMAGES and is_new:
            groups.append(ErrorGroup(group.trouble, group.name, errors))
    return groups[: group_causes.MOST_GROUPS]


def _version_3_cause(group: ErrorGroup, answers: Answers, level: float) -> GroupCause | None:
    """Return None if the run was stopped before the group's passes were all made."""

    def answered(errors: Sequence[Error], question: str) -> np.ndarray | None:
        rows = [answers[error.image.id].get(f"{error.key} {question}") for error in errors]
        return None if None in rows else np.array(rows, int).T

    first = min(_SCREENED, len(group.errors) // 3)
    screened = answered(group.errors[:first], f"1 {' / '.join(EDITS)}")
    if screened is None:
        return None
    unedited, *fixes = screened.sum(axis=1)
    if max(fixes) <= unedited:
        return GroupCause(group.trouble, group.name, None)
    edit = EDITS[int(np.argmax(fixes))]
    tested = answered(group.errors[first:][:_TESTED], f"2 {edit}")
    if tested is None:
        return None
    control, fixed = tested
    confirmed = judge(paired_effect(fixed, control), _LEAST_GAIN, level=level).is_present
    counts = len(fixed), int(fixed.sum()), int(control.sum())
    return GroupCause(group.trouble, group.name, edit, *counts, confirmed)
