"""What a loader makes of a model: a function of tensors, and what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from detexplain.adapters.detector import Rules
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import Layout
from detexplain.adapters.tensors.preparation import InputForm
from detexplain.core.backend import Backend, Tensor
from detexplain.core.frame import Size


@dataclass(frozen=True)
class Runner:
    name: str
    engine: str
    checksum: str
    run: Callable[[Tensor], Outputs]
    form: InputForm = field(default_factory=InputForm)
    backend: Callable[[], Backend] | None = None  # of `run`'s tensors, if they are not NumPy's
    runs_python: bool = True  # code that the checksum doesn't cover
    size: Size | None = None  # if the model takes no other
    usual_size: Size | None = None
    stride: int = 1  # of which its sides must be multiples
    batch: int | None = None  # if the model takes no other
    usual_batch: int = 1  # on a CPU
    session: OnnxSession | None = (
        None  # on ONNX Runtime, the only engine that runs in several threads
    )
    on_gpu: bool = False
    labels: tuple[str, ...] | None = None
    prompted: bool = False  # whether `labels` were made from the user's names
    class_count: int | None = None  # for outputs that don't show it
    layout: Layout | None = None
    layout_for: Callable[[Outputs, Size], Layout | None] | None = None  # from a trial's outputs
    classifier_layout: Layout | None = None  # to use if it turns out to be a classifier
    rules: Rules = field(default_factory=Rules)
    precision: str | None = None  # that it computes in, where its input doesn't show that
    # For PyTorch: its export to ONNX from an example, and its move to a device in a worker.
    export: Callable[["Runner", Any, str], OnnxSession] | None = None
    gains_by_export: bool = False  # as measured for its kind, and so done unasked
    place: Callable[["Runner", str | None], "Runner"] | None = None
