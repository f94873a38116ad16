"""Identifies the library that a PyTorch module comes from, and picks its adapter."""

from dataclasses import replace
from typing import Any

from detexplain.adapters.pytorch.module import module_runner, placed
from detexplain.adapters.pytorch.timm_models import timm_runner
from detexplain.adapters.pytorch.torchvision_models import classifier_runner, detector_runner
from detexplain.adapters.pytorch.transformers_models import transformers_runner
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.runner import Runner


def load_module(module: Any, request: Request, processor: Any = None, name: str = "") -> Runner:
    """Return a runner for a module, with the conventions of the library that it comes from.

    Give `name` only for a module that this package loaded. Such a module may be moved to another
    device, whereas the user's own is copied.
    """
    request.refuse("A PyTorch module", "cfg", engine="pytorch")
    module = placed(module, request.device, ours=bool(name))
    name = name or type(module).__name__
    packages = {kind.__module__.split(".")[0] for kind in type(module).__mro__}
    if "transformers" in packages:
        return transformers_runner(module, name, processor, request)
    if hasattr(module, "pretrained_cfg"):
        return timm_runner(module, name)
    if type(getattr(module, "transform", None)).__name__ == "GeneralizedRCNNTransform":
        return detector_runner(module, name)
    if "torchvision" in packages or hasattr(processor, "crop_size"):
        runner = classifier_runner(module, name, processor)
        return replace(runner, gains_by_export="torchvision" in packages)
    return module_runner(module, name)
