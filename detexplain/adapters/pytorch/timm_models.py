"""Adapts timm's image classifiers."""

from typing import Any

from detexplain.adapters.pytorch.module import module_runner
from detexplain.adapters.tensors.layouts import LOGITS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import InputError, require


def timm_runner(module: Any, name: str) -> Runner:
    """Return a runner with the preprocessing and class names from the model's pretrained config."""
    data = require("timm.data", "torch")
    config = data.resolve_model_data_config(module)
    if config["crop_mode"] == "border":
        raise InputError(f"Can't follow {name}'s crop_mode, border. Wrap the model in a function.")
    preparation = Preparation(
        resize="stretch" if config["crop_mode"] == "squash" else "crop",
        crop=min(config["crop_pct"], 1),
        interpolation="bicubic" if config["interpolation"] == "bicubic" else "antialias",
        mean=config["mean"],
        deviation=config["std"],
    )
    labels = module.pretrained_cfg.get("label_names")
    if not labels and (subset := data.infer_imagenet_subset(module)):
        imagenet = data.ImageNetInfo(subset)
        labels = map(imagenet.index_to_description, range(imagenet.num_classes()))
    if preparation.resize == "stretch" and preparation.crop < 1:
        preparation = preparation.model_copy(update={"resize": "stretch-crop"})
    return module_runner(
        module,
        name,
        layout=Layout("timm", preparation, LOGITS),
        usual_size=tuple(config["input_size"][:0:-1]),
        labels=tuple(labels or ()),
        gains_by_export=True,
    )
