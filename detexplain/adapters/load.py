"""Defines `load_model`, which turns a name, a path or a Python object into a `Detector`.

Each adapter is imported only when a model needs it.
"""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from detexplain.adapters.cards import Download, known_cards, read_card
from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.download import fetch
from detexplain.adapters.engines import ENGINES
from detexplain.adapters.function import load_function, with_decoder
from detexplain.adapters.request import Request, SizeLike, parse_device, parse_layout, parse_size
from detexplain.adapters.source import Source
from detexplain.adapters.tensors.decoding import Decoding
from detexplain.adapters.tensors.detector import TensorModel
from detexplain.adapters.tensors.layouts import Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tiles import Tiled
from detexplain.core.errors import (
    InputError,
    check_choice,
    check_count,
    check_fraction,
    require,
    suggest,
)
from detexplain.core.labels import COCO_LABELS
from detexplain.io.files import PathLike
from detexplain.io.levels import parse_levels
from detexplain.io.names import Names
from detexplain.io.validation import validate

_SUFFIXES = (".weights", ".onnx", ".keras", ".h5", ".tflite", ".pt", ".toml")
_MAX_TILES = 8
_DETR = "detr-resnet"  # a card's layout for DETR weights, whose ONNX graph we build ourselves


def load_model(
    model: Any,
    *,
    cfg: PathLike | None = None,
    names: Names | None = None,
    layout: str | None = None,
    size: SizeLike | None = None,
    batch_size: int | None = None,
    engine: str = "auto",
    resize: str | None = None,
    channels: str | None = None,
    tiles: int | None = None,
    nms_iou: float | None = None,
    max_detections: int | None = None,
    levels: str | tuple[float, float] | None = None,
    device: str | None = None,
    decode: Callable[..., Any] | None = None,
) -> Detector:
    """Load a detector or a classifier. What the options leave out is inferred where that is safe.

    Args:
        model: A known name; a .weights, .onnx, .pt, .tflite, .keras or .toml file; a SavedModel or
            transformers folder; "hf:owner/name"; an Ultralytics or Keras model; a PyTorch module;
            or a function of images.
        cfg: A Darknet cfg. By default, the one beside the weights.
        names: Class names, as a file or a list. For OWL-ViT, the prompts.
        layout: How to prepare the input and read the output, such as "yolov8".
        size: The model's input, as one side, (width, height) or "WIDTHxHEIGHT".
        batch_size: Images in one call of the model.
        engine: "onnxruntime"; for a PyTorch model, "pytorch"; for Darknet, "keras" or "tensorflow".
            With "auto", a long job runs a PyTorch model on a CPU through its ONNX export, and
            Darknet runs on Keras if that sees a GPU.
        resize: "stretch" or "letterbox", in place of the model's own way.
        channels: "rgb" or "bgr", the order in which the model gets them.
        tiles: Also run on this many overlapping tiles along each side, for small objects.
        nms_iou: The overlap at which NMS drops the weaker of two boxes of one class.
        max_detections: The most boxes of one image.
        levels: For thermal and other 16-bit images: the (low, high) values that become black and
            white, or "auto" for each image's own least and most.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, the best there is.
        decode: For a head that no layout reads: a function of one image's outputs, by name, and the
            input's (width, height), which returns boxes in the input's pixels and their scores.

    Returns:
        A model with `name`, `labels` and `detect`. Printing it shows what was inferred.

    Examples:
        >>> model = dx.load_model("yolov4-tiny", engine="onnxruntime")
        >>> model.engine
        'onnxruntime'
    """
    request = Request(
        cfg=Path(cfg) if cfg else None,
        names=names,
        layout=parse_layout(layout),
        size=parse_size(size),
        batch_size=None if batch_size is None else check_count("batch_size", batch_size, 1, 1024),
        engine=check_choice("engine", engine, ENGINES),
        resize=resize and check_choice("resize", resize, ("stretch", "letterbox")),
        channels=channels and check_choice("order of channels", channels, ("rgb", "bgr")),
        device=parse_device(device),
        decode=decode,
    )
    tiles = None if tiles is None else check_count("tiles", tiles, 1, _MAX_TILES)
    nms_iou = None if nms_iou is None else check_fraction("nms_iou", nms_iou)
    if max_detections is not None:
        max_detections = check_count("max_detections", max_detections, 1)
    level_range = parse_levels(levels)

    detector = _load(model, request)
    if detector is model and (tiles or level_range or max_detections or nms_iou is not None):
        detector = copy.copy(detector)  # leave the caller's detector unchanged
    if nms_iou is not None:
        detector.nms_iou = nms_iou
    detector.max_detections = max_detections or detector.max_detections
    detector.levels = level_range or detector.levels
    if tiles and tiles != detector.tiles:
        if detector.tiles > 1:
            raise InputError(f"{detector.name} is already tiled. Load it again for other tiles.")
        detector = Tiled(detector, tiles)
    if names is not None:
        is_file = isinstance(names, str | os.PathLike)
        names = os.fspath(names) if is_file else list(detector.labels)  # type: ignore[arg-type]
    options = {
        "cfg": cfg and os.fspath(cfg),
        "names": names,
        "layout": layout,
        "size": request.size and "{}x{}".format(*request.size),
        "batch_size": request.batch_size,
        "engine": None if engine == "auto" else engine,
        "resize": resize,
        "channels": channels,
        "tiles": tiles,
        "nms_iou": nms_iou,
        "max_detections": max_detections,
        "levels": list(level_range) if isinstance(level_range, tuple) else level_range,
        "device": request.device,
    }
    is_named = isinstance(model, str | os.PathLike) and decode is None
    detector.source = Source(
        str(model) if is_named else detector.source.model,
        detector.source.options | {k: v for k, v in options.items() if v is not None},
    )
    return detector


