"""Adapts torchvision's detectors and image classifiers."""

from dataclasses import replace
from typing import Any

import torch

from detexplain.adapters.detector import INNER_THRESHOLD
from detexplain.adapters.pytorch.module import module_runner
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import notify, require

_DETECTOR = Layout(
    "torchvision",
    Preparation(resize="shrink"),  # the model resizes and normalises for itself
    Decoding(boxes="boxes", score="scores", label="labels", nms=False),
)
_LONGEST = 1333  # SSD resizes to far less, but must do so itself, from the photo's own pixels


def detect(module: Any, images: torch.Tensor) -> Outputs:
    """Run a detector, and pad each image's boxes, scores and labels with zeros to one length."""
    results = module(images)
    pad = torch.nn.utils.rnn.pad_sequence
    return {
        key: pad([result[key] for result in results], batch_first=True)
        for key in ("boxes", "scores", "labels")
    }


def _detect_weak_boxes_too(module: Any, images: torch.Tensor) -> Outputs:
    """Run `detect` with the model's score threshold temporarily lowered to INNER_THRESHOLD."""
    head = getattr(module, "roi_heads", module)
    usual = head.score_thresh
    try:
        head.score_thresh = min(usual, INNER_THRESHOLD)
        return detect(module, images)
    finally:
        head.score_thresh = usual


def detector_runner(module: Any, name: str) -> Runner:
    """Return a runner for a torchvision detector, which resizes images and applies NMS itself."""
    if hasattr(module, "roi_heads"):
        count = module.roi_heads.box_predictor.cls_score.out_features
    else:
        head = module.head.classification_head
        count = getattr(head, "num_classes", None) or head.num_columns
    side = module.transform.max_size
    return module_runner(
        module,
        name,
        _detect_weak_boxes_too,
        layout=_DETECTOR,
        usual_size=(max(side, _LONGEST),) * 2,
        class_count=count,
    )


def classifier_runner(module: Any, name: str, transforms: Any) -> Runner:
    """Return a runner for a torchvision classifier, with the preprocessing of its weights.

    `transforms` come from the weights, as in `ResNet50_Weights.DEFAULT.transforms()`. Without them,
    the preprocessing is guessed from the published weights of the same architecture.
    """
    inputs = [_read_transforms(transforms)] if transforms else _published_inputs(module)
    usual = LAYOUTS["classifier"].input, 224
    preparation, side = usual if usual in inputs or not inputs else inputs[0]
    if len(inputs) != 1:
        notify(
            f"{name}'s weights don't show how they were trained, so it gets a {side} px crop of "
            f"{side / preparation.crop:.0f} px. To be sure: load_model((model, "
            f"weights.transforms()))."
        )
    layout = replace(LAYOUTS["classifier"], input=preparation)
    return module_runner(module, name, usual_size=(side, side), classifier_layout=layout)


def _read_transforms(transforms: Any) -> tuple[Preparation, int]:
    """Return the preparation and the crop's side that a weight's transforms describe."""
    side = transforms.crop_size[0]
    preparation = Preparation(
        resize="crop",
        crop=min(side / transforms.resize_size[0], 1),
        interpolation="bicubic" if transforms.interpolation.value == "bicubic" else "antialias",
        mean=transforms.mean,
        deviation=transforms.std,
    )
    return preparation, side


def _published_inputs(module: Any) -> list[tuple[Preparation, int]]:
    """Return the distinct preparations and crop sides of published weights that fit the module.

    Weights fit if they have as many parameters as the module would with ImageNet's 1,000 classes.
    """
    models = require("torchvision.models", "torch")
    count = sum(parameter.numel() for parameter in module.parameters())
    if heads := [part for part in module.modules() if isinstance(part, torch.nn.Linear)]:
        count += (1000 - heads[-1].out_features) * (heads[-1].in_features + 1)
    names = (
        name
        for name in models.list_models(models)
        if models.get_model_builder(name).__module__ == type(module).__module__
    )
    matching = (
        _read_transforms(weights.transforms())
        for name in names
        for weights in models.get_model_weights(name)
        if weights.meta["num_params"] == count
    )
    return list(dict.fromkeys(matching))
