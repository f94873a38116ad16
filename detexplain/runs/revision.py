"""Updates a run's records to match the dataset as it is now, so that no record is stale."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Generic

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.data.account import counted, listed
from detexplain.data.dataset import ImageId, Sample, TrueBox
from detexplain.runs.folder import OUTDATED, RunFolder
from detexplain.runs.record import P, Record, copy_record
from detexplain.runs.work import detection_cap


class Revision(Generic[P]):
    """The changes that bring a run's records up to date. Nothing is written until `apply`.

    `samples` are the images that all the run's commands ask for. If `complete` is true, any other
    record belongs to an image that has left the dataset. Images in `elsewhere` belong to other
    shards, which may run on other machines. `in_dataset` has the id and the name of every image
    that exists, whether it is chosen or not.
    """

    def __init__(
        self,
        folder: RunFolder[P],
        model: Detector,
        samples: Mapping[ImageId, Sample],
        *,
        complete: bool,
        elsewhere: Container[ImageId],
        in_dataset: Container[tuple[ImageId, str]],
    ) -> None:
        self._folder = folder
        self._model = model
        self._samples = samples
        self._in_dataset = in_dataset
        self._checksums: dict[ImageId, str] = {}
        self.gone: list[Record[P]] = []
        self.changed: list[Record[P]] = []
        self.relabelled: list[Record[P]] = []
        self.renamed: list[Record[P]] = []  # the same image and id, under another path
        self.returned: dict[ImageId, Record[P]] = {}  # images that can reuse an outdated record
        self._old_failures: list[ImageId] = []
        self.current: set[ImageId] = set()  # images whose stored detections are still valid
        for record in folder.records():
            sample = samples.get(record.image)
            if record.detections is None:
                if complete and not sample:
                    self._old_failures.append(record.image)
            elif not (sample and sample.source):
                if record.image not in elsewhere and (sample or complete):
                    self.gone.append(record)
            elif not self._is_valid_for(record, sample):
                self.changed.append(record)
            else:
                self.current.add(record.image)
                stored_names = record.path, record.file, record.group
                if not _same_labels(record, sample):
                    self.relabelled.append(record)
                elif stored_names != (sample.location, sample.name, sample.group):
                    self.renamed.append(record)
        if model.passes_per_image:
            self._find_returned()
        self._after: dict[ImageId, Record[P] | None] = dict.fromkeys(
            record.image for record in (*self.gone, *self.changed)
        )
        for record in self.relabelled:
            self._after[record.image] = _updated(record, samples[record.image])
        for image, record in self.returned.items():
            self._after[image] = _updated(record, samples[image])

    def __bool__(self) -> bool:
        return bool(self._after or self.renamed or self._old_failures)

    @property
    def shares_nothing(self) -> bool:
        """Return whether the data has no image in common with the run, by name or by content."""
        still_named = (
            record.image in self._samples or self._is_only_unchosen(record) for record in self.gone
        )
        return bool(self.gone) and not (
            self.current or self.changed or self.returned or any(still_named)
        )

    def read(self, image: ImageId) -> Record[P] | None:
        """Return an image's record as it will be after `apply`, without maps or pictures."""
        return self._after[image] if image in self._after else self._folder.read(image)

    def apply(self) -> None:
        """Write the changes to the run folder. The caller must hold the folder's lock."""
        folder = self._folder
        for image in self._old_failures:
            folder.remove(image)
        for record in (*self.gone, *self.changed):
            if self._model.passes_per_image:
                folder.set_aside(record)
            else:  # stored predictions cost nothing to read again
                folder.remove(record.image)
        for record in self.renamed:
            sample = self._samples[record.image]
            place = folder.place_of(record.image, record)
            copy_record(
                folder.file_of(record.image),
                place,
                path=sample.location,
                file=sample.name,
                group=sample.group,
            )
        for record in self.relabelled:
            whole = folder.read_file(folder.record_path(record.image), maps=True, pictures=True)
            folder.replace(_updated(whole, self._samples[record.image]))
        for image, record in self.returned.items():
            whole = folder.read_file(folder.outdated_path(record), maps=True, pictures=True)
            folder.replace(_updated(whole, self._samples[image]))
        for image, record in self.returned.items():
            if image == record.image:
                folder.outdated_path(record).unlink()

    def notices(self) -> Iterator[str]:
        """Yield a message for each kind of change since the last command."""
        if self.relabelled:
            yield self._label_notice()
        moved = {record.image for record in self.returned.values()}
        aside = f"Their earlier results are set aside, in {self._folder.path / OUTDATED}."
        if not self._model.passes_per_image:
            aside = "The images and their predictions are read as they are now."
        unchosen = [record for record in self.gone if self._is_only_unchosen(record)]
        missing = [record for record in self.gone if not self._is_only_unchosen(record)]
        kinds = {
            "Changed since": self.changed,
            "Gone since": missing,
            "Not chosen, unlike in": unchosen,
        }
        for what, records in kinds.items():
            if names := [record.file for record in records if record.image not in moved]:
                yield f"{what} the last run: {listed(names, 3)}. {aside}"
        if names := [self._samples[image].name for image in self.returned]:
            yield f"Moved, or back again: {listed(names, 3)}. Their stored detections are used."

    def _is_only_unchosen(self, record: Record[P]) -> bool:
        """Return whether a record's image is still in the dataset, though no longer chosen."""
        return (record.image, record.file) in self._in_dataset

    def _label_notice(self) -> str:
        """Say which images were relabelled, and how many boxes were added and removed."""
        added = removed = 0
        for record in self.relabelled:
            before = Counter(_rounded(record.truth))
            now = Counter(_rounded(self._samples[record.image].truth))
            added += (now - before).total()
            removed += (before - now).total()
        names = [record.file for record in self.relabelled]
        return (
            f"The labels of {counted(len(names), 'image')} changed ({listed(names, 3)}): "
            f"{counted(added, 'box')} added and {removed:,} removed. The stored detections are "
            "scored again."
        )

    def _checksum(self, sample: Sample) -> str:
        if sample.id not in self._checksums and sample.source:
            self._checksums[sample.id] = sample.source.checksum()
        return self._checksums.get(sample.id, "")

    def _is_valid_for(self, record: Record[P], sample: Sample) -> bool:
        """Return whether the model would give the record's detections again for this sample."""
        assert record.detections is not None
        if record.sha256 != self._checksum(sample):
            return False
        if sample.size and record.size not in (None, sample.size):
            return False  # the labels were drawn on another image, which the run then reports
        if sample.predicted is not None:
            return np.array_equal(record.detections.to_rows(), sample.predicted.to_rows())
        before, now = (detection_cap(self._model, side.truth) for side in (record, sample))
        usual = self._model.rules.max_detections
        if record.most_objects != self._model.most_objects:
            least_cap = max(usual, min(record.most_objects, self._model.most_objects))
            if any(len(table) >= least_cap for table in record.tables.values()):
                return False  # `yolo val` would now keep another number of its boxes
        return before == now or len(record.detections) < min(before or usual, now or usual)

    def _find_returned(self) -> None:
        """Match images that lack a valid record to outdated records with the same checksum."""
        folder = self._folder
        files: dict[str, list[Path]] = defaultdict(list)
        for path in folder.outdated_files():
            files[path.name.partition("-")[0]].append(path)
        leaving: dict[str, list[Record[P]]] = defaultdict(list)
        for record in (*self.gone, *self.changed):
            leaving[record.sha256].append(record)
        for image, sample in self._samples.items() if files or leaving else ():
            if sample.source and image not in self.current:
                checksum = self._checksum(sample)
                stored = (
                    *leaving.get(checksum, ()),
                    *map(folder.read_file, files.get(checksum, ())),
                )
                if usable := [record for record in stored if self._is_valid_for(record, sample)]:
                    self.returned[image] = max(usable, key=lambda record: record.image == image)


