"""Files that Ultralytics' own code writes, against the boxes that it predicts from them."""

import functools
import os
import pickle
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.core.detections import Proposals
from tests.adapters.checkpoints import PHOTO, SIDE, torch, ultralytics, write_checkpoint
from tests.adapters.contract import check_contract
from tests.probe.devices import on_device

pytestmark = pytest.mark.filterwarnings("ignore")

SUFFIXES = ("", "-seg", "-pose", "-obb")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return functools.cache(functools.partial(write_checkpoint, tmp_path_factory.mktemp("pt")))


def predict(source, image=PHOTO, **options):
    yolo = ultralytics.YOLO(source) if isinstance(source, os.PathLike) else source
    return yolo.predict(image[..., ::-1].copy(), verbose=False, conf=0.01, max_det=20, **options)[0]


def assert_own_boxes(model, results, count=15):
    theirs = (results.boxes if results.obb is None else results.obb).cpu().numpy()
    solid = (theirs.xyxy[:, 2:] > theirs.xyxy[:, :2]).all(axis=1)
    ours = model.detect(PHOTO, threshold=0.01, top=20)
    assert solid.sum() >= 3
    assert abs(len(ours) - solid.sum()) <= 2  # a near-tie may fall either way
    assert np.ptp(theirs.conf) > 1e-3
    assert np.ptp(theirs.xyxy, axis=0).min() > 5  # or any boxes would pass
    for xyxy, confidence, index in list(
        zip(theirs.xyxy[solid], theirs.conf[solid], theirs.cls[solid], strict=True)
    )[:count]:
        same = np.equal(ours.labels, results.names[int(index)])
        same &= np.abs(ours.confidence - confidence) < 1e-4
        assert np.abs(ours.xyxy[same] - xyxy).max(axis=1).min() < 0.5


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("family", ["yolov8n", "yolo11n", "yolo26n"])
def test_a_checkpoint_and_its_export_give_ultralytics_own_boxes(checkpoint, family, suffix):
    path = checkpoint(family + suffix)
    export = path.with_suffix(".onnx")
    ultralytics.YOLO(path).export(format="onnx", simplify=False)
    for source in (path, export):
        with pytest.warns(dx.Notice, match="explained") if suffix else warnings.catch_warnings():
            model = dx.load_model(source)
        assert model.class_term == "cosine"
        assert_own_boxes(model, results := predict(source))
        if source is path:
            assert_own_boxes(on_device(model), results)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"yolo26n{suffix}", {"nms": False}) for suffix in SUFFIXES),
        ("yolov8n", {"nms": True}),
        ("yolov8n-seg", {"nms": True}),
        ("yolov8n", {"dynamic": True}),
    ],
)
def test_other_exports_give_its_own_boxes(checkpoint, tmp_path, name, options):
    path = shutil.copy(checkpoint(name), tmp_path)
    export = tmp_path / f"{name}.onnx"
    ultralytics.YOLO(path).export(format="onnx", simplify=False, **options | {"conf": 0.01})
    model = dx.load_model(export)
    assert_own_boxes(model, predict(export, imgsz=SIDE))


def test_the_threshold_inside_an_export_is_lowered(checkpoint, tmp_path):
    path = shutil.copy(checkpoint("yolov8n"), tmp_path)
    high = float(predict(checkpoint("yolov8n"), rect=False).boxes.conf[2])
    export = ultralytics.YOLO(path).export(format="onnx", simplify=False, nms=True, conf=high)
    model = dx.load_model(export, layout="yolo26")
    assert model.detect(PHOTO, threshold=0).confidence.min() < high


def test_objects_modules_and_fused_heads_are_read_before_nms_and_left_alone(checkpoint):
    yolo = ultralytics.YOLO(checkpoint("yolo26n"))
    for source in (yolo, yolo.model):
        assert_own_boxes(model := dx.load_model(source), predict(yolo))
    assert not yolo.model.is_fused()
    assert "NMS at 0.7" in str(model)
    check_contract(model, PHOTO, threshold=0.01)
    yolo.model.end2end = True
    model = dx.load_model(yolo.model.fuse(verbose=False))
    assert (model.class_term, model.needs_nms) == ("cosine", False)
    assert_own_boxes(model, predict(yolo, nms=False))


def test_its_rt_detr_and_its_classifier(checkpoint):
    path = checkpoint("rtdetr-l")
    assert_own_boxes(dx.load_model(path), predict(ultralytics.RTDETR(path)), count=5)
    path = checkpoint("yolo11n-cls")
    ours, theirs = dx.load_model(path).detect(PHOTO), predict(path).probs
    np.testing.assert_allclose(ours.confidence, theirs.top5conf, rtol=1e-3)


def test_results_are_targets_and_a_functions_output(checkpoint):
    yolo = ultralytics.YOLO(checkpoint("yolov8n"))
    results = predict(yolo)
    maps = dx.explain(dx.load_model(yolo), PHOTO, targets=[results[:2]], method="box-prior")
    np.testing.assert_allclose([one.target.xyxy for one in maps], results.boxes.xyxy[:2])
    assert all(one.score > 0 for one in maps)
    with pytest.raises(dx.InputError, match="These Results are of a"):
        dx.explain(dx.load_model(yolo), PHOTO[:99], targets=results)

    def function(images):
        return yolo.predict(list(images), verbose=False, conf=0.01, max_det=20)

    with pytest.warns(dx.Notice, match="takes them for BGR"):
        dx.load_model(function)
    assert_own_boxes(dx.load_model(function, channels="bgr"), results)


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_that_carries_code_is_refused_without_running_it(checkpoint, tmp_path):
    content = torch.load(checkpoint("yolov8n"), weights_only=False)
    torch.save(content | {"extra": Intruder(tmp_path / "ran")}, path := tmp_path / "it's.pt")
    with pytest.raises(dx.InputError, match=r"was not opened.*yolo export model=.*format=onnx"):
        dx.load_model(path)
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(Intruder(tmp_path / "ran")))
    with pytest.raises(dx.InputError, match="not a checkpoint"):
        dx.load_model(tmp_path / "plain.pt")
    assert not (tmp_path / "ran").exists()
    torch.load(path, weights_only=False)["extra"].close()
    assert (tmp_path / "ran").exists()  # so the file was a real threat


