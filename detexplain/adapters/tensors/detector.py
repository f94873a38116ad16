"""A detector from a runner, a preparation and a decoding."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.onnx_session import Session
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.infer import infer_layout
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError, notify
from detexplain.core.frame import Frame, Size, size_of
from detexplain.core.labels import coco_slots
from detexplain.io.files import digest
from detexplain.io.images import read_image, sample_photo
from detexplain.io.names import resolve_labels
from detexplain.io.validation import validate


@dataclass(frozen=True)
class Runner:
    """A model as a function of tensors, with what its file or its library says about it."""

    name: str
    engine: str
    checksum: str
    run: Callable[[np.ndarray], Outputs]
    channels_last: bool
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    size: Size | None = None  # if the model takes no other
    usual_size: Size | None = None
    batch: int | None = None  # if the model takes no other
    usual_batch: int = 1
    session: Session | None = None  # on ONNX Runtime, the only engine that runs in several threads
    on_gpu: bool = False
    labels: tuple[str, ...] | None = None
    class_count: int | None = None  # for outputs that don't show it
    layout: Layout | None = None
    classifier_layout: Layout | None = None  # to use if it turns out to be a classifier


class TensorModel(Detector):
    def __init__(self, runner: Runner, request: Request) -> None:
        self.name, self.engine = runner.name, runner.engine
        self.checksum_is_complete = runner.engine == "onnxruntime"  # the others run Python code
        self._runner, self._assumptions = runner, list[str]()
        self._request = request
        photo = read_image(sample_photo())
        self._size = _size(runner, request)
        self._layout: Layout = _customised(
            request.layout or runner.layout or self._infer(photo), request
        )
        self._layout = replace(self._layout, input=_fed_as_asked(self._layout.input, request))
        if runner.size and self._layout.input.resize in ("shorter-side", "shrink"):
            self._layout = replace(
                self._layout, input=self._layout.input.model_copy(update={"resize": "stretch"})
            )
        pixels = self.prepare(photo).pixels[None]
        [trial] = self._outputs(pixels)
        self._layout = replace(self._layout, output=_refined(self._layout.output, trial, request))

        decoding = self._layout.output
        self.labels = self._labels(request, decoding.class_count(trial))
        self.class_term = (
            "probability" if decoding.boxes is None else "cosine" if decoding.classes else "one-hot"
        )
        self.needs_nms = self.multi_label = decoding.nms
        self.checksum = digest(
            runner.checksum, self._size, *map(_changed, (self._layout.input, decoding))
        )
        self._check(decoding.proposals(trial, size_of(pixels[0]), len(self.labels)))
        self._batch_size = self._safe_batch(pixels, trial, request.batch_size)
        for assumption in self._assumptions:
            notify(assumption)

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def threads(self) -> int:
        return self._runner.session.threads if self._runner.session else 1

    @property
    def on_gpu(self) -> bool:
        return self._runner.on_gpu

    @property
    def details(self) -> str:
        how = f"{self._layout.input.resize} to {self._size[0]}x{self._size[1]}"
        if self._layout.input.channels == "bgr":
            how += ", BGR"
        return f"layout {self._layout.name}, {how}, {self._runner.dtype}, batch {self.batch_size}"

    @property
    def input_settings(self) -> InputSettings:
        preparation = self._layout.input
        own_size = self._runner.size or preparation.resize == "shrink"  # then it resizes for itself
        resize = {"stretch": "stretch", "letterbox": "letterbox", "top-left": "letterbox"}
        return InputSettings(
            None if own_size else self._size, resize.get(preparation.resize), preparation.channels
        )

    def _reloaded(self, changes: InputSettings) -> Detector:
        request = replace(self._request, names=self.labels, layout=self._layout)
        return TensorModel(self._runner, request.with_input(changes))

    def prepare(self, image: np.ndarray) -> Frame:
        return self._layout.input.prepare(image, self._size)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        size, count, step = size_of(batch[0]), len(self.labels), self.batch_size
        outputs = (
            one for i in range(0, len(batch), step) for one in self._outputs(batch[i : i + step])
        )
        return [self._layout.output.proposals(one, size, count) for one in outputs]

    def tensor(self, batch: np.ndarray) -> np.ndarray:
        """Prepared pixels, as the model itself receives them."""
        runner = self._runner
        return self._layout.input.tensor(batch, self._size, runner.dtype, runner.channels_last)

    def _run(self, batch: np.ndarray) -> Outputs:
        runner, tensor = self._runner, self.tensor(batch)
        if missing := (runner.batch or len(batch)) - len(batch):
            tensor = np.concatenate([tensor, tensor[:1].repeat(missing, axis=0)])
        return runner.run(tensor)

    def _outputs(self, batch: np.ndarray) -> list[Outputs]:
        outputs = self._run(batch)
        if not self._layout.output.batched:
            return [outputs]
        usable = {
            k: v
            for k, v in outputs.items()
            if isinstance(v, list) or (v.ndim and len(v) >= len(batch))
        }
        return [{k: v[index] for k, v in usable.items()} for index in range(len(batch))]

    def _infer(self, photo: np.ndarray) -> Layout:
        runner, self._layout = self._runner, LAYOUTS["classifier-0-1"]  # the plainest input
        outputs = self._run(self.prepare(photo).pixels[None])
        name = infer_layout(self.name, outputs, self._size, runner.channels_last)
        if name != "classifier":
            return LAYOUTS[name]
        if runner.classifier_layout:
            return runner.classifier_layout
        guess, what = (
            ("classifier-0-255", "pixels in 0-255")
            if runner.channels_last or runner.dtype == np.uint8
            else ("classifier", "a centre crop and ImageNet's mean and std")
        )
        self._assumptions.append(
            f"{self.name} doesn't say how it was trained, so it gets {what}. To confirm or change "
            f"that, give --layout: {', '.join(n for n in LAYOUTS if n.startswith('classifier'))}."
        )
        return LAYOUTS[guess]

    def _labels(self, request: Request, count: int | None) -> tuple[str, ...]:
        own, count = self._runner.labels, count or self._runner.class_count
        if request.names is not None:
            return resolve_labels(request.names, count)
        if own and count in (None, len(own)):
            return own
        if own:
            notify(f"{self.name} stores {len(own)} names for {count} classes, so they are ignored.")
        if count in (90, 91) and self._layout.output.boxes is not None:
            notify("No class names found, so COCO's ids are assumed. Give others with --names.")
            return coco_slots()[-count:]
        return resolve_labels(None, count)

    def _check(self, found: Proposals) -> None:
        confidence = found.objectness[:, None] * found.probabilities
        if 0 < np.abs(found.xyxy).max(initial=0) < 3:
            raise InputError(
                f"{self.name}'s boxes look like fractions of the image. Return pixels, or set "
                'box_units = "fractions" in a card.'
            )
        if not ((confidence > -1e-3) & (confidence < 1.01)).all():
            raise InputError(
                f"Read as {self._layout.name}, {self.name} gives confidences from "
                f"{confidence.min():.3g} to {confidence.max():.3g}, not in 0-1. Check --layout, "
                "or the card's activation."
            )

    def _safe_batch(self, pixels: np.ndarray, alone: Outputs, asked: int | None) -> int:
        """Exports with NMS inside can return zeros past some batch size, as if objects vanished."""
        runner, decoding = self._runner, self._layout.output
        if runner.batch and asked not in (None, 1, runner.batch):
            raise InputError(
                f"{self.name}'s batch is fixed at {runner.batch}. Leave out batch_size."
            )
        batch = asked or runner.batch or runner.usual_batch
        # This port filters a whole batch's boxes together, and then deals them out evenly.
        if not decoding.batched or self._layout.name == "yolov4-tf":
            if (runner.batch or 1) > 1:
                raise InputError(
                    f"{self.name} mixes its batch's boxes. Export it with a batch of 1."
                )
            return 1
        if batch == 1 or decoding.classes is not None:
            return batch
        last = self._outputs(pixels.repeat(batch, axis=0))[-1]
        size, count = size_of(pixels[0]), len(self.labels)
        expected, found = (
            decoding.proposals(one, size, count).objectness.sum() for one in (alone, last)
        )
        return batch if expected > 0 and np.isclose(found, expected, rtol=0.02) else 1


def _size(runner: Runner, request: Request) -> Size:
    if runner.size and request.size not in (None, runner.size):
        raise InputError(
            f"{runner.name} takes only {runner.size[0]}x{runner.size[1]} images. Leave out --size, "
            "or export it again."
        )
    size = runner.size or request.size or runner.usual_size
    if size is None:
        raise InputError(
            f"{runner.name} takes any size, and doesn't say which it was trained at. Give --size, "
            "such as 640 for most YOLOs or 224 for most classifiers."
        )
    return size


def _customised(layout: Layout, request: Request) -> Layout:
    """The layout with a card's own keys on top."""
    tables: dict[str, Any] = {}
    for key, own in (("input", request.input), ("output", request.output)):
        base = getattr(layout, key)
        tables[key] = validate(type(base), base.model_dump(exclude_unset=True) | own, f"[{key}]")
    return replace(layout, **tables)


