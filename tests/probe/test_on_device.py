"""The device's masking and scoring against the NumPy path, on Keras's current backend."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import detexplain as dx
from detexplain.core.errors import Notice
from detexplain.core.partition import grid_partition
from detexplain.methods.table import METHODS
from detexplain.perturb.masks import CellMasks, RankMasks, SoftMasks
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from scripts.benchmarks.random_weights import write_random_weights
from tests import toys
from tests.adapters.test_darknet_engines import NOISE, convolution, network
from tests.probe.devices import assert_little_crosses, assert_same_maps, on_device

BACKEND = os.environ.get("KERAS_BACKEND", "tensorflow")
pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("keras") and importlib.util.find_spec(BACKEND)), reason="no Keras"
)
SQUARES = toys.squares((1, 2, "red"), (4, 4, "green"))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """One letterboxed network with random weights, on ONNX Runtime and on Keras."""
    cfg = tmp_path_factory.mktemp("random") / "model.cfg"
    layers = (
        convolution(8, "mish", stride=2),
        "[maxpool]\nsize=3\nstride=2\n",
        convolution(8, "leaky", groups=8, stride=2),
    )
    cfg.write_text(network(*layers).replace("[net]", "[net]\nletter_box=1"))
    weights = write_random_weights(cfg, cfg.with_suffix(".weights"))
    return [dx.load_model(weights, names=list("abc"), engine=e) for e in ("onnxruntime", "keras")]


def masks_of(kind, size):
    rng = np.random.default_rng(0)
    if kind == "soft":
        return SoftMasks(size, 4, 8, rng)
    if kind in ("shown", "hidden"):
        ranks = rng.permutation(size[0] * size[1]).astype(np.int32).reshape(size[::-1])
        return RankMasks(ranks, 400 * np.arange(8, dtype=np.int32), show=kind == "shown")
    levels = rng.random((8, 12), np.float32)
    return CellMasks(
        grid_partition(size, 4, 3), (levels < 0.5 if kind == "bits" else levels).__getitem__
    )


@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        ("bits", "black"),
        ("levels", "blur"),
        ("soft", "grey"),
        ("shown", "blur"),
        ("hidden", "black"),
    ],
)
def test_readings_equal_the_hosts(pair, monkeypatch, kind, fill):
    image = NOISE[:, :55]
    found = pair[0].detect(image, threshold=0)
    targets = [
        found[0],
        dx.Target(found[1].xyxy, "b"),
        dx.Target(found[2].xyxy, "a", versus="c"),
        dx.Target((900, 900, 910, 910), "a"),
    ]
    host, device = (Probe(ModelImage(model, image), targets, fill) for model in pair)
    masks = masks_of(kind, host.frame.size)
    expected = host.run(masks, 7, first=1).values
    assert (expected[:, :3, :4].std(axis=0) > 1e-4).all()  # or any masks would pass
    assert expected[..., 4].any()
    monkeypatch.setattr(pair[1], "propose", None)  # no proposal may come back to the host
    np.testing.assert_allclose(device.run(masks, 7, first=1).values, expected, atol=2e-4)
    assert device.passes == 7
    assert sys.modules["keras"].backend.backend() == BACKEND
    assert dx.load_model(pair[1], engine="keras") is pair[1]


@pytest.fixture
def keras_toy(toy_weights):
    return dx.load_model(toy_weights, engine="keras", batch_size=16)


@pytest.mark.parametrize("method", METHODS if BACKEND == "tensorflow" else ["hsic-search"])
def test_maps_and_metrics_equal_the_hosts(toy, keras_toy, method):
    assert_same_maps(keras_toy, toy, SQUARES, method)


def test_a_users_keras_model_takes_the_same_path(toy, monkeypatch):
    model = on_device(dx.load_model(toy.to_keras(), names=toy.labels))
    assert_same_maps(model, toy, SQUARES, "drise")
    assert_little_crosses(model, SQUARES, monkeypatch)


def limit_memory(model, images):
    """Fails as the backend does when a batch has more than `images`. Gives the sizes tried."""
    forward, sizes = model.device.forward, []

    def limited(pixels):
        sizes.append(len(pixels))
        if len(pixels) > images:
            pixels = (
                pixels * model.device.backend.ones((1 << 24, 1 << 24), dtype=pixels.dtype)[0, 0]
            )
        return forward(pixels)

    model.device.forward = limited
    return sizes


def test_the_batch_is_halved_until_it_fits_and_no_pass_is_lost(toy, keras_toy):
    sizes, options = limit_memory(keras_toy, 5), {"top": 1, "method": "hsic", "budget": 19}
    with pytest.warns(Notice, match="batches are now [84]"):
        [found] = dx.explain(keras_toy, SQUARES, **options)
    assert max(sizes) > 5
    assert sum(size for size in sizes if size <= 5) == 19 + 1  # one is on the image as it is
    assert (found.passes, keras_toy.batch_size) == (19, 4)
    np.testing.assert_allclose(
        found.scores, dx.explain(toy, SQUARES, **options)[0].scores, atol=1e-5
    )


def test_kerass_global_settings_do_not_reach_the_network(toy, keras_toy):
    config = sys.modules["keras"].config
    config.set_image_data_format("channels_first")
    config.set_dtype_policy("mixed_float16")
    try:
        found = keras_toy.detect(SQUARES)
        assert config.dtype_policy().name == "mixed_float16"
    finally:
        config.set_image_data_format("channels_last")
        config.set_dtype_policy("float32")
    np.testing.assert_allclose(found.confidence, toy.detect(SQUARES).confidence, atol=1e-6)


def test_no_room_for_one_image_is_one_message(keras_toy):
    limit_memory(keras_toy, 0)
    with pytest.raises(dx.InputError, match="One image does not fit"):
        keras_toy.detect(SQUARES)


def test_other_errors_are_not_taken_for_a_lack_of_memory(keras_toy):
    keras_toy.device.forward = lambda pixels: 1 / 0
    with pytest.raises(ZeroDivisionError):
        keras_toy.detect(SQUARES)


def test_nan_on_the_device_is_reported(keras_toy):
    probe = Probe(ModelImage(keras_toy, SQUARES), keras_toy.detect(SQUARES))
    forward, spoiled = keras_toy.device.forward, np.ones(49, np.float32)
    spoiled[30] = np.nan
    keras_toy.device.forward = lambda x: replace(
        forward(x), objectness=forward(x).objectness * keras_toy.device.backend.send(spoiled)
    )
    with pytest.raises(dx.InputError, match="NaN"):
        probe.run(masks_of("bits", probe.frame.size), 2)


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_on_another_backend(backend):
    """Keras takes its backend once a process, so this file runs again in a new one."""
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    command = [sys.executable, "-m", "pytest", "-q", "-n0", __file__, "-k", "not another_backend"]
    run = subprocess.run(
        command, env=os.environ | {"KERAS_BACKEND": backend}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[:2000]
    assert "skipped" not in run.stdout
