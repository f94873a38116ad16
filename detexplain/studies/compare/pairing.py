"""What two diagnoses share: images, classes and labels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.core.labels import match_label
from detexplain.data.account import listed
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.report.photos import only_photos
from detexplain.runs.record import Record
from detexplain.studies.compare.changes import Side, changes
from detexplain.studies.compare.payload import ComparePayload
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.slices import slices_of

_ROUNDING = 1.0  # pixels, by which one dataset's boxes may differ between formats


class Pairing:
    """Classes go by B's names, and images by B's ids. Two images are one if their files are."""

    def __init__(self, a: Diagnosis, b: Diagnosis) -> None:
        self._runs, self.notes = (a, b), list[str]()
        first, second = a.manifest.model.labels, b.manifest.model.labels
        self._renamed = {
            name: second[i] for name in first if (i := match_label(name, second)) is not None
        }
        self.labels = [name for name in dict.fromkeys(second) if name in self._renamed.values()]
        if not self.labels:
            raise InputError(
                f"The models of {a.path} and {b.path} share no class, so there is nothing to "
                "compare. Diagnose both with the same --names."
            )
        unshared = [n for n in first if n not in self._renamed] + [
            n for n in second if n not in self.labels
        ]
        if unshared:
            self.notes.append(
                f"Left out, since only one model has them: the classes {listed(unshared)}."
            )
        self.images = self._shared_images()
        if a.manifest.threshold != b.manifest.threshold:
            self.notes.append(
                f"Each is at its own threshold: {a.manifest.threshold:g} and "
                f"{b.manifest.threshold:g}."
            )

    def records(self) -> Iterator[Record[ComparePayload]]:
        run_a, run_b = self._runs
        for id_a, id_b in self.images:
            a, b = run_a.folder.read(id_a, pictures=True), run_b.folder.read(id_b, pictures=True)
            if not (a and b) or a.detections is None or b.detections is None:
                raise InputError(
                    f"The record of image {id_b!r} has just been removed. Run this again."
                )
            truth = b.truth or ()
            sides = [
                Side(
                    self._shared(
                        a.detections, [self._renamed.get(n) for n in run_a.manifest.model.labels]
                    ),
                    run_a.manifest.threshold,
                    truth,
                    self.labels,
                ),
                Side(
                    self._shared(b.detections, list(run_b.manifest.model.labels)),
                    run_b.manifest.threshold,
                    truth,
                    self.labels,
                ),
            ]
            payload = ComparePayload(
                image_size=b.payload.image_size or a.payload.image_size,
                sides=[side.matches for side in sides],
                slices=[
                    names for _, names in slices_of(truth, b.payload.objects, in_model_pixels=False)
                ],
                changes=changes(*sides),
            )
            yield Record(
                image=b.image,
                file=b.file,
                path=b.path,
                sha256=b.sha256,
                truth=truth,
                detections=sides[1].detections,
                payload=payload,
                pictures=only_photos(a.pictures | b.pictures) if payload.changes else {},
            )

    def _shared(self, found: DetectionTable, names: list[str | None]) -> DetectionTable:
        numbers = {name: number for number, name in enumerate(self.labels)}
        classes = np.array(
            [numbers.get(names[index] or "", -1) for index in found.classes], np.intp
        )
        return replace(found, classes=classes)[classes >= 0]

    def _shared_images(self) -> list[tuple[ImageId, ImageId]]:
        a, b = self._runs
        by_content: dict[str, dict[ImageId, list[TrueBox]]] = defaultdict(dict)
        for record in a.folder.records():
            if record.detections is not None:
                renamed = (
                    box._replace(label=self._renamed.get(box.label, ""))
                    for box in record.truth or ()
                )
                by_content[record.sha256][record.image] = [box for box in renamed if box.label]
        pairs, only_b, relabelled = [], 0, 0
        for record in (one for one in b.folder.records() if one.detections is not None):
            if not (same := by_content.get(record.sha256)):
                only_b += 1
                continue
            image = record.image if record.image in same else next(iter(same))
            pairs.append((image, record.image))
            if not _alike(
                same.pop(image), [box for box in record.truth or () if box.label in self.labels]
            ):
                relabelled += 1
        if not pairs:
            raise InputError(
                f"{a.path} and {b.path} share no image file. Diagnose both models on the "
                "same images."
            )
        if (only_a := sum(map(len, by_content.values()))) or only_b:
            self.notes.append(
                f"Compared on the {len(pairs):,} images that they share, without {only_a:,} "
                f"that only A has and {only_b:,} that only B has."
            )
        if relabelled:
            self.notes.append(
                f"Their labels differ on {relabelled:,} images, so B's are used for both."
            )
        return pairs


def _alike(first: list[TrueBox], second: list[TrueBox]) -> bool:
    if len(first) != len(second) or not first:
        return len(first) == len(second)
    ours, theirs = (np.array([box.xyxy for box in side]) for side in (first, second))
    names = np.array([box.label for box in first])[:, None] == np.array(
        [box.label for box in second]
    )
    return bool(
        (names & (np.abs(ours[:, None] - theirs).max(axis=2) <= _ROUNDING)).any(axis=1).all()
    )
