"""The files that Ultralytics itself writes, against its in-memory boxes scored as a live model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.images import read_image
from tests.adapters.checkpoints import PHOTO, SIDE, ultralytics, write_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore")
FILES = ("a/1.png", "a/2.png", "b/3.png", "b/4.png")  # in subfolders, which `val` flattens
OPTIONS = {"conf": 0.006, "max_det": 12, "imgsz": SIDE, "verbose": False}
SAVED = {"save_txt": True, "save_conf": True}
TRACKER = """\
tracker_type: bytetrack
track_high_thresh: 0.006
track_low_thresh: 0.001
new_track_thresh: 0.006
track_buffer: 30
match_thresh: 0.99
fuse_score: False
"""


def boxes_of(result, *, outlines):
    """Rows of corners, confidence and class. A segmenter's text holds its outlines alone."""
    boxes = (result.boxes if result.obb is None else result.obb).cpu().numpy()
    rows = np.column_stack([boxes.xyxy, boxes.conf, boxes.cls])
    if not (outlines and result.masks):
        return rows
    drawn = [(row, points) for row, points in zip(rows, result.masks.xy) if len(points) >= 3]  # noqa: B905
    return np.reshape([[*p.min(axis=0), *p.max(axis=0), *row[4:]] for row, p in drawn], (-1, 6))


@pytest.fixture(scope="module", params=["", "-seg", "-pose", "-obb"])
def project(request, tmp_path_factory):
    """A checkpoint, and a dataset whose labels are every second one of its own boxes."""
    root = tmp_path_factory.mktemp("project")
    weights = write_checkpoint(root, f"yolov8n{request.param}", classes=2)
    yolo = ultralytics.YOLO(weights)
    for number, name in enumerate(FILES):
        image, label = root / "images" / name, (root / "labels" / name).with_suffix(".txt")
        image.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PHOTO[:320, 3 * number : 3 * number + 320]).save(image)
        [result] = yolo.predict(image, **OPTIONS)
        if result.keypoints is not None:
            result.keypoints.data = result.keypoints.data.clone().clip(0, 319)
        result[::2].save_txt(label)
    index = f"train: images\nval: images\nkpt_shape: [17, 3]\nnames: {yolo.names}"
    pose = request.param == "-pose"
    (root / "data.yaml").write_text(index if pose else index.replace("kpt_shape: [17, 3]\n", ""))
    (root / "tracker.yaml").write_text(TRACKER)
    return weights


def assert_scored_alike(weights, predictions, results, *, outlines):
    root, names = weights.parent, ultralytics.YOLO(weights).names
    by_pixels = {
        read_image(root / "images" / name).tobytes(): boxes_of(results[name], outlines=outlines)
        for name in results
    }

    def replay(images):
        found = [by_pixels.get(image.tobytes(), np.zeros((0, 6))) for image in images]
        return [(rows[:, :4], rows[:, 4], rows[:, 5].astype(int)) for rows in found]

    inputs = {"annotations": root / "data.yaml", "explain": 0, "workers": 1, "progress": False}
    shutil.rmtree(root / "runs", ignore_errors=True)
    model = dx.load_model(replay, names=names, nms_iou=1)
    live = dx.diagnose(model, **inputs, out=root / "runs/live").summary
    stored = dx.diagnose(predictions=predictions, **inputs, out=root / "runs/stored").summary
    assert live["ap50"] > 0.05
    assert stored["ap50"] == pytest.approx(live["ap50"], abs=0.005)
    assert stored["ap"] == pytest.approx(live["ap"], abs=0.005)
    assert not any("usual way" in note for note in stored["notes"])


@pytest.mark.parametrize("mode", ["predict", "track"])
def test_predict_and_track(project, mode, tmp_path):
    options = OPTIONS | SAVED | {"project": tmp_path}
    if mode == "track":
        pytest.importorskip("lap")
        options |= {"tracker": project.parent / "tracker.yaml", "persist": True}
    source = str(project.parent / "images/**/*.png")
    results = getattr(ultralytics.YOLO(project), mode)(source, **options)
    boxes = results[0].boxes if results[0].obb is None else results[0].obb
    assert boxes.is_track == (mode == "track")
    by_name = dict(zip(FILES, results, strict=True))
    assert_scored_alike(project, Path(results[0].save_dir), by_name, outlines=True)


def test_val_as_text_and_as_json(project, tmp_path, monkeypatch):
    results, save_txt = {}, ultralytics.engine.results.Results.save_txt

    def spy(result, file, **options):
        results[Path(file).stem.replace("_", "/") + ".png"] = result
        return save_txt(result, file, **options)

    monkeypatch.setattr(ultralytics.engine.results.Results, "save_txt", spy)
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # a download
    options = OPTIONS | SAVED | {"save_json": True, "plots": False, "workers": 0, "rect": False}
    yolo = ultralytics.YOLO(project)
    folder = yolo.val(data=project.parent / "data.yaml", project=tmp_path, **options).save_dir
    assert_scored_alike(project, folder / "labels", results, outlines=True)
    assert_scored_alike(project, folder / "predictions.json", results, outlines=False)


def test_rows_with_no_confidence_are_refused_with_the_flag_that_adds_it(project, tmp_path):
    source = str(project.parent / "images/**/*.png")
    results = ultralytics.YOLO(project).predict(source, **OPTIONS, save_txt=True, project=tmp_path)
    inputs = {"predictions": results[0].save_dir, "annotations": project.parent / "data.yaml"}
    with pytest.raises(dx.InputError, match="save_conf=True"):
        dx.diagnose(**inputs, out=tmp_path / "run")


def test_a_classifiers_rows_give_its_accuracy(tmp_path):
    weights = write_checkpoint(tmp_path, "yolov8n-cls")
    yolo = ultralytics.YOLO(weights)
    for number in range(6):
        image = Image.fromarray(PHOTO[:, 30 * number :])
        best = yolo.predict(image, verbose=False)[0].probs.top5[number % 3 == 0]
        (folder := tmp_path / "data" / yolo.names[best]).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"photo{number}.png")
    source = str(tmp_path / "data/*/*.png")
    results = yolo.predict(source, verbose=False, save_txt=True, project=tmp_path)
    inputs = {"images": tmp_path / "data", "explain": 0, "workers": 1}
    live = dx.diagnose(weights, **inputs, out=tmp_path / "live").summary
    stored = dx.diagnose(predictions=results[0].save_dir, **inputs, out=tmp_path / "stored").summary
    assert stored["accuracy"] == live["accuracy"] == pytest.approx(4 / 6)
