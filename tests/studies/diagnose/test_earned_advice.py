"""Advice must follow from the run's own evidence, and bad labels must be told from a bad model."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from tests.studies.diagnose import blobs
from tests.studies.diagnose.test_first_finding import altered, printed

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
BOTTLES = [(60, 108, 122, 312), (288, 108, 346, 314), (508, 108, 572, 316)]


def test_letterboxing_is_advised_and_called_better_on_frames_of_one_video(optional_data, tmp_path):
    video = cv2.VideoCapture(str(optional_data("video") / "bottles.mp4"))
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "bottle"}]}
    (tmp_path / "frames").mkdir()
    for number in range(148):
        frame = video.read()[1]
        if number % 5 == 0:
            cv2.imwrite(str(tmp_path / f"frames/{number}.png"), frame)
            coco["images"].append({"id": number, "file_name": f"{number}.png"})
            for x0, y0, x1, y1 in BOTTLES:
                box = [x0, y0, x1 - x0, y1 - y0]
                coco["annotations"].append({"image_id": number, "category_id": 1, "bbox": box})
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    model = optional_data("models/yolo-fastest-1.1")
    inputs = {"images": tmp_path / "frames", "annotations": tmp_path / "coco.json"}
    inputs |= {"explain": 0, "workers": 1}
    before = dx.diagnose(model, **inputs, out=tmp_path / "a", trials="resize,channels,size")
    assert "--resize letterbox" in before.summary["findings"][0]["action"]
    assert before.summary["ap50_interval"] == [None, None]
    after = dx.diagnose(model, **inputs, out=tmp_path / "b", resize="letterbox")
    assert dx.compare(before, after, out=tmp_path / "c").summary["verdict"] == "better"


def test_one_typed_box_gets_its_own_story(tmp_path):
    box = (60, 50, 100, 100)
    Image.fromarray(blobs.scene((box, "red"), ((146, 108, 156, 118), "sticker"))).save(
        tmp_path / "a.png"
    )
    run = dx.diagnose(
        blobs.detector(), images=tmp_path / "a.png", truth=[(box, "red")], out=tmp_path / "run"
    )
    first = run.summary["findings"][0]
    assert first["kind"] == "wrong-class"
    assert "blue" in first["text"]
    assert run.cases[0]["outcome"] in printed(run)
    assert run.summary["label_review"] == []


def kinds(run):
    return [finding["kind"] for finding in run.summary["findings"]]


def test_a_class_that_nobody_labelled_is_no_false_alarm(tmp_path):
    scenes = blobs.mixed_scenes(30)
    inputs = blobs.write_dataset(tmp_path, scenes, [objects[:1] for objects in scenes])
    run = dx.diagnose(blobs.detector(), **inputs, explain=0)
    assert "unlabelled-class" in kinds(run)
    assert "false-alarms" not in kinds(run)


def test_another_rule_for_drawing_boxes_is_one_finding(optional_data, tmp_path):
    ppe = optional_data("ppe")
    [model] = [path for path in ppe.rglob("*.onnx") if "broken" not in path.name]
    run = dx.diagnose(model, annotations=ppe / "data.yaml", out=tmp_path, explain=0, workers=1)
    assert [kinds(run).count(kind) for kind in ("boxing-rule", "unlabelled-class")] == [1, 1]
    [unlabelled] = [f for f in run.summary["findings"] if f["kind"] == "unlabelled-class"]
    assert "ladder" in [label.lower() for label in unlabelled["classes"]]


def test_false_alarms_beside_objects_of_their_class_are_not_to_be_trained_away(tmp_path):
    ghosts = np.array([[x, 120, x + 15, 140] for x in (5, 30, 55)])
    model = altered(lambda b, s: (np.vstack([b, ghosts]), np.vstack([s, [[0.9, 0]] * 3])))
    run = dx.diagnose(model, **blobs.write_dataset(tmp_path, blobs.mixed_scenes(30)), explain=0)
    [finding] = [f for f in run.summary["findings"] if f["kind"] == "false-alarms"]
    assert "label" in finding["action"]
    assert "as backgrounds" not in finding["action"]


def test_stricter_nms_is_not_advised_once_it_was_tried_in_vain(tmp_path):
    """The second box is so small that no NMS takes it for the first."""

    def with_inner_boxes(boxes, scores):
        inner = boxes + np.outer(boxes[:, 2] - boxes[:, 0], [0.3, 0.3, -0.3, -0.3])
        return np.vstack([boxes, inner]), np.vstack([scores, scores])

    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(30))
    run = dx.diagnose(altered(with_inner_boxes), **inputs, explain=1, budget=8, trials="nms")
    assert run.summary["trials"]
    assert run.summary["findings"]
    assert [f for f in run.summary["findings"] if "--nms-iou" in f["action"]] == []


def test_two_runs_at_different_thresholds_differ_in_that(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(30)) | {"explain": 0}
    model = altered(lambda boxes, scores: (boxes, scores / 2))
    low = dx.diagnose(model, **inputs)
    high = dx.diagnose(model, **inputs | {"out": tmp_path / "b"}, threshold=0.6)
    change = dx.compare(low, high, out=tmp_path / "c")
    assert change.summary["verdict"] == "worse"
    assert "--threshold (0.3 in A, 0.6 in B)" in printed(change)


def test_a_trial_that_has_run_on_only_some_images_says_so_until_it_is_finished(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(12)) | {"explain": 0}

    def open_lines(**options):
        checked = dx.diagnose(blobs.detector(), **inputs, **options).summary["checked"]
        return [line["text"] for line in checked if "have run on only" in line["text"]]

    assert open_lines(limit=8, trials="channels") == []
    [line] = open_lines(trials="none")
    assert "only 8. --trials channels finishes them" in line
    assert open_lines(trials="channels") == []
