"""Defines `Runner`, which a loader returns for `TensorModel` to turn into a detector."""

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
    """A model as a function from an input tensor to named outputs, with what is known about it."""

    name: str
    engine: str
    checksum: str
    run: Callable[[Tensor], Outputs]
    form: InputForm = field(default_factory=InputForm)
    backend: Callable[[], Backend] | None = None  # makes `run`'s backend, unless that is NumPy
    runs_python: bool = True  # whether it runs code that the checksum doesn't cover
    size: Size | None = None  # set if the model takes only this input size
    usual_size: Size | None = None
    stride: int = 1  # the input's sides must be multiples of this
    batch: int | None = None  # set if the model takes only this batch size
    usual_batch: int = 1  # the default batch size on a CPU
    # Set on ONNX Runtime, the only engine that is called from several threads.
    session: OnnxSession | None = None
    on_gpu: bool = False
    labels: tuple[str, ...] | None = None
    prompted: bool = False  # whether `labels` were made from the user's names
    class_count: int | None = None  # set if the outputs don't show the number of classes
    layout: Layout | None = None
    # Chooses the layout from the outputs of a trial pass, if `layout` is not known in advance.
    layout_for: Callable[[Outputs, Size], Layout | None] | None = None
    classifier_layout: Layout | None = None  # used if the model turns out to be a classifier
    rules: Rules = field(default_factory=Rules)
    precision: str | None = None  # the type that it computes in, if `form` doesn't show that
    # The remaining fields are for PyTorch. `export` traces the module to ONNX on an example input.
    export: Callable[["Runner", Any, str], OnnxSession] | None = None
    # Whether this kind of model was measured to be faster when exported. Long jobs then export it.
    gains_by_export: bool = False
    # Moves the module to a device once it has reached a worker.
    place: Callable[["Runner", str | None], "Runner"] | None = None
