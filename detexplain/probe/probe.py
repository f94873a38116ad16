"""The `Probe`, through which every method and metric masks an image and scores its boxes."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from detexplain.core.boxes import as_corners, clipped
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition, grid_partition
from detexplain.perturb.masks import CellMasks, MaskAt, Masks
from detexplain.perturb.painter import Painter
from detexplain.perturb.perturbation import Masking, MixedMasking
from detexplain.probe.executor import Executor
from detexplain.probe.image import ModelImage
from detexplain.probe.on_device import DeviceProbe
from detexplain.probe.score import Scorer, Scores, shares_its_box
from detexplain.system.progress import Advance, ignore

T = TypeVar("T")


class Probe:
    """Scores all targets of one image under masks."""

    def __init__(
        self,
        image: ModelImage,
        targets: Sequence[Target],
        fill: str = "black",
        advance: Advance = ignore,
        *,
        threshold: float | None = None,
        tell_labels_apart: bool = False,
    ) -> None:
        self.image, self.model = image, image.model
        self.chosen_threshold = threshold  # None unless the user set one
        self.executor = Executor(self.model, advance)
        self.whole_frame = self.frame = image.frame  # the two differ for a window
        self._tell_labels_apart = tell_labels_apart
        self._fill, self._painters = fill, {fill: Painter(self.frame, fill)}
        self._aim_at(targets)

    def _aim_at(self, targets: Sequence[Target]) -> None:
        """Set the targets, and drop all that was computed for others."""
        model, self.targets = self.model, targets
        by_label = [
            model.is_classifier or (self._tell_labels_apart and shares_its_box(t, model.labels))
            for t in targets
        ]
        self._scorer = Scorer(
            targets, model.labels, self.frame, np.array(by_label), clip=model.rules.clip
        )
        self._device_probes: dict[str, DeviceProbe] = {}
        for cached in ("unmasked", "hidden"):
            vars(self).pop(cached, None)

    def for_targets(self, targets: Sequence[Target]) -> "Probe":
        """Return a probe of other targets in the same image, which shares this one's count."""
        other = copy.copy(self)
        other._aim_at(targets)
        return other

    def in_window(self, xyxy: Sequence[int]) -> tuple["Probe", tuple[slice, slice]]:
        """Return a probe that gives the model only this box of its input, for masked passes.

        The second result is the part of the picture that the window holds, which its masks cover.
        """
        frame, other = self.frame, copy.copy(self)
        x0, y0, x1, y1 = xyxy
        left, top, right, bottom = (
            clipped(np.subtract(xyxy, frame.origin * 2), frame.size).astype(int).tolist()
        )
        size = right - left, bottom - top
        origin = max(frame.origin[0] - x0, 0), max(frame.origin[1] - y0, 0)
        other.frame = Frame(np.ascontiguousarray(frame.pixels[y0:y1, x0:x1]), origin, size, size)
        other._painters = {}
        if all(size):
            moved = self.boxes - [left, top, left, top]
            other._aim_at(
                [
                    replace(t, xyxy=as_corners(box))
                    for t, box in zip(self.targets, moved, strict=True)
                ]
            )
        return other, (slice(top, bottom), slice(left, right))

    @property
    def passes(self) -> int:
        """The number of masked passes so far."""
        return self.executor.passes

    @property
    def boxes(self) -> np.ndarray:
        """The targets' boxes in the pixels of the masks."""
        return self.frame.to_window(np.array([target.xyxy for target in self.targets]))

    @cached_property
    def unmasked(self) -> Scores:
        """The scores on the unmasked image. They have no axis of passes."""
        return Scores(self._scorer.read(self.image.proposals))

    def read_cells(
        self,
        partition: Partition,
        masks: np.ndarray,
        fills: Sequence[str],
        read: Callable[[Proposals], T],
        floor: float,
    ) -> list[T]:
        """Return `read(proposals)` for each mask, given as (passes, cells) bits.

        Each mask has its own fill. Proposals with a confidence under `floor` may be left out.
        """
        if not self.model.device:
            painters = list(map(self._painter, fills))
            masking = MixedMasking(painters, CellMasks(partition, masks.__getitem__))
            return self.executor.run(masking, lambda _, proposals: read(proposals))
        results: dict[int, T] = {}
        for fill in dict.fromkeys(fills):
            rows = np.flatnonzero(np.equal(fills, fill))
            on_device = self._on_device(fill)
            assert on_device is not None
            cells = CellMasks(partition, masks[rows].__getitem__)
            by_mask = self._counted(on_device.proposals(cells, range(len(rows)), floor))
            results.update(zip(rows.tolist(), map(read, by_mask), strict=True))
        return [results[row] for row in range(len(masks))]

    @property
    def usual_threshold(self) -> float:
        """The confidence threshold that the user set, or else the model's default."""
        return self.model.threshold if self.chosen_threshold is None else self.chosen_threshold

    @cached_property
    def hidden(self) -> np.ndarray:
        """Each target's score when the whole image is replaced by the fill."""
        whole = grid_partition(self.frame.size, 1, 1)
        return self.run_cells(whole, np.zeros((1, 1), bool)).scores[0]

    def run_cells(self, partition: Partition, masks: np.ndarray, fill: str | None = None) -> Scores:
        """Score all targets under masks that are given as (passes, cells) bits."""
        return self.run(CellMasks(partition, masks.__getitem__), len(masks), fill=fill)

    def run(self, mask_at: MaskAt, count: int, first: int = 0, fill: str | None = None) -> Scores:
        """Score all targets under `count` masks, from number `first` on, each made on demand."""
        fill = fill or self._fill
        if count and isinstance(mask_at, Masks) and (on_device := self._on_device(fill)):
            rows = self._counted(on_device.scores(mask_at, range(first, first + count)))
        else:
            masking = Masking(self._painter(fill), lambda index: mask_at(first + index), count)
            near = self._scorer.target_arrays.xyxy
            rows = self.executor.run(
                masking, lambda _, proposals: self._scorer.read(proposals), near
            )
        values = np.array(rows, np.float32).reshape(count, len(self.targets), Scores.COLUMNS)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.model.name} returned NaN or a confidence over 1 on a masked image. "
                "Check its weights, or try another --fill."
            )
        return Scores(values)

    def _painter(self, fill: str) -> Painter:
        if fill not in self._painters:
            self._painters[fill] = Painter(self.frame, fill)
        return self._painters[fill]

    def _on_device(self, fill: str) -> DeviceProbe | None:
        """Return the device probe for this fill, or None if the model has no device."""
        if fill not in self._device_probes and (device := self.model.device):
            targets = self._scorer.target_arrays
            self._device_probes[fill] = DeviceProbe(device, self._painter(fill), targets)
        return self._device_probes.get(fill)

    def _counted(self, batches: Iterable[Any]) -> list[Any]:
        """Join the batches into one list, counting their passes as they arrive."""
        results: list[Any] = []
        for batch in batches:
            results.extend(batch)
            self.executor.count(len(batch))
        return results
