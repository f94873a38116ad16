"""Runs a Darknet network as a detector, on ONNX Runtime or on Keras."""

import threading
from dataclasses import fields, is_dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters import winograd
from detexplain.adapters.batching import Batches, gpu_batch
from detexplain.adapters.darknet.layers import Convolution, Network, Weights
from detexplain.adapters.darknet.parse import parse_network
from detexplain.adapters.darknet.to_onnx import to_onnx
from detexplain.adapters.darknet.weights import read_weights
from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.device import Device
from detexplain.adapters.engines import (
    check_keras_device,
    choose_engine,
    import_keras,
    keras_backend,
    keras_engine,
    keras_sees_gpu,
)
from detexplain.adapters.onnx_session import MAX_THREADS, OnnxSession, gpu_providers
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.preparation import LUMA
from detexplain.core.backend import Tensor
from detexplain.core.boxes import corners
from detexplain.core.detections import Proposals, prune
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, Size, letterbox, stretch
from detexplain.io.files import digest, sha256
from detexplain.io.names import resolve_labels

_CPU_BATCH = 4  # for Keras; a larger batch would only overflow the CPU's cache
# With fewer weights, building a graph for a window takes longer than the window saves.
_LEAST_WEIGHTS_FOR_WINDOWS = 2_000_000
_BUILDING = threading.Lock()  # the threads that run one window's passes share its session


class Darknet(Detector):
    """The part of a Darknet detector that is the same on both engines."""

    def __init__(self, path: Path, network: Network, weights: Weights, request: Request) -> None:
        self.name = path.stem
        self.labels = resolve_labels(request.names, network.heads[0].classes)
        # Hash the layers and not the cfg's text, so that a reformatted cfg is the same model.
        self.checksum = digest(
            sha256(path), network.size, network.letterbox, _described(network.layers)
        )
        if request.channels == "bgr":
            self.checksum = digest(self.checksum, "bgr")
            weights = _for_bgr(network, weights)
        self._network = network
        self._weights = weights
        self._batch_size = request.batch_size
        self._path = path.absolute()
        self._request = replace(request, names=self.labels)

    def __getstate__(self) -> dict[str, Any]:
        # A worker builds the network again, for its own processor and its share of the cores.
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_session", "_windows", "_batches", "device")
        }

    @property
    def details(self) -> str:
        width, height = self._network.size
        text = f"Darknet, {self.input_settings.resize} to {width}x{height}"
        return f"{text}, BGR" if self._request.channels == "bgr" else text

    @property
    def input_settings(self) -> InputSettings:
        resize = "letterbox" if self._network.letterbox else "stretch"
        return InputSettings(self._network.size, resize, self._request.channels or "rgb")

    def _reloaded(self, changes: InputSettings) -> Detector:
        return load_darknet(self._path, self._request.with_input(changes))

    def prepare(self, image: np.ndarray) -> Frame:
        size = self._network.size
        return letterbox(image, size, 128) if self._network.letterbox else stretch(image, size)

    def to_keras(self) -> Any:
        """Build a new Keras 3 model from RGB images in 0-1 to (batch, proposals, 5 + classes).

        Each row is a centre and a size in input pixels, objectness, and class probabilities.
        """
        import_keras()
        from detexplain.adapters.darknet.to_keras import to_keras

        return to_keras(self._network, self._weights)


class OnnxDarknet(Darknet):
    """A Darknet detector on ONNX Runtime. Its graph is built on first use."""

    engine = "onnxruntime"

    @cached_property
    def _session(self) -> OnnxSession:
        return self._new_session(self._network)

    @cached_property
    def _windows(self) -> dict[Size, OnnxSession]:
        """The session of the latest window. Only one is kept, since each holds all the weights."""
        return {}

    def _new_session(self, network: Network) -> OnnxSession:
        # Winograd convolutions are for long jobs on a CPU. A GPU has fast convolutions of its own.
        pays = winograd.suits_this_processor() and not (self._gpu_providers or self.few_passes)
        build = partial(to_onnx, network=network, weights=self._weights, use_winograd=pays)
        return OnnxSession(build, 1 if self.few_passes else MAX_THREADS, self._request.device)

    def _session_for(self, size: Size) -> OnnxSession:
        """Return the session for the whole input, or for a window of it."""
        if size == self._network.size:
            return self._session
        with _BUILDING:
            if size not in self._windows:
                self._windows.clear()
                self._windows[size] = self._new_session(self._network.resized(size))
            return self._windows[size]

    @property
    def window_stride(self) -> int | None:
        is_large = sum(kernel.size for kernel, _ in self._weights) >= _LEAST_WEIGHTS_FOR_WINDOWS
        return self._network.stride if is_large and not self.on_gpu else None

    @property
    def _gpu_providers(self) -> list[str]:
        return gpu_providers(self._request.device)

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self._batch_size or (gpu_batch(self._network.size) if self.on_gpu else 1))

    @property
    def on_gpu(self) -> bool:
        # Check the providers first, because asking the session starts the runtime.
        return bool(self._gpu_providers) and self._session.on_gpu

    @property
    def batch_size(self) -> int:
        return self._batches.size

    @property
    def threads(self) -> int:
        return self._session.threads

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        session = self._session_for((batch.shape[2], batch.shape[1]))
        parts = self._batches.run(len(batch), lambda r: session.run(pixels=batch[r.start : r.stop]))
        return [
            prune(*image_outputs)
            for outputs in parts
            for image_outputs in zip(*outputs, strict=True)
        ]


