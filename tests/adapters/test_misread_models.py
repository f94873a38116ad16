"""Exports whose input or output is not what it seems."""

import json

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.adapters.batching import out_of_memory
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.processor_config import read_processor
from detexplain.adapters.tensors.preparation import IMAGENET, InputForm, Preparation
from detexplain.core.backend import NUMPY
from detexplain.data_checks.coarse_scores import coarse_score_findings
from detexplain.io.names import read_names


@pytest.mark.parametrize("path", ["moths/models", "ppe"])
@pytest.mark.parametrize("layout", [None, "yolov5", "yolov8"])
def test_scores_that_are_quantised_with_the_boxes_are_named(optional_data, path, layout):
    with pytest.raises(dx.InputError, match=r"quantised together.*Export it again"):
        dx.load_model(optional_data(path) / "published-broken.onnx", layout=layout)


def test_few_values_are_a_finding_and_many_are_none():
    confidences = np.random.default_rng(0).random(300)
    [finding] = coarse_score_findings(np.ceil(8 * confidences) / 8)
    assert (finding.kind, finding.figures["values"]) == ("broken-export", 8)
    assert not list(coarse_score_findings(np.ceil(255 * confidences) / 255))
    assert not list(coarse_score_findings(confidences[:20]))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("table", [{}, IMAGENET])
def test_pixels_are_divided_as_libraries_divide_them(channels_last, table):
    pixels = np.arange(768).reshape(1, 16, 16, 3).astype(np.uint8)
    preparation = Preparation(**table)
    ours = preparation.tensor(NUMPY, pixels, (16, 16), InputForm(channels_last=channels_last))
    mean, deviation = np.float32(preparation.mean), np.float32(preparation.deviation)
    expected = (pixels.astype(np.float32) / 255 - mean) / deviation
    np.testing.assert_array_equal(
        ours, expected if channels_last else expected.transpose(0, 3, 1, 2)
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [("0 cat\n1 big dog\n", ("cat", "big dog")), ("1 euro\n2 euro\n", ("1 euro", "2 euro"))],
)
def test_teachable_machines_numbers_are_no_part_of_a_name(tmp_path, text, names):
    (tmp_path / "labels.txt").write_text(text)
    assert read_names(tmp_path / "labels.txt") == names


def brightness_classifier(path, activation="Identity"):
    """Its classes are dark and light, for values from -1 to 1."""
    graph = Graph()
    means = graph.op(
        "ReduceMean", graph.input("pixel_values", [1, 3, 16, 16]), axes=[2, 3], keepdims=0
    )
    logits = graph.op(activation, graph.op("MatMul", means, np.array([[-2.0, 2.0]] * 3)))
    path.write_bytes(graph.serialize([logits]))
    return path


def test_a_diagnosis_finds_a_classifiers_range_of_values(tmp_path):
    for number in range(40):
        name, level = ("dark", 20 + number) if number % 2 else ("light", 190 + number)
        (tmp_path / "images" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (level,) * 3).save(tmp_path / "images" / name / f"{number}.png")
    path = brightness_classifier(tmp_path / "a.onnx", "Softmax")
    options = {"layout": "classifier-0-255", "names": ["dark", "light"], "explain": 0, "workers": 1}
    run = dx.diagnose(
        path, images=tmp_path / "images", out=tmp_path / "run", trials="all", **options
    )
    first = run.summary["findings"][0]
    assert (first["kind"], "wrong range of values" in first["text"]) == ("setting", True)


def test_a_multi_label_export_gets_a_sigmoid_and_a_bare_crop_size_is_read(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(brightness_classifier(tmp_path / "model.onnx"))
    model.graph.node[-1].output[0] = model.graph.output[0].name = "logits"
    onnx.save(model, tmp_path / "model.onnx")
    config = {"problem_type": "multi_label_classification", "id2label": {0: "dark", 1: "light"}}
    settings = {"size": 16, "do_center_crop": True, "crop_size": 16}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    found = dx.load_model(tmp_path / "model.onnx").detect(np.full((16, 16, 3), 51, np.uint8))
    assert found.confidence == pytest.approx(1 / (1 + np.exp([-1.2, 1.2])), abs=1e-5)
    assert read_processor(settings, classifier=True)[1] == (16, 16)


@pytest.mark.parametrize(
    "text",
    ["GET was unable to find an engine to execute this computation", "Invalid buffer size: 9 GB"],
)
def test_other_words_for_running_out_of_memory(text):
    assert out_of_memory(RuntimeError(text))
