import importlib.util
import json
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

import detexplain as dx
from detexplain.adapters import engines
from detexplain.io.images import read_image
from scripts.benchmarks.random_weights import write_random_weights
from tests import toys
from tests.adapters.opencv import opencv_proposals

needs_tensorflow = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow"), reason="no TensorFlow"
)
both_engines = pytest.mark.parametrize(
    "engine", ["onnxruntime", pytest.param("tensorflow", marks=needs_tensorflow)]
)
NOISE = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def convolution(filters, activation, **options):
    options = {"batch_normalize": 1, "size": 3, "pad": 1, "filters": filters} | options
    lines = [f"{key}={value}" for key, value in options.items()]
    return "\n".join(["[convolutional]", *lines, f"activation={activation}\n"])


def network(*layers):
    head = convolution(16, "linear", batch_normalize=0, size=1)
    yolo = "[yolo]\nmask=2,0\nanchors=5,9, 11,7, 20,30\nnum=3\nclasses=3\nscale_x_y=1.1\n"
    return "".join(["[net]\nwidth=96\nheight=64\nchannels=3\n", *layers, head, yolo])


def proposals(tmp_path, text, engine):
    cfg = tmp_path / "model.cfg"
    cfg.write_text(text)
    weights = write_random_weights(cfg, tmp_path / "model.weights")
    return dx.load_model(weights, engine=engine).propose(NOISE[None])[0], cfg, weights


def assert_matches_opencv(found, cfg, weights):
    xyxy, objectness, confidence = opencv_proposals(cfg, weights, NOISE)
    assert objectness.std() > 0.02  # or the weights would hide any error
    np.testing.assert_allclose(found.xyxy, xyxy, atol=0.05, rtol=1e-3)
    np.testing.assert_allclose(found.objectness, objectness, atol=1e-4)
    np.testing.assert_allclose(
        found.objectness[:, None] * found.probabilities, confidence, atol=1e-4
    )


@both_engines
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolo-fastest-1.1"])
def test_real_weights_match_the_reference_proposals(optional_data, data, name, engine):
    model = dx.load_model(data / "models" / name / f"{name}.weights", engine=engine)
    reference = json.loads(optional_data(f"reference/{name}-proposals.json").read_text())
    assert (model.engine, len(reference)) == (engine, 8)
    for file, expected in reference.items():
        frame = model.prepare(read_image(data / "coco" / "val2017" / file))
        [found] = model.propose(frame.pixels[None])
        for one in expected:
            errors = np.abs(frame.to_image(found.xyxy) - one["xyxy"]).max(axis=1)
            match = errors.argmin()
            assert errors[match] < 0.5
            assert found.objectness[match] == pytest.approx(one["objectness"], abs=1e-3)
            probability = found.probabilities[match, one["class_index"]]
            assert probability == pytest.approx(one["class_probability"], abs=1e-3)


def test_yolov4_tiny_reaches_its_ap50(tiny, coco_ap):
    assert coco_ap(tiny)["ap50"] == pytest.approx(0.433, abs=0.005)


@both_engines
@pytest.mark.parametrize("name", ["yolov4", "yolov4-csp", "yolov3", "yolov3-tiny"])
def test_official_cfgs_with_random_weights_match_opencv(data, tmp_path, name, engine):
    cfg = data / "models" / "cfg" / f"{name}.cfg"
    gain = {"yolov3": 0.8, "yolov3-tiny": 1.0}.get(name, 1.1)
    weights = write_random_weights(cfg, tmp_path / "random.weights", gain)
    model = dx.load_model(weights, cfg=cfg, names=range(80), size=(96, 64), engine=engine)
    assert_matches_opencv(model.propose(NOISE[None])[0], cfg, weights)
    weights.unlink()


@both_engines
def test_every_common_layer_matches_opencv(tmp_path, engine):
    text = network(
        convolution(8, "mish", stride=2),
        convolution(8, "swish", groups=2),
        convolution(16, "relu", groups=8, size=5),
        "[route]\nlayers=-1\ngroups=2\ngroup_id=1\n",
        "[shortcut]\nfrom=-4\nactivation=leaky\n",
        convolution(8, "logistic", size=1),
        "[sam]\nfrom=-2\n",
        "[maxpool]\nsize=2\nstride=2\n[maxpool]\nsize=2\nstride=1\n[maxpool]\nsize=3\nstride=2\n",
        "[upsample]\nstride=2\n[route]\nlayers=-1,7\n",
        convolution(8, "tanh"),
    )
    assert_matches_opencv(*proposals(tmp_path, text, engine))


