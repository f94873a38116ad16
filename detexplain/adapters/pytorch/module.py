"""Any PyTorch module as a runner."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from detexplain.adapters.pytorch.backend import TorchBackend
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import as_array, named_outputs
from detexplain.core.errors import InputError

Forward = Callable[[Any, torch.Tensor], Outputs]  # from the module and its input


def _plain(module: Any, images: torch.Tensor) -> Outputs:
    return named_outputs(module(images))


def _first_parameter(module: Any) -> torch.Tensor:
    return next(module.parameters(), torch.empty(0))


@dataclass(frozen=True)
class _Call:
    module: Any
    forward: Forward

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


def placed(module: Any, device: str | None, *, ours: bool) -> Any:
    """On that device, or the best there is. A module that is not `ours` is copied, never moved."""
    now = _first_parameter(module).device
    if device is None:
        if now.type != "cpu":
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
        run=_Call(module, forward),
        backend=partial(TorchBackend, device),
        on_gpu=device.type != "cpu",
        usual_batch=4,
        **known,
    )


def with_forward(runner: Runner, forward: Forward) -> Callable[[torch.Tensor], Outputs]:
    """A module runner's `run`, calling its module another way."""
    assert isinstance(runner.run, _Call)
    return _Call(runner.run.module, forward)