def _rounded(truth: tuple[TrueBox, ...] | None) -> list[TrueBox]:
    """Round boxes to two decimals, since a dataset's formats differ in the last digits."""
    return [box._replace(xyxy=tuple(round(v, 2) for v in box.xyxy)) for box in truth or ()]  # type: ignore[arg-type]


def _same_labels(record: Record[P], sample: Sample) -> bool:
    same_presence = (record.truth is None) == (sample.truth is None)
    same_boxes = _rounded(record.truth) == _rounded(sample.truth)
    difficult_before = [box.difficult for box in record.truth or ()]
    difficult_now = [box.difficult for box in sample.truth or ()]
    same_boxes &= difficult_before == difficult_now
    return same_presence and same_boxes and record.checked == sample.checked


def _updated(record: Record[P], sample: Sample) -> Record[P]:
    """Return the record with the sample's id, path and labels.

    Results that depended on other labels are dropped. So are results made under another id, because
    the id seeds them.
    """
    relabelled = not _same_labels(record, sample)
    if record.image != sample.id or (relabelled and record.payload.follows_labels):
        record = replace(record, payload=type(record.payload)(), maps={}, map_keys=(), pictures={})
    if relabelled and record.tables_follow_labels:
        record = replace(record, tables={}, tables_follow_labels=False)
    return replace(
        record,
        image=sample.id,
        file=sample.name,
        path=sample.location,
        truth=sample.truth,
        checked=sample.checked,
        group=sample.group,
    )
