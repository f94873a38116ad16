"""Adapts an Ultralytics network, and reads its boxes before NMS or top-k selection."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from detexplain.adapters.pytorch.module import module_runner, placed
from detexplain.adapters.request import Request, parse_size
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import InputForm, Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.ultralytics.conventions import CLASSIFIER, head_decoding, task_rules
from detexplain.adapters.ultralytics.importing import import_tasks
from detexplain.core.errors import InputError
from detexplain.core.frame import Size
from detexplain.io.names import resolve_labels

# Maps the class of a network's head to its task. Subclasses come before their base classes.
_TASKS = {
    "Classify": "classify",
    "RTDETRDecoder": "detect",
    "Segment": "segment",
    "YOLOESegment": "segment",
    "Pose": "pose",
    "OBB": "obb",
    "Detect": "detect",
}


def network_runner(
    network: Any, name: str, settings: Mapping[str, Any], request: Request
) -> Runner:
    """Return a runner for a copy of the network, set up to return all of its proposals.

    `settings` are Ultralytics' own arguments, such as imgsz. The original network is unchanged.
    """
    request.refuse("An Ultralytics model", "cfg", engine="pytorch")
    layers = getattr(network, "model", None)
    head = layers[-1] if isinstance(layers, torch.nn.Sequential) else network
    kinds = {kind.__name__ for kind in type(head).__mro__}
    task = next((task for kind, task in _TASKS.items() if kind in kinds), None)
    if not task:
        raise InputError(
            f"{name} ends in {type(head).__name__}, which gives no boxes or classes. Give an "
            "Ultralytics model that detects, segments objects, finds poses or classifies."
        )
    network = copy.deepcopy(network).float().eval()
    head = network.model[-1]
    head.export = False
    if getattr(head, "cv2", None) is not None and hasattr(head, "one2one_cv2"):
        # The model has two heads. Choose between them as Ultralytics' predictor does.
        head.end2end = settings.get("nms") is False
    network = placed(network.fuse(verbose=False), request.device, ours=True)
    labels = resolve_labels(network.names, None)
    stride = max(int(network.stride.max()), 32)
    rules = task_rules(name, task)
    rectangle = Preparation(resize="rectangle", stride=stride)
    size = settings.get("imgsz") or (224 if task == "classify" else 640)
    size = parse_size(size if isinstance(size, int) else tuple(size[::-1]))
    if "YOLOEDetect" in kinds:
        rules = replace(rules, one_class_per_place=True)  # YOLOE's predictor does the same
    if task == "classify":
        layout = _classifier_layout(name, network, request.size or size)
        stride = 1
    elif "RTDETRDecoder" in kinds:
        head.postprocess = _every_query
        layout = LAYOUTS["rtdetr"]
        rules = replace(rules, multi_label=True, clip=False)
    elif head.end2end:
        head.postprocess = torch.nn.Identity().forward
        decoding = head_decoding(task, len(labels), box_format="xyxy", nms=False)
        layout = Layout("ultralytics", rectangle, decoding)
        rules = replace(rules, multi_label=True)
    else:
        head.xyxy = False
        layout = Layout("ultralytics", rectangle, head_decoding(task, len(labels), transposed=True))
    return module_runner(
        network,
        name,
        _Forward(),
        form=InputForm(grey=network.yaml.get("channels") == 1),
        layout=layout,
        usual_size=size,
        stride=stride,
        labels=labels,
        rules=rules,
        gains_by_export=True,
    )


def _classifier_layout(name: str, network: Any, size: Size | None) -> Layout:
    """Return the layout that reproduces the preprocessing of Ultralytics' predictor.

    The predictor uses the transforms that training stored if they are for this size, and its
    default ones otherwise.
    """
    stored = getattr(network, "transforms", None)
    steps = {type(step).__name__: step for step in getattr(stored, "transforms", ())}
    first = getattr(next(iter(steps.values()), None), "size", None)
    sides = (first, first) if isinstance(first, int) else first and tuple(first[::-1])
    if stored is None or sides not in (None, size):
        return CLASSIFIER
    resize, crop = steps.get("Resize"), steps.get("CenterCrop")
    filters = {"bilinear": "antialias", "bicubic": "bicubic"}
    usual = [
        "Resize",
        *["CenterCrop"] * bool(crop),
        "ToTensor",
        *["Normalize"] * ("Normalize" in steps),
    ]
    crops = bool(crop and isinstance(first, int) and tuple(crop.size) == sides)
    stretches = not isinstance(first, int) and (not crop or tuple(crop.size) == tuple(first or ()))
    if list(steps) != usual or not (
        resize and resize.interpolation.value in filters and (crops or stretches)
    ):
        raise InputError(
            f"{name} has transforms of its own, which can't be followed: {', '.join(steps)}. Write "
            "a function that applies them and calls the model, and give that to load_model."
        )
    table: dict[str, Any] = {
        "resize": "crop" if crops else "stretch",
        "interpolation": filters[resize.interpolation.value],
    }
    if normalize := steps.get("Normalize"):
        table |= {
            "mean": tuple(map(float, normalize.mean)),
            "deviation": tuple(map(float, normalize.std)),
        }
    preparation = CLASSIFIER.input.model_copy(update=table)
    return (
        CLASSIFIER
        if preparation.model_dump() == CLASSIFIER.input.model_dump()
        else Layout("ultralytics", preparation, CLASSIFIER.output)
    )


def _every_query(boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Return every query's box and class scores, in place of RT-DETR's top-k selection."""
    return torch.cat([boxes, scores], dim=-1)


class _Forward:
    """Calls an Ultralytics network, and returns its one tensor of boxes or classes."""

    def __call__(self, network: Any, images: torch.Tensor) -> Outputs:
        output = network(images)
        # The later items are mask prototypes and the tensors that the training loss needs.
        while isinstance(output, tuple | list):
            output = output[0]
        return {"output": output}

    def __reduce__(self) -> tuple[Any, ...]:
        return _forward_in_worker, ()


def _forward_in_worker() -> _Forward:
    """Import Ultralytics offline in a worker, before unpickling the network imports it online."""
    import_tasks()
    return _Forward()
