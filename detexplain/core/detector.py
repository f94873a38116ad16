"""What every model looks like to the rest of the package."""

from abc import ABC, abstractmethod

import numpy as np

from detexplain.core.boxes import suppress
from detexplain.core.detections import Detections, Proposals
from detexplain.core.errors import InputError, check_count, check_fraction
from detexplain.core.frame import Frame
from detexplain.core.images import ImageLike, read_image

THRESHOLD = 0.3
NMS_IOU = 0.45
MAX_DETECTIONS = 100


class Detector(ABC):
    """A model, as `load_model` returns it."""

    name: str
    labels: tuple[str, ...]
    engine: str
    checksum: str  # of all that decides the proposals: weights, structure and input size
    on_gpu = False
    needs_nms = True
    multi_label = True  # whether a box may be reported under more than its best class

    @property
    def batch_size(self) -> int:
        """Images in one call of `propose`."""
        return 1

    @property
    def lanes(self) -> int:
        """Calls of `propose` that may run at once."""
        return 1

    @abstractmethod
    def prepare(self, image: np.ndarray) -> Frame:
        """Resize and pad a uint8 RGB image."""

    @abstractmethod
    def propose(self, batch: np.ndarray) -> list[Proposals]:
        """Run on prepared pixels: uint8 RGB of shape (batch, height, width, 3)."""

    def detect(
        self,
        image: ImageLike,
        *,
        threshold: float = THRESHOLD,
        nms_iou: float | None = None,
        top: int = MAX_DETECTIONS,
    ) -> Detections:
        """The `top` best boxes whose objectness x class probability is over `threshold`.

        NMS runs per class, so one box can appear under two labels. `nms_iou` defaults to 0.45,
        or to no NMS for a model that is trained to need none. Costs one pass.
        """
        threshold = check_fraction("threshold", threshold)
        default_iou = NMS_IOU if self.needs_nms else 1
        nms_iou = check_fraction("nms_iou", default_iou if nms_iou is None else nms_iou)
        top = check_count("top", top, 1)
        frame = self.prepare(read_image(image))
        [found] = self.propose(frame.pixels[None])

        confidence = found.objectness[:, None] * found.probabilities
        solid = np.all(found.xyxy[:, 2:] > found.xyxy[:, :2], axis=1, keepdims=True)
        kept = (confidence > threshold) & solid
        if not self.multi_label:
            kept &= np.arange(len(self.labels)) == confidence.argmax(axis=1)[:, None]
        rows, classes = np.nonzero(kept)
        order = np.argsort(-confidence[rows, classes], kind="stable")
        order = order[suppress(found.xyxy[rows[order]], classes[order], nms_iou, top)]
        rows, classes = rows[order], classes[order]
        return Detections(
            frame.to_image(found.xyxy[rows]),
            confidence[rows, classes].astype(float),
            [self.labels[index] for index in classes],
            found.probabilities[rows],
        )

    def __repr__(self) -> str:
        return f"<Detector {self.name!r}: {len(self.labels)} classes, on {self.engine}>"


def check_model(model: object) -> Detector:
    if not isinstance(model, Detector):
        raise InputError(
            f"Expected a model from detexplain.load_model(), found {type(model).__name__}. "
            "Pass it to load_model first."
        )
    return model
