"""Reading the causes of groups of errors from a run folder.

A current run stores the causes in its manifest. A version 3 run stored only whether each edit fixed
each error, so its causes are computed again from those answers.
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

# These are the sample sizes and the least gain with which version 3 tested a group.
_SCREENED, _TESTED, _LEAST_GAIN = 6, 14, 0.3

Answers = Mapping[ImageId, Mapping[str, list[bool]]]


def stored_group_causes(
    manifest: Manifest, standing: Standing, records: Sequence[Record[DiagnosisPayload]]
) -> list[GroupCause]:
    """Return the group causes from the latest search, or none if the data has changed since."""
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
    """Return the groups that version 3 tested, with their errors in the same order."""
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
    """Compute a group's cause from its stored answers, or return None if some are missing.

    Answers are missing if the run was stopped before it had finished the group.
    """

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
