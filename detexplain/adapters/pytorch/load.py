"""Telling which library a PyTorch module is from."""

from dataclasses import replace
from typing import Any

from detexplain.adapters.pytorch.module import module_runner, placed
from detexplain.adapters.pytorch.timm_models import timm_runner
from detexplain.adapters.pytorch.torchvision_models import classifier_runner, detector_runner
from detexplain.adapters.pytorch.transformers_models import transformers_runner
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.runner import Runner


def load_module(module: Any, request: Request, processor: Any = None, name: str = "") -> Runner:
    """A `name` marks a module that we loaded, and so may move."""
    request.refuse("A PyTorch module", "cfg", engine="pytorch")
    module, name = placed(module, request.device, ours=bool(name)), name or type(module).__name__
    homes = {kind.__module__.split(".")[0] for kind in type(module).__mro__}
    if "transformers" in homes:
        return transformers_runner(module, name, processor, request)
    if hasattr(module, "pretrained_cfg"):
        return timm_runner(module, name)
    if type(getattr(module, "transform", None)).__name__ == "GeneralizedRCNNTransform":
        return detector_runner(module, name)
    if "torchvision" in homes or hasattr(processor, "crop_size"):
        runner = classifier_runner(module, name, processor)
        return replace(runner, gains_by_export="torchvision" in homes)
    return module_runner(module, name)
