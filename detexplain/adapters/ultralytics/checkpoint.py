"""Opens a .pt file through Ultralytics' weights-only loader.

That loader builds Ultralytics' own layers, and runs no other code from the file.
"""

import inspect
import shlex
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

from detexplain.adapters.ultralytics.importing import import_tasks
from detexplain.core.errors import InputError, first_line, require

_LARGEST_PICKLE = 16 << 20  # bytes to search; the tensors are stored outside the pickle


def read_checkpoint(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a checkpoint's network, and the arguments that it was trained with."""
    _check_origin(path)
    export = (
        "If you trust the file, export it where it was trained, with `yolo export "
        f"model={shlex.quote(str(path))} format=onnx`, and give the .onnx."
    )
    try:
        tasks = import_tasks()
    except InputError as error:
        raise InputError(f"{error} Or: {export}") from error
    torch = require("torch", "ultralytics")
    # Without either of these, Ultralytics would unpickle the file in the plain way.
    restricted = getattr(getattr(tasks, "_SafeLoad", None), "SUPPORTED", False)
    if not (restricted and "safe_only" in inspect.signature(tasks.torch_safe_load).parameters):
        raise InputError(
            f"This Ultralytics or PyTorch has no weights-only loader for {path}. Upgrade both. "
            f"Or: {export}"
        )
    try:
        # Ultralytics takes only names that end in .pt. Its downloader, which every path goes
        # through, strips quotes from the path and fetches files whose names it knows.
        no_download = patch("ultralytics.utils.downloads.attempt_download_asset", str)
        with tempfile.TemporaryDirectory() as folder, no_download:
            copy = shutil.copyfile(path, Path(folder, "checkpoint.pt"))
            content, _ = tasks.torch_safe_load(copy, safe_only=True)
    except Exception as error:  # from the unpickler, or any layer
        raise InputError(
            f"{path} holds more than Ultralytics' own layers and weights, or is damaged, so it "
            f"was not opened. {export} ({first_line(error.__cause__ or error)})"
        ) from error
    network = content.get("ema") or content.get("model")
    # A network that NVIDIA's Model Optimizer quantised needs that library to be rebuilt.
    if not isinstance(network, torch.nn.Module) or content.get("modelopt"):
        raise InputError(f"{path} holds no plain Ultralytics network. {export}")
    return network, dict(content.get("train_args") or {})


def _check_origin(path: Path) -> None:
    """Raise an error with advice unless the file is a checkpoint of the ultralytics package.

    The pickle is searched as bytes for module names, and is not unpickled.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            with archive.open(next(name for name in names if name.endswith("data.pkl"))) as file:
                pickled = file.read(_LARGEST_PICKLE)
    except (OSError, zipfile.BadZipFile, StopIteration) as error:
        raise InputError(
            f"{path} is damaged, or is not a checkpoint of PyTorch 1.6 or later. Download or save "
            "it again."
        ) from error
    quoted = shlex.quote(str(path))
    if any(name.endswith("constants.pkl") for name in names):
        raise InputError(
            f"{path} is TorchScript, which holds code. Give the model's .pt or .onnx. Or, if you "
            "trust it, open it with torch.jit.load(file, map_location=DEVICE), and pass the module "
            "to load_model with layout= and size=."
        )
    if b"ultralytics" not in pickled and b"models.yolo" not in pickled:
        raise InputError(
            f"{path} is a pickle that is not from Ultralytics, so it is not opened. Build the "
            "module in Python, load these weights into it, and pass it to load_model."
        )
    if b"models.yolo\n" in pickled and b"ultralytics.nn" not in pickled:
        raise InputError(
            f"{path} is from the YOLOv5 or YOLOv7 repository, and needs its code. In a clone of "
            f"that repository, run `python export.py --weights {quoted} --include onnx` (for "
            "YOLOv7, --grid in place of --include onnx), and give the .onnx."
        )
