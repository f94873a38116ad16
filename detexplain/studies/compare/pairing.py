"""Matching the images, classes and labels that two diagnoses share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.core.labels import match_label
from detexplain.data.account import counted, listed
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data_checks.study import current_facts
from detexplain.evaluation.slices import traits_of
from detexplain.legacy.records import with_crowds_of
from detexplain.report.photos import only_photos
from detexplain.runs.record import TABLES_SINCE, Record, validation_name
from detexplain.runs.run import Run
from detexplain.studies.compare.changes import changes
from detexplain.studies.compare.payload import ComparePayload

_ROUNDING = 1.0  # the same box may differ by this many pixels between annotation formats


class Pairing:
    """The classes and images that diagnoses A and B have in common.

    Classes take B's names, and images take B's ids. Two images match if their files have the same
    content. `notes` tells the user what was left out.
    """

    def __init__(self, a: Run[Any, Any], b: Run[Any, Any]) -> None:
        self._runs = a, b
        self.notes: list[str] = []
        first, second = a.manifest.model.labels, b.manifest.model.labels
        self._renamed: dict[str, str] = {}  # from A's class names to B's
        for name in first:
            index = match_label(name, second)
            if index is not None:
                self._renamed[name] = second[index]
        self.labels = [name for name in dict.fromkeys(second) if name in self._renamed.values()]
        if not self.labels:
            raise InputError(
                f"The models of {a.path} and {b.path} share no class, so there is nothing to "
                "compare. Diagnose both with the same --names."
            )
        unshared = [name for name in first if name not in self._renamed]
        unshared += [name for name in second if name not in self.labels]
        if unshared:
            self.notes.append(
                f"Left out, since only one model has them: the classes {listed(unshared)}."
            )
        self.images = self._without_leaks(self._shared_images())

    def differences(self) -> list[str]:
        """Return what sets B apart from A, in words, as far as their runs record it."""
        a, b = (run.manifest for run in self._runs)
        thresholds = [f"--threshold ({a.threshold:g} in A, {b.threshold:g} in B)"]
        thresholds = thresholds if a.threshold != b.threshold else []
        if a.model.is_predictions or b.model.is_predictions:
            return ["their predictions", *thresholds]
        first, second = (
            dict(zip(m.given.flags[::2], m.given.flags[1::2], strict=False)) for m in (a, b)
        )
        options = [
            f"{flag} ({first.get(flag, 'default')} in A, {second.get(flag, 'default')} in B)"
            for flag in first | second
            if flag != "--model" and first.get(flag) != second.get(flag)
        ]
        other_file = a.given.model != b.given.model
        return (
            ["the model"] * (other_file or (not options and a.model.checksum != b.model.checksum))
            + options
            + thresholds
        )

    def records(self) -> Iterator[Record[ComparePayload]]:
        """Yield the comparison's record for each shared image."""
        run_a, run_b = self._runs
        for id_a, id_b in self.images:
            a, b = run_a.folder.read(id_a, pictures=True), run_b.folder.read(id_b, pictures=True)
            if not (a and b) or a.detections is None or b.detections is None:
                raise InputError(
                    f"The record of image {id_b!r} has just been removed. Run this again."
                )
            yield self._record(a, b)

    def _record(self, a: Record[Any], b: Record[Any]) -> Record[ComparePayload]:
        """Merge one image's two records into one, with both models' detections and the changes."""
        first, second = (run.manifest for run in self._runs)
        truth = b.truth or ()
        size = b.size or a.size
        slices = _slices(a, b)
        if a.version < TABLES_SINCE and b.checked is None:
            renamed = [
                box._replace(label=self._renamed.get(box.label, "")) for box in a.truth or ()
            ]
            truth = with_crowds_of(truth, renamed, size)
        tables = {}
        for side, run, names in (
            ("A", a, list(map(self._renamed.get, first.model.labels))),
            ("B", b, list(second.model.labels)),
        ):
            assert run.detections is not None
            tables[side] = self._shared_detections(run.detections, names)
            if (validated := run.tables.get(validation_name(None))) is not None:
                tables[validation_name(side)] = self._shared_detections(validated, names)
        record = Record(
            image=b.image,
            file=b.file,
            path=b.path,
            sha256=b.sha256,
            size=size,
            group=b.group,
            fingerprint=b.fingerprint,
            truth=truth,
            checked=b.checked if b.version >= TABLES_SINCE else a.checked,
            detections=tables["B"],
            tables=tables,
            payload=ComparePayload(),
        )
        sides = record.scored(self.labels, "A"), record.scored(self.labels, "B")
        changed = changes(*sides, (first.threshold, second.threshold))
        return replace(
            record,
            payload=ComparePayload(slices=slices, changes=changed),
            pictures=only_photos(a.pictures | b.pictures) if changed else {},
        )

    def _shared_detections(
        self, table: DetectionTable, names: Sequence[str | None]
    ) -> DetectionTable:
        """Return the detections of shared classes, renumbered as in `self.labels`.

        `names` gives B's name for each of the table's class indices.
        """
        numbers = {name: number for number, name in enumerate(self.labels)}
        classes = np.array(
            [numbers.get(names[index] or "", -1) for index in table.classes], np.intp
        )
        return replace(table, classes=classes)[classes >= 0]

    def _without_leaks(self, pairs: list[tuple[ImageId, ImageId]]) -> list[tuple[ImageId, ImageId]]:
        """Leave out the images that have a near-duplicate in the training split of only one model.

        That model may know them by heart, and the other would seem to have got worse.
        """
        leaked = []
        for run in self._runs:
            records = [record for record in run.folder.records() if record.detections is not None]
            facts = current_facts(run.manifest, records)
            if not (facts and facts.leakage):
                return pairs
            leaked.append({leak.image for leak in facts.leakage.leaks})
        fair = [(a, b) for a, b in pairs if (a in leaked[0]) == (b in leaked[1])]
        if not fair:
            raise InputError(
                "Every shared image has a near-duplicate in the training split of one of the "
                "models, so a lower score of the other would be no regression. Diagnose both on "
                "images that neither has seen."
            )
        if count := len(pairs) - len(fair):
            self.notes.append(
                f"Left out: {counted(count, 'image')} with a near-duplicate in only one model's "
                "training split. A lower score on those would be no regression."
            )
        return fair

    def _shared_images(self) -> list[tuple[ImageId, ImageId]]:
        """Return A's and B's id of each shared image, and note any unshared or relabelled ones."""
        a, b = self._runs
        by_content: dict[str, dict[ImageId, list[TrueBox]]] = defaultdict(dict)
        for record in a.folder.records():
            if record.detections is not None:
                renamed = (
                    box._replace(label=self._renamed.get(box.label, ""))
                    for box in record.truth or ()
                )
                by_content[record.sha256][record.image] = [box for box in renamed if box.label]
        pairs = []
        only_b = relabelled = 0
        for record in (stored for stored in b.folder.records() if stored.detections is not None):
            if not (same := by_content.get(record.sha256)):
                only_b += 1
                continue
            image = record.image if record.image in same else next(iter(same))
            pairs.append((image, record.image))
            truth_a = same.pop(image)
            truth_b = [box for box in record.truth or () if box.label in self.labels]
            if not _same_labels(truth_a, truth_b):
                relabelled += 1
        if not pairs:
            raise InputError(
                f"{a.path} and {b.path} share no image file. Diagnose both models on the "
                "same images."
            )
        only_a = sum(map(len, by_content.values()))
        if only_a or only_b:
            self.notes.append(
                f"Compared on the {counted(len(pairs), 'image')} that they share, without "
                f"{only_a:,} that only A has and {only_b:,} that only B has."
            )
        if relabelled:
            self.notes.append(
                f"Their labels differ on {counted(relabelled, 'image')}, so B's are used for both."
            )
        return pairs


