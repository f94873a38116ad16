"""Builds a detector from a runner and a layout, which prepares its input and decodes its output."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np

from detexplain.adapters.batching import Batches, gpu_batch
from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.device import Device
from detexplain.adapters.exported import REPAYS_FROM, Exported
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.checks import check_export, check_values
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.fitting import as_requested, input_size, refined
from detexplain.adapters.tensors.infer import FRACTION, infer_layout
from detexplain.adapters.tensors.layouts import CLASSIFIERS, LAYOUTS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.backend import NUMPY, Backend, Tensor
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError, first_line, notify
from detexplain.core.frame import Frame, padded_by_half_a_stride, size_of
from detexplain.core.labels import coco_slots
from detexplain.io.files import digest
from detexplain.io.images import read_image, sample_photo
from detexplain.io.names import resolve_labels

_CPU_PIXELS = 8 * 224**2  # input pixels in one batch; more would only overflow the CPU's cache
_RESIZES = {"stretch": "stretch"} | dict.fromkeys(
    ("letterbox", "rectangle", "top-left"), "letterbox"
)


class TensorModel(Detector):
    """A detector around any model that maps an image tensor to output tensors.

    Creating one runs the model on a sample photo, to infer what the user left out and to report a
    wrong layout or a broken export at once.
    """

    def __init__(self, runner: Runner, request: Request) -> None:
        self.name = runner.name
        self.engine = runner.engine
        self.rules = runner.rules
        self.checksum_is_complete = not runner.runs_python
        self.runner = runner
        self.request = request
        self._assumptions: list[str] = []
        self._exported: Exported | None = None
        # The export is made by the first job that needs it.
        self._export: OnnxSession | Literal["failed"] | None = None
        photo = read_image(sample_photo())
        self._size = input_size(runner, request)
        layout = (None if request.decode else request.layout) or runner.layout or self._infer(photo)
        self._layout: Layout = as_requested(layout, runner, request)
        pixels = self.prepare(photo).pixels[None]
        [trial] = self._outputs_by_image(pixels)
        check_export(trial, self.name)
        self._layout = refined(self._layout, trial, self._size, request)

        decoding = self._layout.output
        self.labels = self._labels(request, decoding.class_count(trial))
        self.class_term = (
            "probability" if decoding.boxes is None else "cosine" if decoding.classes else "one-hot"
        )
        self.needs_nms = decoding.nms
        independent = decoding.nms or decoding.activation == "sigmoid"
        self.multi_label = independent if self.rules.multi_label is None else self.rules.multi_label
        self.checksum = digest(
            runner.checksum, self._size, *map(_non_default_json, (self._layout.input, decoding))
        )
        proposals = decoding.proposals(trial, size_of(pixels[0]), len(self.labels))
        check_values(proposals, self.name, self._layout.name, fractions_under=FRACTION)
        self._batches = Batches(self._wanted_batch(request), self._backend.compiles)
        # Exports with NMS inside can return zeros past some batch size, as if objects vanished.
        self._batch_in_doubt = self.batch_size > 1 and not (decoding.classes or self.device)
        self._try_batch(pixels, proposals)
        for assumption in self._assumptions:
            notify(assumption)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("device", "_backend")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the model in a worker, and move a PyTorch module to that worker's device."""
        vars(self).update(state)
        if place := self.runner.place:
            was_on_gpu = self.on_gpu
            self.runner = place(self.runner, self.request.device)
            if self.on_gpu != was_on_gpu:
                self._exported = None
                self.engine = self.runner.engine
                self._batches = Batches(self._wanted_batch(self.request))

    def __copy__(self) -> "TensorModel":
        """Return a shallow copy, bypassing the pickling hooks that would move the module."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def for_passes(self, passes: int) -> Detector:
        """Return a copy that runs on the model's ONNX export if asked to or if that saves time.

        Only a float32 PyTorch model on a CPU is exported. Any other model is returned as it is.
        """
        runner = self.runner
        engine = self.request.engine
        repays = runner.gains_by_export and passes * math.prod(self._size) >= REPAYS_FROM
        if self._exported or not (engine == "onnxruntime" or (engine == "auto" and repays)):
            return self
        if self.on_gpu or self.device or runner.precision != "float32":
            return self
        session = self._exported_session()
        if not session:
            return self
        faster = copy.copy(self)
        faster._run_on(Exported(self.name, session))
        return faster

    def _exported_session(self) -> OnnxSession | None:
        """Return a session of the ONNX export, or None if there is none. It is tried only once."""
        if self._export is None and self.runner.export:
            example = self.tensor(self.prepare(read_image(sample_photo())).pixels[None])
            try:
                self._export = self.runner.export(self.runner, example, self.checksum)
            except Exception as error:  # from any layer, the exporter or ONNX Runtime
                self._export = "failed"
                notify(
                    f"{self.name} can't be exported to ONNX, so it stays on PyTorch, which is "
                    f"slower. ({first_line(error)})"
                )
        return self._export if isinstance(self._export, OnnxSession) else None

    def _run_on(self, exported: Exported) -> None:
        """Switch this detector to an ONNX export, which takes one image at a time."""
        self._exported = exported
        self.engine = "onnxruntime"
        self._batches = Batches(1)
        self._batch_in_doubt = False

    @property
    def takes_gpu(self) -> bool:
        may_move = self.runner.place is not None and self.request.device != "cpu"
        return super().takes_gpu or (may_move and self.request.engine != "onnxruntime")

    @property
    def batch_size(self) -> int:
        return self._batches.size

    @property
    def threads(self) -> int:
        session = self._exported.session if self._exported else self.runner.session
        return session.threads if session else 1

    @property
    def on_gpu(self) -> bool:
        return self.runner.on_gpu

    @cached_property
    def _backend(self) -> Backend:
        return self.runner.backend() if self.runner.backend else NUMPY

    @cached_property
    def device(self) -> Device | None:
        # On a CPU, NumPy is faster, because it masks uint8 pixels and decodes only strong rows.
        return self.as_device() if self.on_gpu else None

    def as_device(self) -> Device | None:
        """Return the model as a `Device`, or None if its outputs must be decoded in NumPy."""
        if self._backend is NUMPY or self._mixes_images:
            return None
        return Device(self._backend, self._forward, self._batches)

    @property
    def _mixes_images(self) -> bool:
        """Return whether a batch's outputs can't be split by image."""
        # The TensorFlow port of YOLOv4 filters a whole batch's boxes together, and then divides
        # them evenly among the images.
        return not self._layout.output.batched or self._layout.name == "yolov4-tf"

    @property
    def details(self) -> str:
        how = f"{self._layout.input.resize} to {self._size[0]}x{self._size[1]}"
        if self._layout.input.channels == "bgr":
            how += ", BGR"
        dtype = self.runner.precision or self.runner.form.dtype
        return f"layout {self._layout.name}, {how}, {dtype}, batch {self.batch_size}"

    @property
    def window_stride(self) -> int | None:
        # Only a dense convolutional head that is already fed several shapes is known to allow it.
        # A backend that compiles would do so again for each window.
        runner, preparation, decoding = self.runner, self._layout.input, self._layout.output
        is_dense = decoding.classes and decoding.boxes
        if (
            runner.size
            or preparation.resize != "rectangle"
            or not is_dense
            or self._backend.compiles
        ):
            return None
        return max(runner.stride, preparation.stride)

    @property
    def input_settings(self) -> InputSettings:
        preparation = self._layout.input
        # The size can't be changed if it is fixed, or if the model resizes images for itself.
        own_size = self.runner.size or preparation.resize == "shrink"
        channels = None if self.runner.form.grey else preparation.channels
        return InputSettings(
            None if own_size else self._size,
            _RESIZES.get(preparation.resize),
            channels,
            self._layout.name if self._layout.name in CLASSIFIERS else None,
        )

    def _reloaded(self, changes: InputSettings) -> Detector:
        request = replace(self.request, names=self.labels, layout=self._layout)
        changed = TensorModel(self.runner, request.with_input(changes))
        if self._exported:
            changed._run_on(self._exported)
        return changed

    def prepare(self, image: np.ndarray) -> Frame:
        return self._layout.input.prepare(image, self._size)

    def validation_frame(self, image: np.ndarray) -> Frame | None:
        preparation = self._layout.input
        if not (self.rules.own_validation and preparation.resize == "rectangle"):
            return None
        return padded_by_half_a_stride(image, max(self._size), preparation.stride, preparation.pad)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return self.propose_near(batch, None)

    def propose_near(self, batch: np.ndarray, near: np.ndarray | None) -> list[Proposals]:
        if self.device:
            proposals = self.device.propose(batch)
        elif self._batch_in_doubt:
            [first] = self._propose_on_host(batch[:1])
            self._try_batch(batch[:1], first)
            proposals = [first, *(self.propose(batch[1:]) if len(batch) > 1 else ())]
        else:
            parts = self._batches.run(
                len(batch), lambda r: self._propose_on_host(batch[r.start : r.stop], near)
            )
            proposals = list(chain.from_iterable(parts))
        for image_proposals in proposals:
            check_values(image_proposals, self.name, self._layout.name)
        return proposals

    def tensor(self, batch: np.ndarray) -> np.ndarray:
        """Convert prepared pixels to the tensor that the model itself receives."""
        return np.array(self._layout.input.tensor(NUMPY, batch, self._size, self.runner.form))

    def _input(self, xp: Backend, pixels: Tensor) -> Tensor:
        """Return the input tensor, filled up with copies of the first image to a fixed batch."""
        runner = self.runner
        count = pixels.shape[0]
        tensor = self._layout.input.tensor(xp, pixels, self._size, runner.form)
        if missing := (runner.batch or count) - count:
            tensor = xp.concatenate([tensor, *[tensor[:1]] * missing], axis=0)
        return tensor

    def _forward(self, pixels: Tensor) -> Proposals:
        """Run and decode a batch without leaving the model's device."""
        xp = self._backend
        count, height, width = pixels.shape[:3]
        outputs = self.runner.run(self._input(xp, pixels))
        outputs = {name: values[:count] for name, values in outputs.items() if len(values.shape)}
        return self._layout.output.decode(xp, outputs, (width, height), len(self.labels))

    def _propose_on_host(
        self, batch: np.ndarray, near: np.ndarray | None = None
    ) -> list[Proposals]:
        """Run a batch, and decode each image's outputs in NumPy."""
        decoding = self._layout.output
        size = size_of(batch[0])
        return [
            decoding.proposals(outputs, size, len(self.labels), near)
            for outputs in self._outputs_by_image(batch)
        ]

    def _batch_outputs(self, batch: np.ndarray) -> Outputs:
        """Run prepared pixels through the model or its export, and return NumPy outputs."""
        tensor = self._input(NUMPY, batch)
        return self._exported.run(tensor, self._run) if self._exported else self._run(tensor)

    def _run(self, array: np.ndarray) -> Outputs:
        """Run an input tensor through the model itself, and return NumPy outputs."""
        xp = self._backend
        tensor = xp.cast(xp.send(array), self.runner.form.dtype)
        return {name: xp.fetch(values) for name, values in self.runner.run(tensor).items()}

    def _outputs_by_image(self, batch: np.ndarray) -> list[Outputs]:
        """Run a batch, and return each image's raw outputs without the batch axis."""
        outputs = self._batch_outputs(batch)
        if not self._layout.output.batched:
            return [outputs]
        usable = {
            k: v
            for k, v in outputs.items()
            if isinstance(v, list) or (v.ndim and len(v) >= len(batch))
        }
        return [{k: v[index] for k, v in usable.items()} for index in range(len(batch))]

    def _infer(self, photo: np.ndarray) -> Layout:
        """Infer the layout from the model's outputs for a photo, and note any assumption made."""
        runner = self.runner
        self._layout = LAYOUTS["classifier-0-1"]  # the trial pass uses the plainest input
        outputs = self._batch_outputs(self.prepare(photo).pixels[None])
        check_export(outputs, self.name)
        if runner.layout_for and (declared := runner.layout_for(outputs, self._size)):
            return declared
        name = infer_layout(self.name, outputs, self._size, runner.form.channels_last)
        if name != "classifier":
            return LAYOUTS[name]
        if runner.classifier_layout:
            return runner.classifier_layout
        guess, what = (
            ("classifier-0-255", "pixels in 0-255")
            if runner.form.channels_last or runner.form.dtype == "uint8"
            else ("classifier", "a centre crop and ImageNet's mean and std")
        )
        self._assumptions.append(
            f"{self.name} doesn't say how it was trained, so it gets {what}. To confirm or change "
            f"that, give --layout: {', '.join(CLASSIFIERS)}. A diagnosis tries them all."
        )
        return LAYOUTS[guess]

    def _labels(self, request: Request, count: int | None) -> tuple[str, ...]:
        """Return the class names: the user's, the model's own, COCO's, or else default ones."""
        stored = self.runner.labels
        count = count or self.runner.class_count
        if request.names is not None and not self.runner.prompted:
            return resolve_labels(request.names, count)
        if stored and count in (None, len(stored)):
            return stored
        if stored:
            notify(
                f"{self.name} stores {len(stored)} names for {count} classes, so they are ignored."
            )
        if count in (90, 91) and self._layout.output.boxes is not None:
            notify("No class names found, so COCO's ids are assumed. Give others with --names.")
            return coco_slots()[-count:]
        return resolve_labels(None, count)

    def _wanted_batch(self, request: Request) -> int:
        """Return the batch size to start with, or raise an error if the model can't take it."""
        runner = self.runner
        asked = request.batch_size
        if runner.batch and asked not in (None, 1, runner.batch):
            raise InputError(
                f"{self.name}'s batch is fixed at {runner.batch}. Leave out batch_size."
            )
        if self._mixes_images:
            if (runner.batch or 1) > 1:
                raise InputError(
                    f"{self.name} mixes its batch's boxes. Export it with a batch of 1."
                )
            return 1
        usual = gpu_batch(self._size) if self.on_gpu else runner.usual_batch
        if runner.backend and not self.on_gpu:
            usual = min(usual, max(_CPU_PIXELS // (self._size[0] * self._size[1]), 1))
        return asked or runner.batch or usual

    def _try_batch(self, pixels: np.ndarray, alone: Proposals) -> None:
        """Check that an image gives the same result in a batch as `alone`, or stop batching.

        An image with no detection can't show this, so images run one at a time until one has a
        detection.
        """
        if not self._batch_in_doubt or not len(alone.objectness):
            return
        *_, last = self._batches.run(
            self.batch_size,
            lambda part: self._propose_on_host(pixels.repeat(len(part), axis=0))[-1],
        )
        if not np.isclose(last.objectness.sum(), alone.objectness.sum(), rtol=0.02):
            self._batches.size = 1
            if self.request.batch_size:
                notify(f"{self.name} gives other boxes in a batch, so it gets one image at a time.")
        self._batch_in_doubt = False


def _non_default_json(table: Any) -> str:
    """Return as JSON the fields of a preparation or a decoding that differ from their defaults."""
    # Defaults are left out, so that a key added in a later release keeps old checksums.
    return str(table.model_dump_json(exclude_defaults=True))
