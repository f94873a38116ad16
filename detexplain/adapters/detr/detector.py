"""Loads DETR's weights as a runner on ONNX Runtime."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from detexplain.adapters.detr.graph import DetrGraph, sine_positions
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS
from detexplain.adapters.tensors.preparation import InputForm
from detexplain.adapters.tensors.runner import Runner
from detexplain.io.files import read_text, sha256

_STRIDE = 32
_positions = lru_cache(maxsize=4)(sine_positions)


@dataclass(frozen=True)
class _Detr:
    """DETR's graph as a function of pixels, which adds the position encodings for their size."""

    session: OnnxSession

    def __call__(self, pixels: np.ndarray) -> Outputs:
        positions = _positions(*(-(-side // _STRIDE) for side in pixels.shape[1:3]))
        logits, boxes = self.session.run(pixels=pixels, positions=positions)
        return {"logits": logits, "pred_boxes": boxes}


def load_detr(weights: Path, config: Path, request: Request) -> Runner:
    """Return a runner for DETR's safetensors weights, with the class names from its config."""
    request.refuse("DETR", "layout", engine="onnxruntime")
    labels = json.loads(read_text(config, "config"))["id2label"]
    # Threads are limited, because a pass at full size holds hundreds of megabytes.
    detr = _Detr(
        OnnxSession(DetrGraph(load_file(weights)).build(), max_threads=4, device=request.device)
    )
    return Runner(
        name=weights.stem,
        engine="onnxruntime",
        checksum=sha256(weights),
        run=detr,
        form=InputForm(channels_last=True, dtype="uint8"),
        runs_python=False,
        session=detr.session,
        on_gpu=detr.session.on_gpu,
        labels=tuple(labels[str(index)] for index in range(len(labels))),
        layout=LAYOUTS["detr"],
    )