@needs_tensorflow
def test_the_engines_agree_on_layers_that_opencv_lacks(tmp_path):
    text = network(
        convolution(6, "relu6", stride=2),
        "[dropout]\nprobability=.5\n",
        convolution(8, "silu", dilation=2),
        "[shortcut]\nfrom=-2\n[avgpool]\n",
        convolution(8, "logistic", size=1),
        "[scale_channels]\nfrom=-3\n",
    )
    ours, theirs = (
        proposals(tmp_path, text, engine)[0] for engine in ("onnxruntime", "tensorflow")
    )
    assert ours.objectness.std() > 0.01
    for name in ("xyxy", "objectness", "probabilities"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, rtol=1e-4)


def test_letterbox_keeps_proportions_and_maps_boxes_back(toy_weights, tmp_path):
    (tmp_path / "boxed.cfg").write_text(toys.SQUARE_CFG.replace("[net]", "[net]\nletter_box=1"))
    image = np.zeros((96, 224, 3), np.uint8)  # halved, then 32 px down
    image[32:64, 64:96, 0] = 255
    model = dx.load_model(toy_weights, cfg=tmp_path / "boxed.cfg")
    assert model.detect(image, threshold=0.9).xyxy.tolist() == [[64, 32, 96, 64]]
    assert (model.prepare(image).pixels[:32] == 128).all()


@needs_tensorflow
def test_the_keras_model_saves_and_loads_without_custom_objects(tmp_path):
    text = network(
        convolution(8, "mish", stride=2), "[maxpool]\nsize=5\n[route]\nlayers=-1\ngroups=2\n"
    )
    found, _, weights = proposals(tmp_path, text, "onnxruntime")
    dx.load_model(weights).to_keras().save(tmp_path / "yolo.keras")
    rows = engines.import_keras().saving.load_model(tmp_path / "yolo.keras")(NOISE[None] / 255)[0]
    np.testing.assert_allclose(rows[:, 5:], found.probabilities, atol=1e-4)
    np.testing.assert_allclose(rows[:, :2] - rows[:, 2:4] / 2, found.xyxy[:, :2], atol=1e-3)


@needs_tensorflow
@pytest.mark.parametrize(("gpus", "expected"), [([], "onnxruntime"), (["GPU:0"], "tensorflow")])
def test_auto_takes_tensorflow_only_if_it_sees_a_gpu(toy_weights, monkeypatch, gpus, expected):
    engines.import_keras()
    monkeypatch.setattr(
        sys.modules["tensorflow"],
        "config",
        SimpleNamespace(list_physical_devices=lambda kind: gpus),
    )
    assert dx.load_model(toy_weights).engine == expected


def test_a_missing_extra_gives_its_install_command(toy_weights, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(dx.InputError, match=r'pip install "\.\[tensorflow\]"'):
        dx.load_model(toy_weights, engine="tensorflow")


def test_detect_imports_nothing_slow(toy_weights, dataset):
    code = (
        "import sys, detexplain as dx; assert dx.load_model(sys.argv[1], engine='onnxruntime')"
        ".detect(sys.argv[2]); print(*sys.modules)"
    )
    arguments = [sys.executable, "-c", code, toy_weights, dataset["images"] / "1.png"]
    loaded = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert {"scipy", "matplotlib", "keras", "requests"} & set(loaded) == set()


@pytest.mark.parametrize("folder", ["there", "missing"])
def test_loading_leaves_no_temporary_file_and_needs_none(tmp_path, monkeypatch, folder):
    (tmp_path / "there").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    text = network(convolution(64, "leaky", stride=4), convolution(64, "leaky"))
    assert_matches_opencv(*proposals(tmp_path, text, "onnxruntime"))
    assert list((tmp_path / "there").iterdir()) == []


@needs_tensorflow
def test_a_keras_that_cannot_start_does_not_stop_auto(toy_weights, monkeypatch):
    engines.import_keras()
    monkeypatch.setenv("KERAS_BACKEND", "tensorfow")
    with pytest.warns(dx.Notice, match="Keras can't start"):
        assert dx.load_model(toy_weights).engine == "onnxruntime"
    with pytest.raises(dx.InputError, match="KERAS_BACKEND is 'tensorfow'"):
        dx.load_model(toy_weights, engine="keras")