def _slices(a: Record[Any], b: Record[Any]) -> list[list[str]]:
    """Return the slices that each of B's true boxes is in.

    If the two runs measured the image's pixels differently, only the slices that they agree on
    count.
    """
    truth = b.truth or ()
    size = b.size or a.size
    same_boxes = [box.xyxy for box in a.truth or ()] == [box.xyxy for box in truth]
    measured = [b.payload.looks, a.payload.looks if same_boxes else None]
    readings = [traits_of(truth, size, looks) for looks in measured if looks is not None]
    first, *others = readings or [traits_of(truth, size, None)]
    return [
        [name for name in box.slices if all(name in other[index].slices for other in others)]
        for index, box in enumerate(first)
    ]


def _same_labels(first: list[TrueBox], second: list[TrueBox]) -> bool:
    """Return whether two lists hold the same labels, apart from order and rounding."""
    if len(first) != len(second) or not first:
        return len(first) == len(second)
    ours, theirs = (np.array([box.xyxy for box in side]) for side in (first, second))
    our_names, their_names = (np.array([box.label for box in side]) for side in (first, second))
    same_class = our_names[:, None] == their_names
    same_place = np.abs(ours[:, None] - theirs).max(axis=2) <= _ROUNDING
    return bool((same_class & same_place).any(axis=1).all())