def _load(model: Any, request: Request) -> Detector:
    """Load a Python object, an "hf:" repository, a known name or a path, without tiling."""
    if not isinstance(model, str | os.PathLike):
        return _as_detector(_load_object(model, request), request)
    if isinstance(model, str) and model.startswith("hf:"):
        return _as_detector(_load_pretrained(model.removeprefix("hf:"), request), request)
    known = known_cards().get(model) if isinstance(model, str) else None
    return _as_detector(_load_path(known or Path(model).expanduser(), request), request)


def _as_detector(loaded: Detector | Runner, request: Request) -> Detector:
    """Wrap a runner in a detector, with the user's decoder if any. A detector passes through."""
    if isinstance(loaded, Detector):
        return loaded
    if request.decode is not None:
        loaded = with_decoder(loaded, request.decode, request)
    model = TensorModel(loaded, request)
    return model.for_passes(1) if request.engine == "onnxruntime" else model


def _load_pretrained(source: str | Path, request: Request) -> Runner:
    """Load a transformers or timm model from the Hugging Face hub or from a folder."""
    require("torch", "torch")
    from detexplain.adapters.pytorch.hub import load_pretrained

    return load_pretrained(source, request)


def _load_ultralytics(model: Any, request: Request) -> Detector | Runner:
    """Load an Ultralytics model from a .pt file, a `YOLO` object or the module inside one."""
    if isinstance(model, Path):
        from detexplain.adapters.ultralytics.checkpoint import read_checkpoint

        network, trained_with = read_checkpoint(model)
        settings = {"imgsz": trained_with.get("imgsz")}
        name = model.stem
    elif hasattr(model, "overrides"):
        if isinstance(model.model, str | Path):  # this YOLO object wraps an exported file
            return _load_path(Path(model.model), request)
        network = model.model
        settings = model.overrides
        name = Path(model.model_name).stem
    else:
        arguments = getattr(model, "args", {})
        size = arguments.get("imgsz") if hasattr(arguments, "get") else None
        network = model
        settings = {"imgsz": size}
        name = type(model).__name__
    from detexplain.adapters.ultralytics.module import network_runner

    return network_runner(network, name, settings, request)


def _load_object(model: Any, request: Request) -> Detector | Runner:
    """Load a detector, a framework's model, a (module, processor) pair or a function."""
    if isinstance(model, Detector):
        options = ("cfg", "names", "layout", "size", "batch_size", "device", "decode")
        request.refuse("A model that is already loaded", *options, engine=model.engine)
        if request.resize or request.channels:
            return model.with_input(InputSettings(resize=request.resize, channels=request.channels))
        return model
    model, processor = model if isinstance(model, tuple) and len(model) == 2 else (model, None)
    # The packages of the model's classes identify its framework without importing any framework.
    packages = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    if "keras" in packages:
        from detexplain.adapters.tensorflow_models import load_keras

        return load_keras(model, request)
    if "ultralytics" in packages:
        return _load_ultralytics(model, request)
    if "torch" in packages:
        from detexplain.adapters.pytorch.load import load_module

        return load_module(model, request, processor)
    if callable(model):
        return load_function(model, request)
    raise InputError(
        "A model is a name, a path, a Keras model, a PyTorch module or a function, not "
        f"{type(model).__name__}."
    )


