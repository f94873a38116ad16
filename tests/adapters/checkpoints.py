"""Ultralytics checkpoints with random weights. Importing this skips a test that lacks them."""

import os

import numpy as np
import pytest

from detexplain.core.frame import letterbox
from detexplain.io.images import read_image, sample_photo

torch = pytest.importorskip("torch")
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
ultralytics = pytest.importorskip("ultralytics")

PHOTO = read_image(sample_photo())[90:433]
SIDE = 160


def write_checkpoint(folder, name, classes=None):
    """Settled batch norms make the boxes depend on the image."""
    torch.manual_seed(0)
    yolo = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
    if classes:
        yolo.model = type(yolo.model)(f"{name}.yaml", nc=classes, verbose=False)
    for key, layer in yolo.model.named_modules():
        layer.momentum = 1.0
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.fill_(0.3)  # or rounding errors grow from layer to layer
        if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            layer.bias.data.fill_(-4 if "cv3" in key else 2)  # few boxes, each with an area
        if (
            isinstance(layer, torch.nn.Conv2d)
            and key[:-4].endswith("cv2")
            and layer.bias is not None
        ):
            layer.bias.data -= torch.arange(len(layer.bias)) % (len(layer.bias) // 4)  # DFL's bins
    whole = read_image(sample_photo())
    crops = [
        letterbox(x, (SIDE, SIDE), 114).pixels for x in (PHOTO, PHOTO[::-1], whole, whole[:512])
    ]
    with torch.no_grad():
        yolo.model.train()(torch.tensor(np.array(crops)).permute(0, 3, 1, 2) / 255)
    yolo.model.eval()
    yolo.ckpt = {"train_args": {"imgsz": SIDE, "task": yolo.task}}
    yolo.save(folder / f"{name}.pt")
    return folder / f"{name}.pt"
