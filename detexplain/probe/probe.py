"""What every method and metric goes through to mask an image and score its boxes."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.perturb.masks import CellMasks, MaskAt, Masks
from detexplain.perturb.painter import Painter
from detexplain.perturb.perturbation import Masking
from detexplain.probe.executor import Executor
from detexplain.probe.on_device import DeviceProbe
from detexplain.probe.score import Scorer, Scores
from detexplain.system.progress import Advance, ignore

T = TypeVar("T")


class Probe:
    """Scores all targets of one image under masks."""

    def __init__(
        self,
        model: Detector,
        frame: Frame,
        targets: Sequence[Target],
        fill: str = "black",
        advance: Advance = ignore,
    ) -> None:
        self.model, self.frame, self.targets = model, frame, targets
        self.threshold = model.threshold  # over which a detection counts as there
        self._executor = Executor(model, advance)
        self._scorer = Scorer(targets, model.labels, frame, cosine=not model.is_classifier)
        self._painter = Painter(frame, fill)
        self._on_device = model.device and DeviceProbe(model.device, frame, self._painter.fill)

    def only(self, target: int) -> "Probe":
        """A probe of one target, whose passes count here too."""
        other, model = copy.copy(self), self.model
        other.targets = [self.targets[target]]
        other._scorer = Scorer(other.targets, model.labels, self.frame, not model.is_classifier)
        other.unmasked = Scores(self.unmasked.values[[target]])
        vars(other).pop("hidden", None)
        return other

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
        [found] = self.model.propose(self.frame.pixels[None])
        return Scores(self._scorer.read(found))

    @cached_property
    def hidden(self) -> np.ndarray:
        """Each target's score on the fill alone."""
        return self.run(lambda _: np.zeros(self.frame.size[::-1], bool), 1).scores[0]

    def run_cells(self, partition: Partition, masks: np.ndarray) -> Scores:
        """`run`, for masks given as (passes, cells) bits."""
        return self.run(CellMasks(partition, masks.__getitem__), len(masks))

    def run(self, mask_at: MaskAt, count: int, first: int = 0) -> Scores:
        """Run `count` masks, from number `first` on. They are made as they are needed."""
        if self._on_device and isinstance(mask_at, Masks):
            rows: list[np.ndarray] = []
            for batch in self._on_device.run(mask_at, range(first, first + count), self._scorer):
                rows.extend(batch)
                self._executor.count(len(batch))
        else:
            rows = self.read_each(lambda index: mask_at(first + index), count, self._scorer.read)
        values = np.array(rows, np.float32).reshape(count, len(self.targets), Scores.COLUMNS)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.model.name} returned NaN or infinity on a masked image. "
                "Check its weights, or try another --fill."
            )
        return Scores(values)

    def read_each(self, mask_at: MaskAt, count: int, read: Callable[[Proposals], T]) -> list[T]:
        """`run`, for a caller that wants something other than scores from each pass."""
        masking = Masking(self._painter, mask_at, count)
        return self._executor.run(masking, lambda _, proposals: read(proposals))
