"""Loads transformers and timm models from the Hugging Face hub or a folder, as safetensors only."""

import json
from pathlib import Path
from typing import Any

from detexplain.adapters.download import hub_file
from detexplain.adapters.pytorch.load import load_module
from detexplain.adapters.pytorch.open_vocabulary import OPEN_VOCABULARY
from detexplain.adapters.pytorch.transformers_models import check_kind, own_processor
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import InputError, first_line, require
from detexplain.io.files import read_text

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def load_pretrained(source: str | Path, request: Request) -> Runner:
    """Return a runner for the model in a folder, or at "owner/name" on the hub."""
    try:
        if not (path := _find_file(source, "config.json")):
            raise InputError(
                f"{source} has no config.json, so it is no transformers or timm model. Download "
                "its .onnx, .pt or .tflite file, and give that as the model."
            )
        config = json.loads(read_text(path, "config"))
        module, processor = (_load_timm if "architecture" in config else _load_transformers)(
            source, config
        )
    except InputError:
        raise
    except Exception as error:  # from the network, the hub, or either library
        raise InputError(
            f"Can't load {source} as a transformers or timm model. Check its name, that "
            f"huggingface.co can be reached, and HF_TOKEN if it is private. ({first_line(error)})"
        ) from error
    return load_module(module, request, processor, Path(source).resolve().name)


def _find_file(source: str | Path, name: str) -> Path | None:
    """Return the local path of a file in the folder or hub repository, or None if it is absent."""
    if isinstance(source, Path):
        return source / name if (source / name).is_file() else None
    return hub_file(source, name)


def _find_safetensors(source: str | Path) -> Path:
    """Return the path of the safetensors weights or their index, or raise an error.

    They are requested by name, because transformers would otherwise have the hub convert a pickle
    on its servers.
    """
    for name in _WEIGHTS:
        if path := _find_file(source, name):
            return path
    raise InputError(
        f"{source} has no safetensors weights, and its pickled ones are not opened here. Load it "
        "with its own library, and give the module to load_model."
    )


def _load_timm(source: str | Path, config: dict[str, Any]) -> tuple[Any, None]:
    """Build a timm model from its config and weights. It has no processor, so that is None."""
    stored = config.get("pretrained_cfg", {})
    known = ("input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std")
    module = require("timm", "torch").create_model(
        config["architecture"].rpartition(":")[2],  # a prefix would send timm to another source
        num_classes=config["num_classes"],
        **config.get("model_args", {}),
        pretrained=False,
        checkpoint_path="",
    )
    module.pretrained_cfg |= {key: stored[key] for key in known if key in stored}
    module.pretrained_cfg["label_names"] = config.get("label_names")
    module.load_state_dict(
        require("safetensors.torch", "torch").load_file(_find_safetensors(source))
    )
    return module, None


def _load_transformers(source: str | Path, config: dict[str, Any]) -> tuple[Any, Any]:
    """Load a transformers model and its processor, without running any code from the source."""
    transformers = require("transformers", "torch")
    [kind, *_] = config.get("architectures") or ["ModelForImageClassification"]
    check_kind(kind, str(source))
    _find_safetensors(source)  # raises an error if there are no safetensors
    if kind in OPEN_VOCABULARY:
        auto = transformers.AutoModelForZeroShotObjectDetection
    elif "ObjectDetection" in kind:
        auto = transformers.AutoModelForObjectDetection
    else:
        auto = transformers.AutoModelForImageClassification
    module, report = auto.from_pretrained(
        source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if any("classifier" in key for key in report["missing_keys"]):
        raise InputError(f"{source} has no trained head. Give a detector or an image classifier.")
    # A CPU is slow in half precision, whose scores are also too coarse for a map.
    return module.float(), own_processor(source, kind)
