"""`load_model`: from whatever names a model to a detector."""

import os
import re
from pathlib import Path
from typing import Any

from detexplain.adapters.cards import Card, known_cards
from detexplain.adapters.darknet.detector import load_darknet
from detexplain.adapters.download import fetch
from detexplain.adapters.engines import ENGINES
from detexplain.core.detector import Detector
from detexplain.core.errors import InputError, check_choice, check_count, suggest
from detexplain.core.files import PathLike
from detexplain.core.frame import Size
from detexplain.core.labels import COCO_LABELS, Names

SizeLike = int | str | tuple[int, int]


def load_model(
    model: Any,
    *,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: SizeLike | None = None,
    engine: str = "auto",
) -> Detector:
    """Load a known model by its name, or a Darknet .weights file.

    cfg, names: a Darknet cfg, and a names file or list. By default, those beside the weights.
    size: the model's input, as one side, (width, height) or "WIDTHxHEIGHT".
    engine: "onnxruntime", "tensorflow", or "auto", which takes TensorFlow if that sees a GPU.
    """
    engine, sides = check_choice("engine", engine, ENGINES), _parse_size(size)
    if isinstance(model, Detector):
        if (cfg, names, size) != (None, None, None) or engine not in ("auto", model.engine):
            raise InputError("This model is already loaded. Give its options to load_model.")
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A model is a name or a path, not {type(model).__name__}.")
    cards = known_cards()
    if isinstance(model, str) and model in cards:
        if cfg is not None:
            raise InputError(f"{model} has its own cfg. To use another, give --model a file.")
        return _load_known(model, cards[model], names, sides, engine)
    weights = _find_weights(Path(model).expanduser(), list(cards))
    return load_darknet(
        weights, cfg=Path(cfg) if cfg else None, names=names, size=sides, engine=engine
    )


def _load_known(
    name: str, card: Card, names: Names | None, size: Size | None, engine: str
) -> Detector:
    if card.layout != "darknet" and engine == "tensorflow":
        raise InputError(f"{name} runs on ONNX Runtime only. Leave out --engine.")
    cfg, weights = fetch(name, [card.cfg, card.weights])
    size = size or (card.size, card.size)
    if names is None and card.names:
        names = COCO_LABELS
    detector: Detector
    if card.layout == "darknet":
        detector = load_darknet(weights, cfg=cfg, names=names, size=size, engine=engine)
    else:
        from detexplain.adapters.detr.detector import Detr

        detector = Detr(weights, cfg, names, size)
    detector.name = name
    return detector


def _find_weights(path: Path, known: list[str]) -> Path:
    if path.is_dir():
        found = sorted(entry for entry in path.iterdir() if entry.suffix.lower() == ".weights")
        if len(found) != 1:
            raise InputError(f"{path} holds {len(found)} .weights files. Give --model one file.")
        return found[0]
    if not path.exists():
        hint = "Check its path." if path.suffix else suggest(path.name, known)
        raise InputError(f"No model file or known model is called {str(path)!r}. {hint}")
    if path.suffix.lower() != ".weights":
        raise InputError(f"{path} is not a model that can be loaded. Give a .weights file.")
    return path


def _parse_size(size: SizeLike | None) -> Size | None:
    if size is None:
        return None
    sides: list[Any] = list(size) if isinstance(size, tuple | list) else [size]
    if isinstance(size, str) and re.fullmatch(r"\d{1,9}([xX]\d{1,9})?", size):
        sides = [int(side) for side in size.lower().split("x")]
    if isinstance(sides[0] if sides else "", str) or len(sides) > 2:
        raise InputError(f"size is one side or WIDTHxHEIGHT, like 416 or 640x384; not {size!r}.")
    return check_count("size", sides[0], 16, 4096), check_count("size", sides[-1], 16, 4096)
