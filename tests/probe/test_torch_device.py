"""The device path under PyTorch against the host's, on one network and its ONNX export."""

import numpy as np
import pytest

import detexplain as dx
from detexplain.methods.table import METHODS
from tests import toys
from tests.probe.devices import assert_little_crosses, assert_same_maps, on_device

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")
IMAGE = toys.squares((1, 2, "red"), (4, 4, "green"))[:-20]
OPTIONS = {"layout": "yolov8", "names": ["red", "green"], "size": 112}


class Squares(torch.nn.Module):
    """A row for each 16 px cell, scored by how red or green it and its surroundings are."""

    most = 1024  # images that fit in its memory

    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Parameter(torch.tensor([[9.0, -7, -7], [-7, 9, -7]]))
        y, x = torch.meshgrid(*[torch.arange(7.0) * 16 + 8] * 2, indexing="ij")
        self.register_buffer("boxes", torch.stack([x, y, x * 0 + 16, x * 0 + 16]).flatten(1))

    def forward(self, images):
        if len(images) > self.most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        pool = torch.nn.functional.avg_pool2d
        colours = pool(images, 16) + pool(pool(images, 16), 3, 1, 1) / 5
        scores = torch.sigmoid(self.mix @ colours.flatten(2) - 3)
        return torch.cat([self.boxes + scores[:, :1], scores], dim=1)


@pytest.fixture(scope="module")
def on_host(tmp_path_factory):
    path = tmp_path_factory.mktemp("squares") / "squares.onnx"
    torch.onnx.export(Squares(), torch.zeros(1, 3, 112, 112), path, dynamo=False)
    return dx.load_model(path, **OPTIONS)


@pytest.mark.parametrize("method", METHODS)
def test_maps_and_metrics_equal_the_hosts(on_host, method):
    assert_same_maps(on_device(dx.load_model(Squares(), **OPTIONS)), on_host, IMAGE, method)


def test_only_a_masks_bits_go_in_and_five_numbers_a_box_come_out(monkeypatch):
    assert_little_crosses(on_device(dx.load_model(Squares(), **OPTIONS)), IMAGE, monkeypatch)


@pytest.mark.parametrize("place", [on_device, lambda model: model], ids=["device", "host"])
def test_batches_shrink_when_memory_runs_out(on_host, place):
    module, options = Squares(), {"top": 1, "method": "hsic", "budget": 19}
    module.most = 5
    model = place(dx.load_model(module, batch_size=16, **OPTIONS))
    with pytest.warns(dx.Notice, match="batches are now [84]"):
        [found] = dx.explain(model, IMAGE, **options)
    assert model.batch_size == 4
    np.testing.assert_allclose(
        found.scores, dx.explain(on_host, IMAGE, **options)[0].scores, atol=1e-5
    )


def test_a_device_that_is_not_there_is_one_message():
    assert not dx.load_model(Squares(), device="cpu", **OPTIONS).on_gpu
    with pytest.raises(dx.InputError, match="PyTorch sees no device cuda:99"):
        dx.load_model(Squares(), device="cuda:99", **OPTIONS)
    with pytest.raises(dx.InputError, match="device is auto, cpu"):
        dx.load_model(Squares(), device="gpu", **OPTIONS)


def test_a_batch_with_no_box_scores_zero_as_on_the_host():
    class Filtered(torch.nn.Module):
        def forward(self, images):
            rows = torch.tensor([[8.0, 8, 40, 40, 0.9, 0]]).expand(len(images), 1, 6)
            return rows[:, : int(images.max() > 0.5)]

    options = {"layout": "end2end", "size": 64, "names": ["a"], "batch_size": 1}
    image = toys.white(64)
    for model in (
        dx.load_model(Filtered(), **options),
        on_device(dx.load_model(Filtered(), **options)),
    ):
        [explanation] = dx.explain(model, image, method="box-prior")
        [measured] = dx.evaluate(model, image, explanation, metrics=["insertion"], steps=2)
        assert measured.insertion_curve == pytest.approx([0, 0.9, 0.9])
