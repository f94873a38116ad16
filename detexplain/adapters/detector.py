"""Defines `Detector`, the interface through which the rest of the package uses every model.

A detection takes three steps. `prepare` resizes an image, `propose` runs the network and returns
its raw boxes (proposals), and `select` applies the threshold and NMS. A "pass" is one forward pass
of the network on one image.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from detexplain.adapters.device import Device
from detexplain.adapters.source import Source
from detexplain.core.boxes import area, clipped, enclosing
from detexplain.core.detections import Detections, Proposals
from detexplain.core.errors import InputError, check_count, check_fraction
from detexplain.core.frame import Frame, Size
from detexplain.core.nms import suppress
from detexplain.io.images import ImageLike
from detexplain.io.levels import Levels
from detexplain.io.video import read_photo_or_frame

THRESHOLD = 0.3
NMS_IOU = 0.45
MAX_DETECTIONS = 100
# A confidence threshold built into a model is lowered to this, because AP counts weak boxes too.
INNER_THRESHOLD = 0.005
_MAX_CANDIDATES = 30_000  # pairs of box and class that enter NMS, as in Ultralytics


@dataclass(frozen=True)
class Rules:
    """How the model's own library turns proposals into detections."""

    threshold: float = THRESHOLD
    nms_iou: float = NMS_IOU
    max_detections: int = MAX_DETECTIONS
    multi_label: bool | None = None  # see `Detector.multi_label`; None lets the layout decide
    clip: bool = False  # whether boxes are clipped to the image
    one_class_per_place: bool = False  # whether NMS also drops boxes of other classes
    own_validation: bool = False  # whether AP is measured as `yolo val` does


@dataclass(frozen=True)
class InputSettings:
    """How images are fed to a model. A field is None if that setting can't be changed."""

    size: Size | None = None
    resize: str | None = None  # "stretch" or "letterbox"
    channels: str | None = None  # "rgb" or "bgr"
    layout: str | None = None  # a classifier's layout, if it is one that --layout can name


