"""PyTorch models that run through their ONNX export."""

import warnings

import cloudpickle
import numpy as np
import pytest

import detexplain as dx
from detexplain.adapters.detector import InputSettings
from detexplain.io.images import read_image, sample_photo

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
PHOTO, LONG = read_image(sample_photo()), 10_000


@pytest.fixture(autouse=True)
def exports(tmp_path, monkeypatch):
    monkeypatch.setenv("DETEXPLAIN_HOME", str(tmp_path))
    return lambda: list(tmp_path.glob("exports/*.onnx"))


def small_classifier(seed=0, **options):
    torch.manual_seed(seed)
    return dx.load_model(timm.create_model("test_resnet"), **options)


def scores(model):
    return model.propose(model.prepare(PHOTO).pixels[None])[0].probabilities


def test_only_a_long_job_is_exported_and_an_engine_overrides_that(exports):
    model = small_classifier()
    assert (model.for_passes(5), exports()) == (model, [])
    assert small_classifier(engine="pytorch").for_passes(LONG).engine == "pytorch"
    faster = model.for_passes(LONG)
    assert (faster.engine, faster.checksum, model.engine) == (
        "onnxruntime",
        model.checksum,
        "pytorch",
    )
    assert small_classifier(engine="onnxruntime").engine == "onnxruntime"
    assert len(exports()) == 1


def test_the_module_runs_once_for_each_size_also_in_a_worker():
    model = small_classifier()
    faster, calls = cloudpickle.loads(cloudpickle.dumps(model.for_passes(LONG))), []
    larger = faster.with_input(InputSettings(size=(192, 192)))
    faster.runner.run.module.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(3):
        np.testing.assert_allclose(scores(faster), scores(model), rtol=1e-4)
        scores(larger)
    assert (len(calls), larger.engine) == (2, "onnxruntime")


def test_the_cache_goes_by_the_weights_and_survives_damage(exports, monkeypatch):
    small_classifier(1).for_passes(LONG)
    exports()[0].write_bytes(b"half")
    assert small_classifier(1).for_passes(LONG).engine == "onnxruntime"
    monkeypatch.setattr(torch.onnx, "export", None)
    assert small_classifier(1).for_passes(LONG).engine == "onnxruntime"
    with pytest.warns(dx.Notice, match="can't be exported to ONNX, so it stays on PyTorch"):
        assert small_classifier(2).for_passes(LONG).engine == "pytorch"


def test_an_export_that_differs_on_the_users_image_is_not_used():
    class Moody(torch.nn.Module):
        """A trace keeps only the branch that its example took."""

        def forward(self, images):
            means = images.mean((2, 3))
            return means.softmax(1) if images.mean() > 0.1 else (-9 * means).softmax(1)

    options = {"layout": "classifier-0-1", "size": 32, "names": ["r", "g", "b"]}
    plain, forced = (dx.load_model(Moody(), engine=e, **options) for e in ("auto", "onnxruntime"))
    dark = np.full((32, 32, 3), (40, 10, 0), np.uint8)
    with pytest.warns(dx.Notice, match="gives other results at 32x32"):
        assert forced.detect(dark).labels == plain.detect(dark).labels == ["b", "g", "r"]
    with warnings.catch_warnings(action="error"):
        assert forced.detect(dark).labels[0] == "b"


def test_a_run_begun_on_pytorch_resumes_on_the_export(tmp_path, dataset):
    options = {
        "images": dataset["images"],
        "methods": ["hsic:budget=8"],
        "metrics": [],
        "workers": 1,
    }
    dx.sweep(small_classifier(engine="pytorch"), limit=2, out=tmp_path / "run", **options)
    run = dx.sweep(small_classifier(engine="onnxruntime"), out=tmp_path / "run", **options)
    assert run.summary["images"] == 4


def test_a_worker_places_the_module_itself(monkeypatch):
    model, asked = small_classifier(), []
    assert (model.takes_gpu, small_classifier(device="cpu").takes_gpu) == (True, False)
    sent = cloudpickle.dumps(model.for_passes(LONG))
    # The meta device stands for a GPU that only the worker has.
    monkeypatch.setattr(
        "detexplain.adapters.pytorch.module.placed",
        lambda module, device, ours: asked.append(device) or module.to("meta"),
    )
    received = cloudpickle.loads(sent)
    assert (asked, received.on_gpu, received.engine) == ([None], True, "pytorch")
    assert received.batch_size > model.batch_size


def test_torchscript_opens_as_the_refusal_advises(tmp_path):
    layers = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 2)
    traced = torch.jit.trace(torch.nn.Sequential(*layers), torch.ones(1, 3, 32, 32))
    traced.save(path := str(tmp_path / "a.pt"))
    with pytest.raises(dx.InputError, match=r"torch.jit.load\(file, map_location=DEVICE\)"):
        dx.load_model(path)
    model = dx.load_model(torch.jit.load(path, map_location="cpu"), layout="classifier", size=32)
    assert len(model.detect(PHOTO)) == 2


def test_a_module_in_half_precision_says_so():
    assert "bfloat16" in str(dx.load_model(timm.create_model("test_resnet").bfloat16()))


def test_a_cached_export_is_replaced_when_an_attribute_of_the_module_changes(exports):
    class Tempered(torch.nn.Module):
        temperature = 1.0

        def forward(self, images):
            return (images.mean((2, 3)) / self.temperature).softmax(1)

    module = Tempered()
    options = {"layout": "classifier-0-1", "size": 32, "names": ["r", "g", "b"]}
    dx.load_model(module, engine="onnxruntime", **options)
    [path] = exports()
    stale = path.read_bytes()
    module.temperature = 0.05
    with warnings.catch_warnings(action="error", category=dx.Notice):
        exported = dx.load_model(module, engine="onnxruntime", **options)
        np.testing.assert_allclose(scores(exported), scores(dx.load_model(module, **options)), 1e-4)
    assert (exported.engine, path.read_bytes() == stale) == ("onnxruntime", False)
