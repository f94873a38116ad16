"""Any PyTorch module as a runner."""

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

Forward = Callable[[Any, torch.Tensor], Outputs]  # from the module and its input


def _plain(module: Any, images: torch.Tensor) -> Outputs:
    return named_outputs(module(images))


def _first_parameter(module: Any) -> torch.Tensor:
    return next(module.parameters(), torch.empty(0))


@dataclass(frozen=True)
class _Call:
    forward: Forward  # first, so that it can prepare a worker for unpickling the module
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
        now = _first_parameter(self.module).device
        module = self.module if now.type == "cpu" else copy.deepcopy(self.module).cpu()
        return _Call, (self.forward, module)


def placed(module: Any, device: str | None, *, ours: bool) -> Any:
    """On that device, or the best there is. A module that is not `ours` is copied, never moved."""
    now = _first_parameter(module).device
    if device is None:
        # Moving TorchScript leaves its constants behind.
        if now.type != "cpu" or isinstance(module, torch.jit.ScriptModule):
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
    if wanted.type == now.type and wanted.index in (None, now.index):
        return module
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            f"TorchScript can't be moved to {device}. Open it there, with torch.jit.load(file, "
            f"map_location={device!r})."
        )
    return (module if ours else copy.deepcopy(module)).to(wanted)


def module_runner(module: Any, name: str, forward: Forward = _plain, **known: Any) -> Runner:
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
        place=_placed_here,
        precision=str(_first_parameter(module).dtype).removeprefix("torch."),
        **known,
    )


def _placed_here(runner: Runner, device: str | None) -> Runner:
    """For a runner that has just reached a worker, which may have only one of the GPUs."""
    if not isinstance(runner.run, _Call):
        return runner
    if device and (torch.device(device).index or 0) >= torch.cuda.device_count() > 0:
        device = "cuda"
    module = placed(runner.run.module, device, ours=True)
    now = _first_parameter(module).device
    return replace(runner, backend=partial(TorchBackend, now), on_gpu=now.type != "cpu")


def _export(runner: Runner, example: np.ndarray, variant: str) -> OnnxSession:
    """`variant` tells apart the ways in which one set of weights is run."""
    if not isinstance(call := runner.run, _Call):
        raise InputError("It runs Python code after its module.")
    key = digest(runner.checksum, variant, call.module, torch.__version__)
    expected = {name: as_array(values) for name, values in call(torch.tensor(example)).items()}
    export = partial(to_onnx, call.module, call.forward, example)
    return cached_session(key, export, example, expected)


def with_forward(runner: Runner, forward: Forward) -> Callable[[torch.Tensor], Outputs]:
    """Return a `run` for the runner's module that calls the module through `forward`."""
    assert isinstance(runner.run, _Call)
    return _Call(forward, runner.run.module)