def _load_path(path: Path, request: Request) -> Detector | Runner:
    """Load a folder, or a file with the adapter that its suffix calls for."""
    if not path.exists():
        hint = "Check its path." if path.suffix else suggest(path.name, known_cards())
        hub = f" For the hub, write hf:{path}." if len(path.parts) == 2 else ""
        raise InputError(f"No model file or known model is called {str(path)!r}. {hint}{hub}")
    if path.is_dir():
        return _load_folder(path, request)
    match path.suffix.lower():
        case ".toml":
            return _load_card(path, request)
        case ".weights":
            from detexplain.adapters.darknet.detector import load_darknet

            return load_darknet(path, request)
        case ".onnx":
            from detexplain.adapters.onnx_file import load_onnx

            return load_onnx(path, request)
        case ".keras" | ".h5":
            from detexplain.adapters.tensorflow_models import load_keras

            return load_keras(path, request)
        case ".tflite":
            from detexplain.adapters.tflite import load_tflite

            return load_tflite(path, request)
        case ".pt" | ".pth":
            return _load_ultralytics(path, request)
    if path.name in ("saved_model.pb", "model.safetensors"):
        return _load_folder(path.parent, request)
    raise InputError(f"{path} is not a model. Give a folder, or one of: {', '.join(_SUFFIXES)}.")


def _load_folder(path: Path, request: Request) -> Detector | Runner:
    """Load a SavedModel, a transformers or timm folder, or the only model file in a folder."""
    for folder in (path, path / "saved_model"):
        if (folder / "saved_model.pb").is_file():
            from detexplain.adapters.tensorflow_models import load_saved_model

            return load_saved_model(folder, request)
    if (path / "config.json").is_file():
        return _load_pretrained(path, request)
    model_files = [
        entry
        for entry in path.iterdir()
        if entry.suffix.lower() in _SUFFIXES[:-1] and entry.is_file()
    ]
    # A checkpoint or a TFLite file beside another format is most likely its source or its copy.
    model_files = [
        entry for entry in model_files if entry.suffix.lower() not in (".pt", ".tflite")
    ] or model_files
    if len(model_files) != 1:
        raise InputError(f"{path} holds {len(model_files)} model files. Give --model one file.")
    return _load_path(model_files[0], request)


def _load_card(path: Path, request: Request) -> Detector:
    """Load the model that a card describes. The user's options override the card's values."""
    card = read_card(path)
    if isinstance(card.weights, str) and card.weights.lower().endswith(".toml"):
        raise InputError(f"{path}: weights must be a model, not another card.")
    validate(Preparation, card.input, f"{path}, [input]")
    layout = None if card.layout in ("darknet", _DETR) else parse_layout(card.layout)
    if card.output and not (layout or request.layout):
        layout = Layout(
            path.name, Preparation(), validate(Decoding, card.output, f"{path}, [output]")
        )
    downloaded = fetch(path.stem, card.downloads)

    def located(entry: Download | str) -> Path:
        if isinstance(entry, Download):
            return downloaded[entry.file]
        return path.parent / Path(entry).expanduser()

    names: Names | None = COCO_LABELS if card.names == "coco" else card.names
    if request.names is not None:
        names = request.names
    elif isinstance(names, str):
        names = located(names)
    request = replace(
        request,
        cfg=request.cfg or (located(card.cfg) if card.cfg else None),
        names=names,
        layout=request.layout or layout,
        size=request.size or parse_size(card.size),
        batch_size=request.batch_size or card.batch_size,
        input=card.input,
        output=card.output,
    )
    if card.layout == _DETR and request.cfg:
        from detexplain.adapters.detr.detector import load_detr

        detector = _as_detector(load_detr(located(card.weights), request.cfg, request), request)
    else:
        detector = _as_detector(_load_path(located(card.weights), request), request)
    if path.stem != "model":  # the weights' own name says more than that
        detector.name = path.stem
    return detector
