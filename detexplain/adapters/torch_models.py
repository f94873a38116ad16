"""PyTorch modules: transformers' and timm's, torchvision's detectors, and any other."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.detector import Runner, TensorModel
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.signature import as_array, named_outputs
from detexplain.core.errors import InputError, first_line, require

_TORCHVISION = Layout(
    "torchvision",
    Preparation(resize="shrink"),  # the model resizes and normalises for itself
    Decoding(boxes="boxes", score="scores", label="labels", nms=False),
)
_LOGITS = Decoding(classes="0", activation="softmax")
_BICUBIC = 3  # Pillow's number for it


@dataclass(frozen=True)
class _Module:
    module: Any
    convert: Callable[[Any], Outputs]

    def __call__(self, tensor: np.ndarray) -> Outputs:
        torch = require("torch", "torch")
        like = next(self.module.parameters(), torch.empty(0))
        # The caller's module is left in the mode that it came in.
        training = [part for part in self.module.modules() if part.training]
        try:
            self.module.eval()
            with torch.inference_mode():
                return self.convert(
                    self.module(torch.from_numpy(tensor).to(like.device, like.dtype))
                )
        finally:
            for part in training:
                part.training = True


def load_module(
    module: Any, request: Request, processor: Any = None, name: str = ""
) -> TensorModel:
    request.refuse("A PyTorch module", "cfg")
    homes = {kind.__module__.split(".")[0] for kind in type(module).__mro__}
    known: dict[str, Any] = {"run": _Module(module, named_outputs)}
    if "ultralytics" in homes:
        raise InputError('Export an Ultralytics model first, with model.export(format="onnx").')
    if "transformers" in homes:
        known = _transformers(module, processor)
    elif hasattr(module, "pretrained_cfg"):
        known |= _timm(module)
    elif type(getattr(module, "transform", None)).__name__ == "GeneralizedRCNNTransform":
        known = _torchvision_detector(module)
    elif "torchvision" in homes:
        known |= {"usual_size": (224, 224), "classifier_layout": LAYOUTS["classifier"]}
    weights = hashlib.sha256()
    for value in module.state_dict().values():
        if hasattr(value, "detach"):
            weights.update(as_array(value).tobytes())
    on_gpu = any(parameter.device.type != "cpu" for parameter in module.parameters())
    runner = Runner(
        name=name or type(module).__name__,
        engine="pytorch",
        checksum=weights.hexdigest(),
        channels_last=False,
        on_gpu=on_gpu,
        usual_batch=16 if on_gpu else 4 if max(known.get("usual_size") or (0,)) <= 256 else 1,
        **known,
    )
    return TensorModel(runner, request)


def _by_image(results: list[dict[str, Any]]) -> Any:
    return {key: [as_array(one[key]) for one in results] for key in ("boxes", "scores", "labels")}


def _torchvision_detector(module: Any) -> dict[str, Any]:
    if hasattr(module, "roi_heads"):
        count = module.roi_heads.box_predictor.cls_score.out_features
    else:
        head = module.head.classification_head
        count = getattr(head, "num_classes", None) or head.num_columns
    side = module.transform.max_size
    run = _Module(module, _by_image)
    return {"run": run, "layout": _TORCHVISION, "usual_size": (side, side), "class_count": count}


def _timm(module: Any) -> dict[str, Any]:
    data = require("timm.data", "torch")
    config = data.resolve_model_data_config(module)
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
    size: Any = tuple(config["input_size"][:0:-1])
    return {
        "layout": Layout("timm", preparation, _LOGITS),
        "usual_size": size,
        "labels": tuple(labels or ()),
    }


def _main_outputs(outputs: Any) -> Outputs:
    return {key: as_array(outputs[key]) for key in ("logits", "pred_boxes") if key in outputs}


def _transformers(module: Any, processor: Any) -> dict[str, Any]:
    kind, config = type(module).__name__, module.config
    if processor is None:
        try:
            processors = require("transformers", "torch").AutoImageProcessor
            processor = processors.from_pretrained(module.name_or_path, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Can't find {kind}'s image processor. Pass both: load_model((model, processor)). "
                f"({first_line(error)})"
            ) from error
    if "ForImageClassification" in kind:
        decoding = _LOGITS
        if config.problem_type == "multi_label_classification":
            decoding = Decoding(classes="0", activation="sigmoid")
    elif kind.endswith("ForObjectDetection"):
        head = getattr(module, "class_labels_classifier", None)
        slots = [len(values) for values in head.parameters()][-1] if head else config.num_labels
        decoding = LAYOUTS["detr" if slots > config.num_labels else "deformable-detr"].output
    else:
        raise InputError(f"{kind} is neither a detector nor an image classifier. Load one that is.")
    preparation, size = _processor_settings(processor, decoding.boxes is None)
    return {
        "run": _Module(module, _main_outputs),
        "layout": Layout("transformers", preparation, decoding),
        "usual_size": size,
        "labels": tuple(str(config.id2label.get(i, i)) for i in range(config.num_labels)),
    }


def _processor_settings(processor: Any, classifier: bool) -> tuple[Preparation, tuple[int, int]]:
    settings = processor.to_dict()
    sizes = {key: side for key, side in dict(settings.get("size") or {}).items() if side}
    table: dict[str, Any] = {
        "interpolation": "bicubic" if settings.get("resample") == _BICUBIC else "antialias",
        "divide": 1 / settings.get("rescale_factor", 1 / 255)
        if settings.get("do_rescale", True)
        else 1,
    }
    if settings.get("do_normalize"):
        table |= {"mean": settings["image_mean"], "deviation": settings["image_std"]}
    if settings.get("do_flip_channel_order"):
        table["channels"] = "bgr"
    size: Any = tuple(
        sizes.get(key) or sizes.get(f"max_{key}") or sizes.get("shortest_edge")
        for key in ("width", "height")
    )
    if None in size:
        raise InputError(
            f"Can't follow this processor's size, {sizes}. Wrap the model in a function."
        )
    if settings.get("do_center_crop"):
        crop = dict(settings["crop_size"])
        table |= {"resize": "crop", "crop": min(crop["height"] / size[1], 1)}
        size = crop["width"], crop["height"]
    elif "max_height" in sizes:
        table |= {"resize": "top-left", "pad": 0}
    elif "shortest_edge" in sizes and not classifier:
        table |= {"resize": "shorter-side", "longest": sizes.get("longest_edge", 1333) / size[0]}
    elif settings.get("crop_pct") and size[0] < 384:  # ConvNeXt's processor, which ResNets share
        table |= {"resize": "crop", "crop": settings["crop_pct"]}
    return Preparation(**table), size
