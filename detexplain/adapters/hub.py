"""transformers and timm models, from the Hugging Face hub or a folder. Only safetensors load."""

import json
from pathlib import Path
from typing import Any

from detexplain.adapters.detector import Detector
from detexplain.adapters.request import Request
from detexplain.adapters.torch_models import load_module
from detexplain.core.errors import InputError, first_line, require
from detexplain.io.files import read_text


def load_pretrained(source: str | Path, request: Request) -> Detector:
    """`source` is a folder, or "owner/name" on the hub."""
    torch = require("torch", "torch")
    try:
        config = json.loads(read_text(_file(source, "config.json"), "config"))
        module, processor = (_timm if "architecture" in config else _transformers)(source, config)
    except InputError:
        raise
    except Exception as error:  # from the network, the hub, or either library
        raise InputError(
            f"Can't load {source} as a transformers or timm model with safetensors weights. Check "
            f"its name, and that huggingface.co can be reached. ({first_line(error)})"
        ) from error
    if torch.cuda.is_available():
        module = module.cuda()
    return load_module(module, request, processor, Path(source).resolve().name)


def _file(source: str | Path, name: str) -> Path:
    if isinstance(source, Path):
        return source / name
    return Path(require("huggingface_hub", "torch").hf_hub_download(source, name))


def _timm(source: str | Path, config: dict[str, Any]) -> tuple[Any, None]:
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
        require("safetensors.torch", "torch").load_file(_file(source, "model.safetensors"))
    )
    return module, None


def _transformers(source: str | Path, config: dict[str, Any]) -> tuple[Any, Any]:
    transformers = require("transformers", "torch")
    detects = any("ObjectDetection" in name for name in config.get("architectures") or ())
    kind = "AutoModelForObjectDetection" if detects else "AutoModelForImageClassification"
    module, report = getattr(transformers, kind).from_pretrained(
        source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if any("classifier" in key for key in report["missing_keys"]):
        raise InputError(f"{source} has no trained head. Give a detector or an image classifier.")
    return module, transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
