"""Runs a PyTorch module's ONNX export, which is faster on a CPU, and checks its results."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detexplain.adapters.download import cache_folder
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.core.errors import InputError, first_line, notify
from detexplain.io.files import atomic_write

INPUT, OUTPUT = "images", "output_"  # the exporter takes no bare number as a name
# Exporting takes about as long as running this many input pixels on PyTorch. The figure is fixed
# and not measured at run time, so that a command runs on the same engine every time.
REPAYS_FROM = 200 * 224**2
_TOLERANCE = 2e-3


def cached_session(
    key: str, export: Callable[[], bytes], example: np.ndarray, expected: Outputs
) -> OnnxSession:
    """Return a session of the cached graph, or export the module again if that graph is unsound.

    `expected` is the module's output for `example`. The key covers the weights but not the module's
    attributes or code, so only a comparison can show that the cached graph is out of date.
    """
    path = cache_folder() / "exports" / f"{key}.onnx"
    if path.is_file():
        with contextlib.suppress(Exception):  # it is damaged, or too new for this runtime
            session = OnnxSession(path.read_bytes(), device="cpu")
            if _outputs_agree(_run_session(session, example), expected):
                return session
    graph = export()
    session = OnnxSession(graph, device="cpu")
    if not _outputs_agree(_run_session(session, example), expected):
        raise InputError("Its export gives other results than the module.")
    try:
        with atomic_write(path) as file:
            file.write(graph)
    except InputError as error:
        notify(f"The export can't be kept, so each command makes it again. {error}")
    return session


def _run_session(session: OnnxSession, tensor: np.ndarray) -> Outputs:
    """Run an exported graph on a batch, one image at a time."""
    names = [entry.name.removeprefix(OUTPUT) for entry in session.runtime.get_outputs()]
    rows = [session.run(**{INPUT: image[None]}) for image in tensor]
    return dict(zip(names, map(_joined, zip(*rows, strict=True)), strict=True))


def _outputs_agree(outputs: Outputs, expected: Outputs) -> bool:
    return all(_close(outputs[name], values) for name, values in expected.items())


class Exported:
    """An ONNX export that is used only for input shapes at which it matches its module.

    Each new shape first runs on both engines, because tracing can silently fix a size in the graph.
    """

    def __init__(self, name: str, session: OnnxSession) -> None:
        self._name = name
        self.session = session
        self._agrees: dict[tuple[int, ...], bool] = {}
        self._lock = threading.Lock()  # a module takes one call at a time

    def __reduce__(self) -> tuple[Any, ...]:
        return Exported, (self._name, self.session)

    def run(self, tensor: np.ndarray, on_module: Callable[[np.ndarray], Outputs]) -> Outputs:
        """Return the outputs for a batch, from `on_module` if the export can't be trusted."""
        if not self._agrees.get(tensor.shape[1:]):
            with self._lock:
                if not self._agrees.get(tensor.shape[1:]):
                    return self._compare_with_module(tensor, on_module(tensor))
        return _run_session(self.session, tensor)

    def _compare_with_module(self, tensor: np.ndarray, expected: Outputs) -> Outputs:
        """Compare the export with the module at a new shape, and return the outputs to use.

        The verdict is remembered, and the user is told about the first shape that fails.
        """
        shape = tensor.shape[1:]
        if shape in self._agrees:
            return expected
        try:
            outputs = _run_session(self.session, tensor)
            fault = None if _outputs_agree(outputs, expected) else "gives other results"
        except Exception as error:  # ONNX Runtime's errors share no base class
            fault = f"fails ({first_line(error)})"
        if fault and all(self._agrees.values()):
            notify(
                f"The ONNX export of {self._name} {fault} at {shape[-1]}x{shape[-2]}, so such "
                "inputs stay on PyTorch, which is slower."
            )
        self._agrees[shape] = not fault
        return expected if fault else outputs


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE)