class KerasDarknet(Darknet):
    """A Darknet detector on Keras, which masks and scores images on the network's device."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.engine = keras_engine()

    @property
    def on_gpu(self) -> bool:
        return keras_sees_gpu()

    @cached_property
    def device(self) -> Device:
        xp = keras_backend()
        model = self.to_keras()
        from detexplain.adapters.keras_backend import compiled

        call = compiled(model)
        size = self._network.size

        def forward(pixels: Tensor) -> Proposals:
            rows = call(xp.cast(pixels, "float32") * (1 / 255))
            xyxy = corners(rows[:, :, :2], rows[:, :, 2:4], xp)
            return Proposals(xyxy, rows[:, :, 4], rows[:, :, 5:])

        usual = gpu_batch(size) if self.on_gpu else _CPU_BATCH
        return Device(xp, forward, Batches(self._batch_size or usual, compiled=True))

    @property
    def batch_size(self) -> int:
        return self.device.batches.size

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return self.device.propose(batch)


def _for_bgr(network: Network, weights: Weights) -> Weights:
    """Return weights for a network trained on BGR images, so that it can be fed RGB.

    Reversing the first kernel's channels has the same effect as reversing every image's.
    """
    first = network.layers[0]
    if not isinstance(first, Convolution) or first.groups != 1:
        raise InputError("--channels bgr needs a network that starts with a plain convolution.")
    (kernel, bias), *rest = weights
    return [(np.ascontiguousarray(kernel[:, ::-1]), bias), *rest]


def _for_colour(network: Network, weights: Weights) -> tuple[Network, Weights]:
    """Make a network for grey images take RGB, by folding the conversion into its first kernel.

    A network that already takes RGB is returned unchanged.
    """
    first = network.layers[0]
    kernel, bias = weights[0]
    if not isinstance(first, Convolution) or first.channels == 3:
        return network, weights
    kernel = kernel * np.array(LUMA, np.float32)[:, None, None]
    layers = (replace(first, channels=3), *network.layers[1:])
    return replace(network, layers=layers), [(kernel, bias), *weights[1:]]


def _described(value: Any) -> Any:
    """Return layers as nested lists of their class names and field values, for the checksum.

    Defaults are left out, so that a field added in a later release keeps old checksums.
    """
    if is_dataclass(value):
        values = ((field, getattr(value, field.name)) for field in fields(value))
        return [
            type(value).__name__,
            *(_described(part) for field, part in values if part != field.default),
        ]
    return list(map(_described, value)) if isinstance(value, tuple) else value


def load_darknet(weights: Path, request: Request) -> Darknet:
    """Load a .weights file, with the cfg and names that are given or that lie beside it."""
    engine = choose_engine(request.engine, request.device)
    request.refuse("A Darknet model", "layout", "input", "output", "decode", engine=engine)
    if engine == "keras" and request.device:
        check_keras_device(request.device, keras_sees_gpu())
    elif request.device:
        gpu_providers(request.device)  # refuses now what would fail at the first pass
    cfg = request.cfg or _find_beside(weights, ".cfg", "--cfg")
    if cfg is None:
        raise InputError(f"{weights} needs its cfg. Put it in the same folder, or give --cfg.")
    network = parse_network(cfg, request.size)
    if request.resize:
        network = replace(network, letterbox=request.resize == "letterbox")
    network, parameters = _for_colour(network, read_weights(weights, network, cfg))
    names = _find_beside(weights, ".names", "--names") if request.names is None else request.names
    kind = KerasDarknet if engine == "keras" else OnnxDarknet
    return kind(weights, network, parameters, replace(request, cfg=cfg.absolute(), names=names))


def _find_beside(weights: Path, suffix: str, flag: str) -> Path | None:
    """Find the file with this suffix that shares the weights' name, or is alone in their folder."""
    beside = sorted(path for path in weights.parent.iterdir() if path.suffix.lower() == suffix)
    # Training saves x.cfg's weights as x_best.weights, x_last.weights or x_1000.weights.
    for stem in (weights.stem, weights.stem.rpartition("_")[0]):
        if same := [path for path in beside if path.stem == stem]:
            return same[0]
    if len(beside) > 1:
        listed = ", ".join(path.name for path in beside)
        raise InputError(
            f"Several {suffix} files lie beside {weights}: {listed}. Choose with {flag}."
        )
    return beside[0] if beside else None
