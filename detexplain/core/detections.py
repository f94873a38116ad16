"""The types for a detector's output, and for the boxes that can be explained."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from detexplain.core.errors import InputError

# A proposal adds at most its objectness to a score, so those below this are dropped.
MIN_OBJECTNESS = 1e-4
MAX_CONFIDENCE = 1.01  # half precision and int8 can round a little past 1


@dataclass(frozen=True, eq=False)
class Proposals:
    """One image's boxes before thresholding and NMS, in the pixels of the model's input.

    On a device, the fields are tensors with a batch axis in front.
    """

    xyxy: np.ndarray  # (n, 4)
    objectness: np.ndarray  # (n,)
    probabilities: np.ndarray  # (n, classes), given that there is an object
    oriented: np.ndarray | None = None  # (n, 5): centre, size and angle of what `xyxy` encloses

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Proposals":
        """Return new proposals with `function` applied to each field."""
        oriented = None if self.oriented is None else function(self.oriented)
        return Proposals(
            function(self.xyxy), function(self.objectness), function(self.probabilities), oriented
        )

    def __getitem__(self, rows: np.ndarray | int) -> "Proposals":
        return self.map(lambda values: values[rows])


def prune(xyxy: np.ndarray, objectness: np.ndarray, probabilities: np.ndarray) -> Proposals:
    """Drop the proposals under `MIN_OBJECTNESS`. NaN is kept, so that it can be reported later."""
    kept = np.flatnonzero(~(objectness < MIN_OBJECTNESS))
    return Proposals(xyxy.take(kept, 0), objectness.take(kept), probabilities.take(kept, 0))


@dataclass(frozen=True)
class Target:
    """A box to explain, in the original image's pixels.

    Args:
        xyxy: The corners of the box.
        label: The class name, in any spelling that matches one of the model's classes.
        confidence: The model's confidence, if the box is a detection.
        class_vector: A detection's class probabilities. The default is one-hot on `label`.
        versus: Another class. The explanation then shows why the box is `label` and not `versus`.

    Examples:
        >>> dx.Target((10, 20, 200, 300), "dog").xyxy
        (10.0, 20.0, 200.0, 300.0)
    """

    xyxy: tuple[float, float, float, float]
    label: str
    confidence: float | None = field(default=None, kw_only=True)
    class_vector: tuple[float, ...] | None = field(default=None, kw_only=True, repr=False)
    versus: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        try:
            x0, y0, x1, y1 = box = tuple(float(value) for value in self.xyxy)
        except (TypeError, ValueError) as error:
            raise InputError(f"A box is four numbers, X0,Y0,X1,Y1, not {self.xyxy!r}.") from error
        if not (np.isfinite(box).all() and x1 > x0 and y1 > y0):
            raise InputError(
                f"The box {box} has no area. Give its corners in pixels, X0,Y0,X1,Y1, "
                "with X1 > X0 and Y1 > Y0."
            )
        object.__setattr__(self, "xyxy", box)
        object.__setattr__(self, "label", str(self.label))
        if self.confidence is not None:
            object.__setattr__(self, "confidence", float(self.confidence))
        if self.class_vector is not None:
            object.__setattr__(self, "class_vector", tuple(map(float, self.class_vector)))


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """Boxes after NMS, best first, in the original image's pixels. They may cross its edge.

    An integer index gives a `Target`. A slice, a list or a boolean array gives `Detections`.
    """

    xyxy: np.ndarray  # (n, 4)
    confidence: np.ndarray  # (n,)
    labels: list[str]
    class_vectors: np.ndarray  # (n, classes)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Target]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Target: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Detections": ...
    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Target | Detections":
        rows = np.arange(len(self))[index]
        if np.ndim(rows) == 0:
            row = int(rows)
            confidence, vector = self.confidence[row], self.class_vectors[row]
            return Target(
                self.xyxy[row], self.labels[row], confidence=confidence, class_vector=vector
            )
        labels = [self.labels[row] for row in rows]
        return Detections(self.xyxy[rows], self.confidence[rows], labels, self.class_vectors[rows])

    def table(self, labels: Sequence[str]) -> "DetectionTable":
        """Return these detections as a `DetectionTable` whose classes index into `labels`."""
        classes = np.array([labels.index(name) for name in self.labels], np.intp)
        return DetectionTable(np.asarray(self.xyxy, float), self.confidence, classes)

    def __repr__(self) -> str:
        boxes = (f"{name} {p:.2f}" for name, p in zip(self.labels, self.confidence, strict=True))
        return f"Detections({', '.join(boxes)})"


@dataclass(frozen=True, eq=False)
class DetectionTable:
    """Detections in the form that runs store: best first, and without their class vectors."""

    xyxy: np.ndarray  # (n, 4)
    confidence: np.ndarray  # (n,)
    classes: np.ndarray  # (n,), indices into the model's labels

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> "DetectionTable":
        """Build a table from stored rows of x0, y0, x1, y1, confidence and class index."""
        rows = np.asarray(rows, float).reshape(-1, 6)
        return cls(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.intp))

    def to_rows(self) -> np.ndarray:
        """Return the (n, 6) array that `from_rows` reads."""
        return np.column_stack([self.xyxy, self.confidence, self.classes])

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: slice | np.ndarray) -> "DetectionTable":
        return DetectionTable(self.xyxy[rows], self.confidence[rows], self.classes[rows])

    def above(self, threshold: float) -> "DetectionTable":
        """Return the detections whose confidence is strictly above `threshold`."""
        return self[self.confidence > threshold]

    def target(self, row: int, labels: Sequence[str]) -> Target:
        """Return one row as a `Target` to explain."""
        return Target(self.xyxy[row], labels[self.classes[row]], confidence=self.confidence[row])
