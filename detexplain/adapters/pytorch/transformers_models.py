"""Adapts transformers' detectors and image classifiers."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from detexplain.adapters.processor_config import pad_size, padded, read_processor
from detexplain.adapters.pytorch.backend import TorchBackend
from detexplain.adapters.pytorch.module import module_runner, with_forward
from detexplain.adapters.pytorch.open_vocabulary import OPEN_VOCABULARY, prompted_runner
from detexplain.adapters.pytorch.processors import checked_preparation
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, LOGITS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import InputError, first_line, require
from detexplain.core.frame import Size

_NEED_TEXT = ("GroundingDino", "OmDetTurbo")


def check_kind(kind: str, name: str) -> None:
    """Raise an error unless `kind`, a class name in transformers, is a model that we can run."""
    known = kind.endswith("ForObjectDetection") or "ForImageClassification" in kind
    if not known or any(family in kind for family in _NEED_TEXT):
        raise InputError(
            f"{name} is a {kind}, which is not a detector or an image classifier that detexplain "
            "can run. If it finds boxes, load it in Python, write a function from images to boxes "
            "and scores, and give that to load_model."
        )


def transformers_runner(module: Any, name: str, processor: Any, request: Request) -> Runner:
    """Return a runner for a transformers model, with its input checked against its processor."""
    config = module.config
    classes_in_library = (
        kind for kind in type(module).__mro__ if kind.__module__.startswith("transformers.")
    )
    kind = next(classes_in_library).__name__
    check_kind(kind, name)
    prompted = kind in OPEN_VOCABULARY
    processor = processor or own_processor(module.name_or_path, kind)
    if prompted:
        return prompted_runner(module, name, processor, request)
    decoding = _decoding(module, kind)
    settings = processor.to_dict()
    guess = read_processor(settings, decoding.boxes is None)
    preparation, size = checked_preparation(processor, guess)
    runner = module_runner(
        module,
        name,
        plain_forward,
        layout=Layout("transformers", preparation, decoding),
        usual_size=size,
        gains_by_export=True,
        labels=tuple(str(config.id2label.get(i, i)) for i in range(config.num_labels)),
    )
    if pad := pad_size(settings):
        masks = "pixel_mask" in processor.model_input_names and not kind.startswith("Yolos")
        forward = partial(_forward_padded, size=pad, masks=masks)
        runner = replace(runner, run=with_forward(runner, forward))
    return runner


def own_processor(source: Any, kind: str) -> Any:
    """Load the processor that was saved with a model, from its folder or hub repository."""
    transformers = require("transformers", "torch")
    auto = (
        transformers.AutoProcessor if kind in OPEN_VOCABULARY else transformers.AutoImageProcessor
    )
    try:
        return auto.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't find {kind}'s image processor. Pass both: load_model((model, processor)). "
            f"({first_line(error)})"
        ) from error


def _decoding(module: Any, kind: str) -> Decoding:
    """Return how to read the model's logits. An extra class slot marks DETR's softmax head."""
    config = module.config
    if "ForImageClassification" in kind:
        if config.problem_type == "multi_label_classification":
            return Decoding(classes="0", activation="sigmoid")
        return LOGITS
    head = getattr(module, "class_labels_classifier", None)
    slots = [len(values) for values in head.parameters()][-1] if head else config.num_labels
    return LAYOUTS["detr" if slots > config.num_labels else "deformable-detr"].output


def plain_forward(module: Any, images: torch.Tensor, **inputs: torch.Tensor) -> Outputs:
    """Call the model, and return only its logits and any boxes."""
    outputs = module(images, **inputs)
    return {key: outputs[key] for key in ("logits", "pred_boxes") if key in outputs}


def _forward_padded(module: Any, images: torch.Tensor, size: Size, masks: bool) -> Outputs:
    """Call the model on images padded to `size`, with a `pixel_mask` if `masks` is true."""
    images, mask = padded(TorchBackend(images.device), images, size)
    return (
        plain_forward(module, images, pixel_mask=mask) if masks else plain_forward(module, images)
    )
