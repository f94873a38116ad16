"""Causes on real models, whose libraries resize, clip and select boxes each in its own way."""

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.images import read_image


@pytest.fixture
def yolov8(optional_data):
    return dx.load_model(optional_data("models/ultralytics") / "yolov8n_int8.onnx")


@pytest.fixture
def yolox(data):
    return dx.load_model(data / "models" / "yolox-nano" / "yolox_nano.onnx")


@pytest.fixture
def tiled(data):
    return dx.load_model(data / "models" / "yolo-fastest-1.1", tiles=2)


@pytest.mark.parametrize("name", ["yolov8", "yolox", "tiled", "detr"])
def test_an_upside_down_horse_is_put_right_by_turning(request, name, photo, tmp_path):
    model, pixels = request.getfixturevalue(name), read_image(photo(214753))
    horse = next(one for one in model.detect(pixels) if one.label == "horse")
    box = np.tile(pixels.shape[1::-1], 2) - np.roll(horse.xyxy, 2)
    Image.fromarray(pixels[::-1, ::-1]).save(tmp_path / "a.png")
    [case] = dx.diagnose(
        model,
        images=tmp_path / "a.png",
        truth=[(box, "horse")],
        out=tmp_path / "run",
        types=["class", "missed"],
        explain=1,
        trials="none",
        threshold=0.8 if name == "detr" else None,  # under that, a shift alone often fixes it
        budget=24,
    ).cases
    assert (case["cause"], case["after"]["label"]) == ("turned", "horse")
    assert case["after"]["confidence"] == pytest.approx(horse.confidence, abs=0.2)
