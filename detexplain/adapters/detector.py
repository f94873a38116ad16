"""What every model looks like to the rest of the package."""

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
from detexplain.io.images import ImageLike, read_image
from detexplain.io.levels import Levels

THRESHOLD = 0.3
NMS_IOU = 0.45
MAX_DETECTIONS = 100
INNER_THRESHOLD = 0.005  # to which a threshold inside a model is lowered: AP counts boxes over it
_MAX_CANDIDATES = 30_000  # pairs of box and class that enter NMS, as in Ultralytics


@dataclass(frozen=True)
class Rules:
    """How the model's own library turns proposals into detections."""

    threshold: float = THRESHOLD
    nms_iou: float = NMS_IOU
    max_detections: int = MAX_DETECTIONS
    multi_label: bool | None = None  # None leaves it to the layout
    clip: bool = False  # whether boxes end at the image's edge
    one_class_per_place: bool = False  # whether NMS also drops boxes of other classes
    own_validation: bool = False  # whether its AP is measured as `yolo val` does


@dataclass(frozen=True)
class InputSettings:
    """How images reach a model. None stands for what can't be changed."""

    size: Size | None = None
    resize: str | None = None  # "stretch" or "letterbox"
    channels: str | None = None  # "rgb" or "bgr"
    layout: str | None = None  # of a classifier, if it is one of those that --layout names


class Detector(ABC):
    """A model, as `load_model` returns it."""

    name: str
    labels: tuple[str, ...]
    engine: str
    checksum: str  # of all that decides the proposals: weights, structure and input size
    # False where code outside the checksum can change the results, as a function's closure can.
    checksum_is_complete = True
    source = Source()
    few_passes = False  # set before the first pass, to start sooner and run each more slowly
    class_term = "cosine"  # "one-hot" for top-1 outputs, and "probability" for a classifier
    rules = Rules()
    needs_nms = True
    multi_label = True  # whether a box may be reported under more than its best class
    nms_iou: float | None = None  # these two are the user's, over the defaults
    max_detections: int | None = None
    levels: Levels = None  # how images of over 8 bits are read for it
    tiles = 1  # along a side
    most_objects = 0  # in any image of the dataset, where that is over the library's cap on boxes

    @property
    def validation_cap(self) -> int:
        """The most boxes of an image in `yolo val`, which raises its cap to fit the dataset."""
        return self.max_detections or max(self.rules.max_detections, self.most_objects)

    @property
    def effective_nms_iou(self) -> float:
        """1 suppresses nothing."""
        if self.nms_iou is not None:
            return self.nms_iou
        return self.rules.nms_iou if self.needs_nms else 1.0

    @property
    def passes_per_image(self) -> int:
        """Of the network itself."""
        return self.tiles**2 + 1 if self.tiles > 1 else 1

    @property
    def input_settings(self) -> InputSettings:
        return InputSettings()

    def with_input(self, changes: InputSettings) -> "Detector":
        """The same model, fed another way. Only what `input_settings` gives can be changed."""
        changed = self._reloaded(changes)
        changed.take_options_of(self)
        return changed

    def for_passes(self, passes: int) -> "Detector":
        """The same model, on the engine that is fastest for a job of about this length."""
        return self

    @property
    def takes_gpu(self) -> bool:
        """Whether a worker would run it on a GPU of its own, even if this machine has none."""
        return self.on_gpu or self.engine in ("tensorflow", "keras")

    def take_options_of(self, other: "Detector") -> None:
        """All that the user chose for the model that this one is made from."""
        self.name, self.source, self.levels = other.name, other.source, other.levels
        self.nms_iou, self.max_detections = other.nms_iou, other.max_detections
        self.most_objects = other.most_objects

    def _reloaded(self, changes: InputSettings) -> "Detector":
        raise InputError(f"{self.name} prepares its own input, which can't be changed.")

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
        return 0.0 if self.is_classifier else self.rules.threshold

    @property
    def top(self) -> int:
        """How many of an image's detections are explained by default."""
        return 1 if self.is_classifier else 5

    @abstractmethod
    def prepare(self, image: np.ndarray) -> Frame:
        """Resize and pad a uint8 RGB image."""

    def validation_frame(self, image: np.ndarray) -> Frame | None:
        """Its input in `yolo val`, where that differs from `prepare`'s."""
        return None

    @property
    def validates_apart(self) -> bool:
        """Whether its AP takes a pass of its own."""
        return self.validation_frame(np.zeros((8, 8, 3), np.uint8)) is not None

    @abstractmethod
    def propose(self, batch: np.ndarray) -> list[Proposals]:
        """Run on prepared pixels: uint8 RGB of shape (batch, height, width, 3)."""

    def propose_near(self, batch: np.ndarray, near: np.ndarray | None) -> list[Proposals]:
        """`propose`, free to leave out the proposals that touch none of these boxes."""
        return self.propose(batch)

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
        frame = self.prepare(read_image(image, self.levels))
        [proposals] = self.propose(frame.pixels[None])
        return self.select(proposals, frame, threshold=threshold, nms_iou=nms_iou, top=top)

    def select(
        self,
        proposals: Proposals,
        frame: Frame,
        *,
        threshold: float | None = None,
        nms_iou: float | None = None,
        top: int | None = None,
    ) -> Detections:
        """The part of `detect` that follows the pass."""
        threshold = check_fraction("threshold", self.threshold if threshold is None else threshold)
        nms_iou = check_fraction("nms_iou", self.effective_nms_iou if nms_iou is None else nms_iou)
        top = self.max_detections if top is None else check_count("top", top, 1)
        confidence = proposals.objectness[:, None] * proposals.probabilities
        solid = np.all(proposals.xyxy[:, 2:] > proposals.xyxy[:, :2], axis=1, keepdims=True)
        kept = (confidence > threshold) & solid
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
    if not isinstance(model, Detector):
        raise InputError(
            f"Expected a model from detexplain.load_model(), found {type(model).__name__}. "
            "Pass it to load_model first."
        )
    return model
