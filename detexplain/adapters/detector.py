"""What every model looks like to the rest of the package."""

from abc import ABC, abstractmethod

import numpy as np

from detexplain.core.boxes import suppress
from detexplain.core.detections import Detections, Proposals
from detexplain.core.device import Device
from detexplain.core.errors import InputError, check_count, check_fraction
from detexplain.core.frame import Frame
from detexplain.io.images import ImageLike, read_image

THRESHOLD = 0.3
NMS_IOU = 0.45
MAX_DETECTIONS = 100


class Detector(ABC):
    """A model, as `load_model` returns it."""

    name: str
    labels: tuple[str, ...]
    engine: str
    checksum: str  # of all that decides the proposals: weights, structure and input size
    # False where code outside the checksum can change the results, as a function's closure can.
    checksum_is_complete = True
    flags: tuple[str, ...] = ("--model", "MODEL")  # that load it again on the command line
    few_passes = False  # set before the first pass, to start sooner and run each more slowly
    class_term = "cosine"  # "one-hot" for top-1 outputs, and "probability" for a classifier
    needs_nms = True
    multi_label = True  # whether a box may be reported under more than its best class

    @property
    def batch_size(self) -> int:
        """Images in one call of `propose`."""
        return 1

    @property
    def threads(self) -> int:
        """Calls of `propose` that may run at once."""
        return 1

    @property
    def on_gpu(self) -> bool:
        return False

    @property
    def device(self) -> Device | None:
        """Where the probe can mask and score beside the network, if anywhere."""
        return None

    @property
    def details(self) -> str:
        """How it is run, for the user to check."""
        return "custom"

    @property
    def is_classifier(self) -> bool:
        return self.class_term == "probability"

    @property
    def threshold(self) -> float:
        """The default least confidence. A classifier's best class counts however unsure it is."""
        return 0.0 if self.is_classifier else THRESHOLD

    @property
    def top(self) -> int:
        """How many of an image's detections are explained by default."""
        return 1 if self.is_classifier else 5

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
        threshold: float | None = None,
        nms_iou: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """Find the objects in an image, in one pass.

        NMS runs per class, so one box can appear under two labels. A classifier gives its best
        five classes, each on the whole image.

        Args:
            image: A path, a PIL image or an RGB array.
            threshold: The least objectness x class probability: 0.3, or 0 for a classifier.
            nms_iou: By default 0.45, or no NMS for a model that is trained to need none.
            top: The most boxes to return. By default 100.

        Returns:
            The boxes, best first.

        Examples:
            >>> found = dx.load_model("yolov4-tiny").detect("street.jpg", top=1)
            >>> found.xyxy.shape
            (1, 4)
        """
        frame = self.prepare(read_image(image))
        [found] = self.propose(frame.pixels[None])
        return self.select(found, frame, threshold=threshold, nms_iou=nms_iou, top=top)

    def select(
        self,
        found: Proposals,
        frame: Frame,
        *,
        threshold: float | None = None,
        nms_iou: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """The part of `detect` that follows the pass."""
        threshold = check_fraction("threshold", self.threshold if threshold is None else threshold)
        default_iou, default_top = (
            NMS_IOU if self.needs_nms else 1,
            5 if self.is_classifier else MAX_DETECTIONS,
        )
        nms_iou = check_fraction("nms_iou", default_iou if nms_iou is None else nms_iou)
        top = check_count("top", default_top if top is None else top, 1)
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

    def __str__(self) -> str:
        shown = [name.split(",")[0] for name in self.labels[:3]]
        if len(self.labels) > 3:
            shown.append("...")
        parts = [self.details, f"{len(self.labels)} classes ({', '.join(shown)})"]
        if self.class_term == "one-hot":
            parts.append("top-1 only")
        parts.append(f"on {self.engine} (GPU)" if self.on_gpu else f"on {self.engine}")
        return f"{self.name}: {', '.join(parts)}"

    def __repr__(self) -> str:
        return f"<Detector {self}>"


def check_model(model: object) -> Detector:
    if not isinstance(model, Detector):
        raise InputError(
            f"Expected a model from detexplain.load_model(), found {type(model).__name__}. "
            "Pass it to load_model first."
        )
    return model
