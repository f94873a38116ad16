"""A Darknet network as a detector, on either engine."""

from dataclasses import fields, is_dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detexplain.adapters import winograd
from detexplain.adapters.darknet.layers import Convolution, Network, Weights
from detexplain.adapters.darknet.parse import parse_network
from detexplain.adapters.darknet.to_onnx import to_onnx
from detexplain.adapters.darknet.weights import read_weights
from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.engines import choose_engine, import_keras, keras_engine, keras_sees_gpu
from detexplain.adapters.onnx_session import MAX_THREADS, Session, gpu_providers
from detexplain.adapters.request import Request
from detexplain.core.boxes import corners
from detexplain.core.detections import Proposals, prune
from detexplain.core.device import Tensor
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, letterbox, stretch
from detexplain.io.files import digest, sha256
from detexplain.io.names import resolve_labels

if TYPE_CHECKING:
    from detexplain.adapters.keras_device import KerasDevice


class Darknet(Detector):
    """What both engines share."""

    def __init__(self, path: Path, network: Network, weights: Weights, request: Request) -> None:
        self.name, self.labels = path.stem, resolve_labels(request.names, network.heads[0].classes)
        # Of the layers, not the cfg's text, so that a cfg saved another way is the same model.
        self.checksum = digest(
            sha256(path), network.size, network.letterbox, _described(network.layers)
        )
        if request.channels == "bgr":
            self.checksum = digest(self.checksum, "bgr")
            weights = _for_bgr(network, weights)
        self._network, self._weights, self._batch_size = network, weights, request.batch_size
        self._path, self._request = path.absolute(), replace(request, names=self.labels)

    def __getstate__(self) -> dict[str, Any]:
        # A worker lowers the network again, for its own processor and its share of the cores.
        return {
            key: value for key, value in vars(self).items() if key not in ("_session", "device")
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
        """A new Keras 3 model from RGB images in 0-1 to (batch, proposals, 5 + classes).

        Each row is a centre and a size in input pixels, objectness, and class probabilities.
        """
        import_keras()
        from detexplain.adapters.darknet.to_keras import to_keras

        return to_keras(self._network, self._weights)


class OnnxDarknet(Darknet):
    engine = "onnxruntime"

    @cached_property
    def _session(self) -> Session:
        # A GPU's runtime has fast convolutions of its own.
        pays = winograd.suits_this_processor() and not (gpu_providers() or self.few_passes)
        build = partial(to_onnx, network=self._network, weights=self._weights, use_winograd=pays)
        return Session(build, 1 if self.few_passes else MAX_THREADS)

    @property
    def on_gpu(self) -> bool:
        return bool(gpu_providers()) and self._session.on_gpu  # asking would start the runtime

    @property
    def batch_size(self) -> int:
        return self._batch_size or (16 if self.on_gpu else 1)

    @property
    def threads(self) -> int:
        return self._session.threads

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return [prune(*one) for one in zip(*self._session.run(pixels=batch), strict=True)]


class KerasDarknet(Darknet):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.engine = keras_engine()

    @property
    def on_gpu(self) -> bool:
        return keras_sees_gpu()

    @cached_property
    def device(self) -> "KerasDevice":
        model = self.to_keras()
        from detexplain.adapters.keras_device import KerasDevice, usual_batch

        return KerasDevice(model, self._batch_size or usual_batch(self._network.size, self.on_gpu))

    @property
    def batch_size(self) -> int:
        return self.device.batch_size

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        device, ops = self.device, self.device.ops

        def work(part: range) -> Tensor:
            pixels = ops.convert_to_tensor(batch[part.start : part.stop])
            return device.forward(ops.cast(pixels, "float32"))

        rows = chain.from_iterable(device.in_batches(len(batch), work))
        return [prune(corners(x[:, :2], x[:, 2:4]), x[:, 4], x[:, 5:]) for x in rows]


def _for_bgr(network: Network, weights: Weights) -> Weights:
    """Reversing the first kernel's channels does the same as reversing every image's."""
    first = network.layers[0]
    if not isinstance(first, Convolution) or first.groups != 1:
        raise InputError("--channels bgr needs a network that starts with a plain convolution.")
    (kernel, bias), *rest = weights
    return [(np.ascontiguousarray(kernel[:, ::-1]), bias), *rest]


def _described(value: Any) -> Any:
    """Defaults are left out, so that a field added in a later release keeps old checksums."""
    if is_dataclass(value):
        own = ((field, getattr(value, field.name)) for field in fields(value))
        return [
            type(value).__name__,
            *(_described(one) for field, one in own if one != field.default),
        ]
    return list(map(_described, value)) if isinstance(value, tuple) else value


def load_darknet(weights: Path, request: Request) -> Darknet:
    engine = choose_engine(request.engine)
    request.refuse("A Darknet model", "layout", "input", "output", engine=engine)
    cfg = request.cfg or _beside(weights, ".cfg", "--cfg")
    if cfg is None:
        raise InputError(f"{weights} needs its cfg. Put it in the same folder, or give --cfg.")
    network = parse_network(cfg, request.size)
    if request.resize:
        network = replace(network, letterbox=request.resize == "letterbox")
    parameters = read_weights(weights, network, cfg)
    names = _beside(weights, ".names", "--names") if request.names is None else request.names
    kind = KerasDarknet if engine == "keras" else OnnxDarknet
    return kind(weights, network, parameters, replace(request, cfg=cfg.absolute(), names=names))


def _beside(weights: Path, suffix: str, flag: str) -> Path | None:
    """The file of this kind that shares the weights' name, or the only one in their folder."""
    found = sorted(path for path in weights.parent.iterdir() if path.suffix.lower() == suffix)
    # Training saves x.cfg's weights as x_best.weights, x_last.weights or x_1000.weights.
    for stem in (weights.stem, weights.stem.rpartition("_")[0]):
        if same := [path for path in found if path.stem == stem]:
            return same[0]
    if len(found) > 1:
        listed = ", ".join(path.name for path in found)
        raise InputError(
            f"Several {suffix} files lie beside {weights}: {listed}. Choose with {flag}."
        )
    return found[0] if found else None
