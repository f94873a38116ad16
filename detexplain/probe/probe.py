"""What every method and metric goes through to mask an image and score its boxes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition, grid_partition
from detexplain.perturb.masks import CellMasks, MaskAt, Masks
from detexplain.perturb.painter import Painter
from detexplain.perturb.perturbation import Masking, Perturbation, ShiftedMasking
from detexplain.probe.executor import Executor
from detexplain.probe.on_device import DeviceProbe
from detexplain.probe.score import Scorer, Scores, shares_its_box
from detexplain.system.progress import Advance, ignore

T = TypeVar("T")
_FAINT = 0.005  # a confidence under which a box is as good as absent
_MOST_NEAR = 50  # boxes that are read around one


class Probe:
    """Scores all targets of one image under masks."""

    def __init__(
        self,
        model: Detector,
        frame: Frame,
        targets: Sequence[Target],
        fill: str = "black",
        advance: Advance = ignore,
        *,
        threshold: float | None = None,
        tell_labels_apart: bool = False,
    ) -> None:
        self.model, self.frame, self.targets = model, frame, targets
        self._threshold, self._executor = threshold, Executor(model, advance)
        by_label = [
            model.is_classifier or (tell_labels_apart and shares_its_box(t, model.labels))
            for t in targets
        ]
        self._scorer = Scorer(
            targets, model.labels, frame, np.array(by_label), clip=model.rules.clip
        )
        self._fill, self._painters = fill, {fill: Painter(frame, fill)}
        self._device_probes: dict[str, DeviceProbe] = {}
        self._floor = _FAINT if threshold is None else min(_FAINT, threshold)

    @property
    def passes(self) -> int:
        """Masked passes so far."""
        return self._executor.passes

    @property
    def boxes(self) -> np.ndarray:
        """The targets' boxes in the pixels of the masks."""
        return self.frame.to_window(np.array([target.xyxy for target in self.targets]))

    @cached_property
    def unmasked(self) -> Scores:
        """Of the image as it is, without the axis of passes."""
        return Scores(self._scorer.read(self.proposals))

    @cached_property
    def detected(self) -> np.ndarray:
        """Each target's confidence after NMS, on the image as it is."""
        return self._detect(self.proposals)

    def threshold_for(self, target: int) -> float:
        """The confidence over which it counts as detected.

        Unless the user set one, a classifier or a box that is under the model's own gets half of
        its confidence.
        """
        if self._threshold is not None and (self._threshold or not self.model.is_classifier):
            return self._threshold
        confidence, usual = float(self.detected[target]), self.model.threshold
        return usual if confidence > usual > 0 else max(confidence / 2, _FAINT)

    @cached_property
    def proposals(self) -> Proposals:
        """Of the image as it is."""
        return self.model.propose(self.frame.pixels[None])[0]

    def _detect(self, proposals: Proposals) -> np.ndarray:
        """As `detect` would report them, or 0. NMS is per class, so other classes can't matter."""
        arrays, confidences = self._scorer.target_arrays, np.zeros(len(self.targets))
        wanted = np.isin(np.arange(len(self.model.labels)), arrays.classes)
        per_class = self.model.multi_label and not self.model.rules.one_class_per_place
        if per_class and not self.model.max_detections:
            proposals = replace(proposals, probabilities=proposals.probabilities * wanted)
        top = self.model.max_detections or len(proposals.xyxy) + len(wanted)
        boxes = self.model.select(proposals, self.frame, threshold=self._floor, top=top)
        matches = iou(np.array([t.xyxy for t in self.targets]), boxes.xyxy) >= MATCH_IOU
        for row, index in enumerate(arrays.classes):
            same = np.array([label == self.model.labels[index] for label in boxes.labels], bool)
            confidences[row] = boxes.confidence[matches[row] & same].max(initial=0)
        return confidences

    def detect_cells(
        self, partition: Partition, masks: np.ndarray, fills: Sequence[str]
    ) -> np.ndarray:
        """`detected` under each mask, with a fill for each: (passes, targets)."""
        if not self.model.device:
            cells = CellMasks(partition, masks.__getitem__)
            masking = self.shifted(cells, fills, [(0, 0)] * len(fills))
            return np.array(self.read_each(masking, lambda _, boxes: self._detect(boxes)))
        confidences = np.zeros((len(masks), len(self.targets)))
        for fill in dict.fromkeys(fills):
            rows, on_device = np.flatnonzero(np.equal(fills, fill)), self._on_device(fill)
            assert on_device is not None
            cells = CellMasks(partition, masks[rows].__getitem__)
            by_mask = self._counted(on_device.proposals(cells, range(len(rows)), self._floor))
            confidences[rows] = list(map(self._detect, by_mask))
        return confidences

    def shifted(
        self, mask_at: MaskAt, fills: Sequence[str], shifts: Sequence[tuple[int, int]]
    ) -> ShiftedMasking:
        return ShiftedMasking(list(map(self._painter, fills)), mask_at, shifts)

    def classes_at(self, xyxy: np.ndarray, proposals: Proposals | None = None) -> np.ndarray:
        """Each class's confidence after NMS on a box of the model's input, or 0.

        By default it reads the image as it is.
        """
        proposals, model = proposals or self.proposals, self.model
        if not model.max_detections:  # NMS is then local, and far boxes only cost time
            proposals = proposals[iou(xyxy[None], proposals.xyxy)[0] > 0]
        top = model.max_detections or _MOST_NEAR
        boxes = model.select(proposals, self.frame, threshold=self._floor, top=top)
        near = iou(self.frame.to_image(xyxy[None]), boxes.xyxy)[0] >= MATCH_IOU
        table, confidences = boxes.table(model.labels), np.zeros(len(model.labels))
        np.maximum.at(confidences, table.classes[near], table.confidence[near])
        return confidences

    def other_class(self, target: int, confidences: np.ndarray) -> tuple[str, float]:
        """The best class but the target's own, if it is over the threshold."""
        others = np.where(np.arange(len(confidences)) == self.classes[target], 0, confidences)
        if others.max() <= self.usual_threshold:
            return "", 0.0
        return self.model.labels[others.argmax()], float(others.max())

    @property
    def classes(self) -> np.ndarray:
        """Each target's index among the model's labels."""
        return self._scorer.target_arrays.classes

    @property
    def usual_threshold(self) -> float:
        """The user's, or else the model's."""
        return self.model.threshold if self._threshold is None else self._threshold

    @cached_property
    def hidden(self) -> np.ndarray:
        """Each target's score on the fill alone."""
        whole = grid_partition(self.frame.size, 1, 1)
        return self.run_cells(whole, np.zeros((1, 1), bool)).scores[0]

    def run_cells(self, partition: Partition, masks: np.ndarray) -> Scores:
        """`run`, for masks given as (passes, cells) bits."""
        return self.run(CellMasks(partition, masks.__getitem__), len(masks))

    def run(self, mask_at: MaskAt, count: int, first: int = 0) -> Scores:
        """Run `count` masks, from number `first` on. They are made as they are needed."""
        if isinstance(mask_at, Masks) and (on_device := self._on_device(self._fill)):
            rows = self._counted(on_device.scores(mask_at, range(first, first + count)))
        else:
            masking = self.masking(lambda index: mask_at(first + index), count)
            near = self._scorer.target_arrays.xyxy
            rows = self._executor.run(
                masking, lambda _, proposals: self._scorer.read(proposals), near
            )
        values = np.array(rows, np.float32).reshape(count, len(self.targets), Scores.COLUMNS)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.model.name} returned NaN or a confidence over 1 on a masked image. "
                "Check its weights, or try another --fill."
            )
        return Scores(values)

    def masking(self, mask_at: MaskAt, count: int) -> Masking:
        return Masking(self._painter(self._fill), mask_at, count)

    def read_each(self, changes: Perturbation, read: Callable[[int, Proposals], T]) -> list[T]:
        """Run any changed copies of the image, for a caller that wants more than their scores."""
        return self._executor.run(changes, read)

    def _painter(self, fill: str) -> Painter:
        if fill not in self._painters:
            self._painters[fill] = Painter(self.frame, fill)
        return self._painters[fill]

    def _on_device(self, fill: str) -> DeviceProbe | None:
        if fill not in self._device_probes and (device := self.model.device):
            targets = self._scorer.target_arrays
            self._device_probes[fill] = DeviceProbe(device, self._painter(fill), targets)
        return self._device_probes.get(fill)

    def _counted(self, batches: Iterable[Any]) -> list[Any]:
        results: list[Any] = []
        for batch in batches:
            results.extend(batch)
            self._executor.count(len(batch))
        return results