class Detector(ABC):
    """A detector or an image classifier, as `load_model` returns it.

    A subclass implements `prepare` and `propose`. A classifier proposes one box, the whole image.
    """

    name: str
    labels: tuple[str, ...]
    engine: str
    checksum: str  # covers all that decides the proposals: weights, structure and input size
    # False where code outside the checksum can change the results, as a function's closure can.
    checksum_is_complete = True
    source = Source()
    few_passes = False  # set before the first pass to start sooner, at the cost of slower passes
    # How class scores are compared when a proposal is scored against a target: "cosine" for full
    # class vectors, "one-hot" for outputs that give only the best class, and "probability" for a
    # classifier.
    class_term = "cosine"
    rules = Rules()
    needs_nms = True
    multi_label = True  # whether a box may be reported under more than its best class
    nms_iou: float | None = None  # the user's choice, which overrides `rules`
    max_detections: int | None = None  # the user's choice, which overrides `rules`
    levels: Levels = None  # how images of over 8 bits are mapped to 0-255
    tiles = 1  # the number of tiles along each side of the image
    most_objects = 0  # the most objects in one image of the dataset, if over the library's cap

    @property
    def validation_cap(self) -> int:
        """Return the most boxes per image in `yolo val`, which raises its cap for crowded data."""
        return self.max_detections or max(self.rules.max_detections, self.most_objects)

    @property
    def effective_nms_iou(self) -> float:
        """Return the IoU threshold that NMS uses. A value of 1 suppresses nothing."""
        if self.nms_iou is not None:
            return self.nms_iou
        return self.rules.nms_iou if self.needs_nms else 1.0

    @property
    def passes_per_image(self) -> int:
        """Return how often the network runs for one image: once whole, and once for each tile."""
        return self.tiles**2 + 1 if self.tiles > 1 else 1

    @property
    def window_stride(self) -> int | None:
        """Return the stride of a network that can run on any part of its input, or else None."""
        return None

    @property
    def input_settings(self) -> InputSettings:
        """Return the current values of the input settings that `with_input` can change."""
        return InputSettings()

    def with_input(self, changes: InputSettings) -> "Detector":
        """Return the same model with its input prepared in another way.

        Only the settings that `input_settings` reports can be changed.
        """
        changed = self._reloaded(changes)
        changed.take_options_of(self)
        return changed

    def for_passes(self, passes: int) -> "Detector":
        """Return the same model, on the engine that is fastest for about this many passes."""
        return self

    @property
    def takes_gpu(self) -> bool:
        """Return whether a worker would run the model on its GPU, even if this machine has none."""
        return self.on_gpu or self.engine in ("tensorflow", "keras")

    def take_options_of(self, other: "Detector") -> None:
        """Copy the name and the user's options from the model that this one was made from."""
        self.name = other.name
        self.source = other.source
        self.levels = other.levels
        self.nms_iou = other.nms_iou
        self.max_detections = other.max_detections
        self.most_objects = other.most_objects

    def _reloaded(self, changes: InputSettings) -> "Detector":
        """Build the model again with other input settings. By default, this is refused."""
        raise InputError(f"{self.name} prepares its own input, which can't be changed.")

    @property
    def batch_size(self) -> int:
        """Return how many images to give to one call of `propose`."""
        return 1

    @property
    def threads(self) -> int:
        """Return how many calls of `propose` may run at once."""
        return 1

    @property
    def on_gpu(self) -> bool:
        return False

    @property
    def device(self) -> Device | None:
        """Return the device on which images can be masked and scored beside the network, if any."""
        return None

    @property
    def details(self) -> str:
        """Describe how the model is fed and run, so that the user can check what was inferred."""
        return "custom"

    @property
    def is_classifier(self) -> bool:
        return self.class_term == "probability"

    @property
    def threshold(self) -> float:
        """Return the default confidence threshold.

        It is 0 for a classifier, whose best class counts however unsure the model is.
        """
        return 0.0 if self.is_classifier else self.rules.threshold

    @property
    def top(self) -> int:
        """Return how many of an image's detections are explained by default."""
        return 1 if self.is_classifier else 5

    @abstractmethod
    def prepare(self, image: np.ndarray) -> Frame:
        """Resize and pad a uint8 RGB image."""

    def validation_frame(self, image: np.ndarray) -> Frame | None:
        """Return the input that `yolo val` would make, or None if `prepare` makes the same."""
        return None

    @property
    def validates_apart(self) -> bool:
        """Return whether measuring AP needs a separate pass, on `validation_frame`'s input."""
        return self.validation_frame(np.zeros((8, 8, 3), np.uint8)) is not None

    @abstractmethod
    def propose(self, batch: np.ndarray) -> list[Proposals]:
        """Run the network, and return each image's proposals before thresholding and NMS.

        `batch` holds prepared pixels: uint8 RGB of shape (batch, height, width, 3).
        """

    def propose_near(self, batch: np.ndarray, near: np.ndarray | None) -> list[Proposals]:
        """Run `propose`, but allow it to omit proposals that touch none of the boxes `near`."""
        return self.propose(batch)

    def detect(
        self,
        image: ImageLike,
        *,
        frame: int | None = None,
        threshold: float | None = None,
        nms_iou: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """Find the objects in an image, in one pass.

        NMS runs per class, so one box can appear under two labels. A classifier gives its best
        five classes, each on the whole image.

        Args:
            image: A path, a PIL image or an RGB array.
            frame: Which frame, if `image` is the path of a video. Frames are counted from 0.
            threshold: The least objectness x class probability: 0.3, or 0 for a classifier.
            nms_iou: By default the model's: 0.45, Ultralytics' 0.7, or none if it needs none.
            top: The most boxes to return. By default the model's `max_detections`, or else 100
                (300 for Ultralytics) and any others over a confidence of 0.3.

        Returns:
            The boxes, best first.

        Examples:
            >>> found = dx.load_model("yolov4-tiny").detect("street.jpg", top=1)
            >>> found.xyxy.shape
            (1, 4)
        """
        prepared = self.prepare(read_photo_or_frame(image, frame, self.levels))
        [proposals] = self.propose(prepared.pixels[None])
        return self.select(proposals, prepared, threshold=threshold, nms_iou=nms_iou, top=top)

    def select(
        self,
        proposals: Proposals,
        frame: Frame,
        *,
        threshold: float | None = None,
        nms_iou: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """Turn one image's proposals into detections in the original image's pixels.

        This is the part of `detect` that follows the pass: thresholding, NMS and the cap on boxes.
        """
        threshold = check_fraction("threshold", self.threshold if threshold is None else threshold)
        nms_iou = check_fraction("nms_iou", self.effective_nms_iou if nms_iou is None else nms_iou)
        top = self.max_detections if top is None else check_count("top", top, 1)
        confidence = proposals.objectness[:, None] * proposals.probabilities
        has_area = np.all(proposals.xyxy[:, 2:] > proposals.xyxy[:, :2], axis=1, keepdims=True)
        kept = (confidence > threshold) & has_area
        if not self.multi_label:
            kept &= np.arange(len(self.labels)) == confidence.argmax(axis=1)[:, None]
        if np.count_nonzero(kept) > _MAX_CANDIDATES:
            kept &= confidence >= np.partition(confidence[kept], -_MAX_CANDIDATES)[-_MAX_CANDIDATES]
        rows, classes = np.nonzero(kept)
        order = np.argsort(-confidence[rows, classes], kind="stable")
        ranked = confidence[rows[order], classes[order]]
        # The default cap drops only weak boxes, so that a crowded image loses none that matters.
        exempt = 0 if top or self.is_classifier else int(np.count_nonzero(ranked > THRESHOLD))
        top = top or (5 if self.is_classifier else self.rules.max_detections)
        boxes = proposals.xyxy if proposals.oriented is None else proposals.oriented
        groups = classes[order] * (not self.rules.one_class_per_place)
        order = order[suppress(boxes[rows[order]], groups, nms_iou, top, exempt)]
        xyxy = frame.to_image(proposals.xyxy[rows[order]])
        if proposals.oriented is not None:  # scaled before it is turned, as Ultralytics does
            scale = np.tile(np.divide(frame.image_size, frame.size), 2)
            xyxy = enclosing((boxes[rows[order]] - [*frame.origin, 0, 0, 0]) * [*scale, 1])
        if self.rules.clip:
            xyxy = clipped(xyxy, frame.image_size)
            order, xyxy = order[area(xyxy) > 0], xyxy[area(xyxy) > 0]
        rows, classes = rows[order], classes[order]
        return Detections(
            xyxy,
            confidence[rows, classes].astype(float),
            [self.labels[index] for index in classes],
            proposals.probabilities[rows],
        )

    def __str__(self) -> str:
        shown = [name.split(",")[0] for name in self.labels[:3]]
        if len(self.labels) > 3:
            shown.append("...")
        parts = [self.details, f"{len(self.labels)} classes ({', '.join(shown)})"]
        if self.class_term == "one-hot":
            parts.append("top-1 only")
        if self.effective_nms_iou < 1 and not self.is_classifier:
            parts.append(f"NMS at {self.effective_nms_iou:g}")
        if self.max_detections:
            parts.append(f"at most {self.max_detections} boxes")
        parts.append(f"on {self.engine} (GPU)" if self.on_gpu else f"on {self.engine}")
        return f"{self.name}: {', '.join(parts)}"

    def __repr__(self) -> str:
        return f"<Detector {self}>"


def check_model(model: object) -> Detector:
    """Return `model` if it is a `Detector`, or else tell the user to call `load_model` first."""
    if not isinstance(model, Detector):
        raise InputError(
            f"Expected a model from detexplain.load_model(), found {type(model).__name__}. "
            "Pass it to load_model first."
        )
    return model
