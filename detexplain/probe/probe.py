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
from detexplain.perturb.perturbation import Masking, Perturbation
from detexplain.probe.executor import Executor
from detexplain.probe.on_device import DeviceProbe
from detexplain.probe.score import Scorer, Scores, shares_its_box
from detexplain.system.progress import Advance, ignore

T = TypeVar("T")
_FAINT = 0.005  # a confidence under which a box is as good as absent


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
        return Scores(self._scorer.read(self._proposals))

    @cached_property
    def detected(self) -> np.ndarray:
        """Each target's confidence after NMS, on the image as it is."""
        return self._detect(self._proposals)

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
    def _proposals(self) -> Proposals:
        return self.model.propose(self.frame.pixels[None])[0]

    def _detect(self, proposals: Proposals) -> np.ndarray:
        """As `detect` would report them, or 0. NMS is per class, so other classes can't matter."""
        arrays, confidences = self._scorer.target_arrays, np.zeros(len(self.targets))
        wanted = np.isin(np.arange(len(self.model.labels)), arrays.classes)
        if self.model.multi_label and not self.model.max_detections:
            proposals = replace(proposals, probabilities=proposals.probabilities * wanted)
        top = self.model.max_detections or len(proposals.xyxy) + len(wanted)
        boxes = self.model.select(proposals, self.frame, threshold=self._floor, top=top)
        matches = iou(np.array([t.xyxy for t in self.targets]), boxes.xyxy) >= MATCH_IOU
        for row, index in enumerate(arrays.classes):
            same = np.array([label == self.model.labels[index] for label in boxes.labels], bool)
            confidences[row] = boxes.confidence[matches[row] & same].max(initial=0)
        return confidences

    def detect_cells(self, partition: Partition, masks: np.ndarray, fill: str) -> np.ndarray:
        """`detected` under each mask, with any fill: (passes, targets)."""
        cells = CellMasks(partition, masks.__getitem__)
        if on_device := self._on_device(fill):
            by_mask = self._counted(on_device.proposals(cells, range(len(masks)), self._floor))
            return np.array(list(map(self._detect, by_mask)))
        masking = Masking(self._painter(fill), cells, len(masks))
        return np.array(self._executor.run(masking, lambda _, proposals: self._detect(proposals)))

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
