"""A Darknet network as a detector, on either engine."""

import json
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.darknet.layers import Network, Weights
from detexplain.adapters.darknet.parse import parse_network
from detexplain.adapters.darknet.to_onnx import to_onnx
from detexplain.adapters.darknet.weights import read_weights
from detexplain.adapters.engines import choose_engine, import_keras, tensorflow_sees_gpu
from detexplain.adapters.onnx_session import Session
from detexplain.adapters.request import Request
from detexplain.core.boxes import corners
from detexplain.core.detections import Proposals, prune
from detexplain.core.detector import Detector
from detexplain.core.errors import InputError
from detexplain.core.files import digest, sha256
from detexplain.core.frame import Frame, letterbox, stretch
from detexplain.core.labels import resolve_labels


class Darknet(Detector):
    """What both engines share."""

    def __init__(
        self,
        path: Path,
        network: Network,
        weights: Weights,
        labels: tuple[str, ...],
        batch_size: int | None,
    ) -> None:
        self.name, self.labels = path.stem, labels
        # Of the layers, not the cfg's text, so that a cfg saved another way is the same model.
        self.checksum = digest(sha256(path), json.dumps(astuple(network)))
        self._network, self._weights, self._batch_size = network, weights, batch_size

    @property
    def batch_size(self) -> int:
        return self._batch_size or (16 if self.on_gpu else 4 if self.engine == "tensorflow" else 1)

    @property
    def details(self) -> str:
        (width, height), boxed = self._network.size, self._network.letterbox
        return f"Darknet, {'letterbox' if boxed else 'stretch'} to {width}x{height}"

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

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._session = Session(to_onnx(self._network, self._weights))
        self.on_gpu = self._session.on_gpu

    @property
    def lanes(self) -> int:
        return self._session.lanes

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return [prune(*one) for one in zip(*self._session.run(pixels=batch), strict=True)]


class KerasDarknet(Darknet):
    engine = "tensorflow"

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.on_gpu = tensorflow_sees_gpu()

    @cached_property
    def _model(self) -> Any:
        model = self.to_keras()
        model.jit_compile = False  # XLA compiles again for each batch size
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_model"}

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        outputs = self._model.predict_on_batch(batch * np.float32(1 / 255))
        return [prune(corners(x[:, :2], x[:, 2:4]), x[:, 4], x[:, 5:]) for x in outputs]


def load_darknet(weights: Path, request: Request) -> Darknet:
    engine = choose_engine(request.engine)
    request.refuse("A Darknet model", "layout", "input", "output", engine=engine)
    cfg = request.cfg or _beside(weights, ".cfg", "--cfg")
    if cfg is None:
        raise InputError(f"{weights} needs its cfg. Put it in the same folder, or give --cfg.")
    network = parse_network(cfg, request.size)
    parameters = read_weights(weights, network, cfg)
    names = _beside(weights, ".names", "--names") if request.names is None else request.names
    labels = resolve_labels(names, network.heads[0].classes)
    kind = KerasDarknet if engine == "tensorflow" else OnnxDarknet
    return kind(weights, network, parameters, labels, request.batch_size)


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