def test_without_the_restricted_loader_nothing_is_unpickled(checkpoint, monkeypatch):
    path = checkpoint("yolov8n")
    monkeypatch.setattr(ultralytics.nn.tasks._SafeLoad, "SUPPORTED", False)
    monkeypatch.setattr(torch, "load", None)
    with pytest.raises(dx.InputError, match=r"no weights-only loader.*yolo export"):
        dx.load_model(path)


def test_a_real_exports_ap_is_that_of_yolo_val(optional_data, tmp_path, monkeypatch):
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)
    ppe = optional_data("ppe")
    for kind in ("images", "labels"):
        (tmp_path / "valid" / kind).mkdir(parents=True)
        for path in sorted((ppe / "valid" / kind).iterdir())[:16]:
            shutil.copyfile(path, tmp_path / "valid" / kind / path.name)
    names = list(dx.load_model(ppe / "published.onnx").labels)
    (tmp_path / "data.yaml").write_text(f"train: valid/images\nval: valid/images\nnames: {names}")
    both_scores = pytest.importorskip("scripts.check_yolo_val").both_scores
    ours, theirs = both_scores(str(tmp_path / "data.yaml"), str(ppe / "published.onnx"))
    assert ours == pytest.approx(theirs, abs=0.005)


@pytest.mark.parametrize("family", ["yolo11n", "yolo26n-seg"])
def test_a_checkpoint_gives_the_same_boxes_through_our_export(
    checkpoint, family, tmp_path, monkeypatch
):
    monkeypatch.setenv("DETEXPLAIN_HOME", str(tmp_path))
    model = dx.load_model(checkpoint(family)).for_passes(10_000)
    model.detect(PHOTO)  # the first of a shape is the check
    monkeypatch.setattr(model, "_run", None)
    assert_own_boxes(model, predict(checkpoint(family)))


def test_a_classifier_gets_the_transforms_that_it_stores(checkpoint):
    steps = pytest.importorskip("torchvision.transforms")
    yolo = ultralytics.YOLO(checkpoint("yolo11n-cls"))
    own = [
        steps.Resize((SIDE, SIDE)),
        steps.ToTensor(),
        steps.Normalize((0.5, 0.4, 0.3), (0.2,) * 3),
    ]
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var.clamp_(min=0.01)  # or another input gives one class everything
    plain = dx.load_model(yolo).detect(PHOTO)
    yolo.model.transforms = steps.Compose(own)
    ours = dx.load_model(yolo).detect(PHOTO)
    theirs = yolo.predict(PHOTO[..., ::-1].copy(), verbose=False)[0].probs.top5conf.numpy()
    np.testing.assert_allclose(ours.confidence, theirs, rtol=1e-3)
    assert not np.allclose(plain.confidence, theirs, rtol=1e-3)
    yolo.model.transforms = steps.Compose([steps.Grayscale(3), *own])
    with pytest.raises(dx.InputError, match=r"transforms of its own.*Grayscale"):
        dx.load_model(yolo)


def test_yoloe_keeps_one_class_for_a_place():
    model = dx.load_model(ultralytics.YOLOE("yoloe-11n.yaml"), size=64)
    boxes = np.array([[0, 0, 40, 40], [1, 1, 40, 40]], "f")
    proposals = Proposals(boxes, np.array([0.9, 0.8], "f"), np.eye(2, len(model.labels), dtype="f"))
    assert len(model.select(proposals, model.prepare(PHOTO))) == 1


def test_a_checkpoint_loads_with_a_quote_in_the_temporary_folder(checkpoint, tmp_path, monkeypatch):
    (folder := tmp_path / "o'neil").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert len(dx.load_model(checkpoint("yolov8n")).labels) == 80


def test_a_crowded_dataset_raises_the_cap_on_boxes_as_yolo_val_does(
    checkpoint, tmp_path, monkeypatch
):
    """The labels are 600 of the model's own boxes, so a cap of 300 would halve the AP."""
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    Image.fromarray(PHOTO[:320, :320]).save(tmp_path / "images/a.png")
    yolo = ultralytics.YOLO(checkpoint("yolov8n"))
    (tmp_path / "data.yaml").write_text(f"train: images\nval: images\nnames: {yolo.names}")
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # a download
    options = {"data": tmp_path / "data.yaml", "project": tmp_path, "plots": False, "workers": 0}
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.5 0.1 0.1")
    diagnose = functools.partial(
        dx.diagnose, checkpoint("yolov8n"), annotations=options["data"], explain=0, workers=1
    )
    diagnose(out=tmp_path / "run")
    saved = yolo.val(**options, batch=1, max_det=600, save_txt=True).save_dir
    shutil.copy(saved / "labels/a.txt", tmp_path / "labels")
    theirs = ultralytics.YOLO(checkpoint("yolov8n")).val(**options, batch=1).box.map50
    assert theirs > 0.7
    assert diagnose(out=tmp_path / "run").summary["ap50"] == pytest.approx(theirs, abs=0.01)
