"""Adapts OWL-ViT and OWLv2, whose classes are the user's text prompts."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from detexplain.adapters.detector import Rules
from detexplain.adapters.processor_config import read_processor
from detexplain.adapters.pytorch.module import module_runner
from detexplain.adapters.pytorch.processors import checked_preparation
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import InputError
from detexplain.core.name_lists import parse_names
from detexplain.io.files import digest
from detexplain.io.names import resolve_labels

OPEN_VOCABULARY = ("OwlViTForObjectDetection", "Owlv2ForObjectDetection")
_RULES = Rules(threshold=0.1, multi_label=False)  # as in these models' own post-processing


def prompted_runner(module: Any, name: str, processor: Any, request: Request) -> Runner:
    """Return a runner that detects the user's prompts, which are encoded once in advance."""
    if not hasattr(processor, "tokenizer"):
        raise InputError(
            f"{name} needs its whole processor, with the tokenizer: use AutoProcessor."
        )
    prompts = _prompts(request, name)
    images = processor.image_processor
    preparation, size = checked_preparation(images, read_processor(images.to_dict(), False))
    runner = module_runner(
        module,
        name,
        partial(_forward, queries=_encode_prompts(module, processor.tokenizer, prompts)),
        layout=Layout("transformers", preparation, LAYOUTS["deformable-detr"].output),
        size=size,
        labels=prompts,
        rules=_RULES,
    )
    return replace(runner, checksum=digest(runner.checksum, prompts), prompted=True)


def _prompts(request: Request, name: str) -> tuple[str, ...]:
    """Return the prompts from `names`: a list, a file, or text separated by commas."""
    names = request.names
    if names is None:
        raise InputError(
            f'{name} finds what you name. Give the prompts, as in --names "a cat,a dog", or in a '
            "file with one on each line."
        )
    if isinstance(names, str | os.PathLike) and not (Path(names).suffix or Path(names).is_file()):
        names = [name.strip() for name in parse_names(os.fspath(names))]
    return resolve_labels(names, None)


def _encode_prompts(module: Any, tokenizer: Any, prompts: tuple[str, ...]) -> torch.Tensor:
    """Return a normalised text embedding for each prompt."""
    max_tokens = module.config.text_config.max_position_embeddings
    for prompt in prompts:
        if len(tokenizer(prompt)["input_ids"]) > max_tokens:
            raise InputError(
                f"The prompt {prompt!r} is over this model's {max_tokens} tokens. Shorten it."
            )
    tokens = tokenizer(
        list(prompts), padding="max_length", max_length=max_tokens, return_tensors="pt"
    )
    towers = getattr(module, "owlvit", None) or module.owlv2
    with torch.no_grad():
        pooled = towers.text_model(**tokens.to(module.device)).pooler_output
        return torch.nn.functional.normalize(towers.text_projection(pooled), dim=-1)


def _forward(module: Any, images: torch.Tensor, queries: torch.Tensor) -> Outputs:
    """Run the image encoder and the heads against the prompts' embeddings, `queries`."""
    feature_map = module.image_embedder(pixel_values=images)[0]
    features = feature_map.flatten(1, 2)
    return {
        "logits": module.class_predictor(features, queries.expand(len(images), -1, -1))[0],
        "pred_boxes": module.box_predictor(features, feature_map),
    }
