"""Wraps any PyTorch module as a runner, and places it on a device."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from detexplain.adapters.exported import cached_session
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.pytorch.backend import TorchBackend
from detexplain.adapters.pytorch.export import to_onnx
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import as_array, named_outputs
from detexplain.core.errors import InputError
from detexplain.io.files import digest

Forward = Callable[[Any, torch.Tensor], Outputs]  # takes the module and its input


def _plain_forward(module: Any, images: torch.Tensor) -> Outputs:
    """Call the module on the images, and name its outputs. This is the default `Forward`."""
    return named_outputs(module(images))


def _first_parameter(module: Any) -> torch.Tensor:
    """Return a tensor that shows the module's device and type, even if it has no parameters."""
    return next(module.parameters(), torch.empty(0))


@dataclass(frozen=True)
class _Call:
    """A module as a function of images, which runs in evaluation mode and without gradients."""

    # `forward` is unpickled first, so that it can prepare a worker for unpickling the module.
    forward: Forward
    module: Any

    def __call__(self, images: torch.Tensor) -> Outputs:
        # The caller's module is left in the mode that it came in.
        training = [part for part in self.module.modules() if part.training]
        try:
            if training:
                self.module.eval()
            with torch.no_grad():
                return self.forward(self.module, images.to(_first_parameter(self.module).dtype))
        finally:
            for part in training:
                part.training = True

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker may have another GPU or none, so it gets the weights on the CPU.
        current = _first_parameter(self.module).device
        module = self.module if current.type == "cpu" else copy.deepcopy(self.module).cpu()
        return _Call, (self.forward, module)


def placed(module: Any, device: str | None, *, ours: bool) -> Any:
    """Return the module on `device`, or on the best device available if that is None.

    A module that is not `ours` belongs to the user, so it is copied and never moved.
    """
    current = _first_parameter(module).device
    if device is None:
        # Moving TorchScript leaves its constants behind.
        if current.type != "cpu" or isinstance(module, torch.jit.ScriptModule):
            return module
        device = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.mps.device_count() else "cpu"
        )
    wanted = torch.device(device)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (wanted.index or 0) >= counts[wanted.type]:
        raise InputError(
            f"PyTorch sees no device {device}. Leave out --device, or install a build of PyTorch "
            "for your GPU: https://pytorch.org/get-started"
        )
    if wanted.type == current.type and wanted.index in (None, current.index):
        return module
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            f"TorchScript can't be moved to {device}. Open it there, with torch.jit.load(file, "
            f"map_location={device!r})."
        )
    return (module if ours else copy.deepcopy(module)).to(wanted)


def module_runner(
    module: Any, name: str, forward: Forward = _plain_forward, **known: Any
) -> Runner:
    """Return a runner that calls the module through `forward`. `known` sets its other fields."""
    weights = hashlib.sha256()
    for value in module.state_dict().values():
        if hasattr(value, "detach"):
            weights.update(as_array(value).tobytes())
    device = _first_parameter(module).device
    return Runner(
        name=name,
        engine="pytorch",
        checksum=weights.hexdigest(),
        run=_Call(forward, module),
        backend=partial(TorchBackend, device),
        on_gpu=device.type != "cpu",
        usual_batch=4,
        export=_export,
        place=_place_in_worker,
        precision=str(_first_parameter(module).dtype).removeprefix("torch."),
        **known,
    )


def _place_in_worker(runner: Runner, device: str | None) -> Runner:
    """Move a runner's module to a device of the worker that has just received it.

    The worker may see fewer GPUs than the main process, and then uses its default one.
    """
    if not isinstance(runner.run, _Call):
        return runner
    if device and (torch.device(device).index or 0) >= torch.cuda.device_count() > 0:
        device = "cuda"
    module = placed(runner.run.module, device, ours=True)
    current = _first_parameter(module).device
    return replace(runner, backend=partial(TorchBackend, current), on_gpu=current.type != "cpu")


def _export(runner: Runner, example: np.ndarray, variant: str) -> OnnxSession:
    """Return a session of the module's ONNX export, from the cache if it is there.

    `variant` tells apart the ways in which one set of weights is run.
    """
    call = runner.run
    if not isinstance(call, _Call):
        raise InputError("It runs Python code after its module.")
    key = digest(runner.checksum, variant, call.module, torch.__version__)
    expected = {name: as_array(values) for name, values in call(torch.tensor(example)).items()}
    export = partial(to_onnx, call.module, call.forward, example)
    return cached_session(key, export, example, expected)


def with_forward(runner: Runner, forward: Forward) -> Callable[[torch.Tensor], Outputs]:
    """Return a `run` for the runner's module that calls the module through `forward`."""
    assert isinstance(runner.run, _Call)
    return _Call(forward, runner.run.module)