def _fed_as_asked(preparation: Preparation, request: Request) -> Preparation:
    changes = {"channels": request.channels or preparation.channels}
    if request.resize and (request.resize, preparation.resize) != ("letterbox", "top-left"):
        changes["resize"] = request.resize
    return preparation.model_copy(update=changes)


def _refined(decoding: Decoding, trial: Outputs, request: Request) -> Decoding:
    """Settle what only the values can tell, unless a card has said it."""
    changes: dict[str, Any] = {}
    if decoding.boxes is None and "activation" not in decoding.model_fields_set:
        scores = decoding.rows(trial, decoding.classes)
        if scores.min() < 0 or scores.max() > 1.001:
            changes = {"activation": "softmax"}
    elif request.output:
        return decoding
    elif "detection_multiclass_scores" in trial:
        changes = {"classes": "detection_multiclass_scores", "background": "first"}
        changes["nms"] = True  # a box comes once for each of its classes, each time with all scores
    elif decoding.objectness and (decoding.rows(trial, decoding.objectness) == 1).all():
        changes = {"objectness": None}  # YOLOv6 fills that column with ones
    return decoding.model_copy(update=changes)


def _changed(table: Any) -> str:
    # Defaults are left out, so that a key added in a later release keeps old checksums.
    return str(table.model_dump_json(exclude_defaults=True))
