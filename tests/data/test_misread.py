"""Exports that tools really write, and that a plain reading gets wrong."""

import json

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import DifficultBox, TrueBox
from detexplain.data.load import load_dataset
from detexplain.evaluation.matching import IGNORED, UNMATCHED, ScoredImage


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (2000, 100)).save(path)
        else:
            path.write_text(text)
    return folder


def boxes(annotations, images=None):
    dataset = load_dataset(images, annotations)
    return {s.name: [(*np.round(b.xyxy, 1), b.label) for b in s.truth] for s in dataset.samples}


@pytest.mark.parametrize("val", ["valid/images", "../holdout/images", "/old/set/images/val"])
def test_training_images_never_stand_for_an_absent_validation_split(tmp_path, val):
    index = f"train: images\nval: {val}\nnames: [cat]\n"
    row = "0 0.5 0.5 0.2 0.2"
    files = {"data.yaml": index, "images/a.jpg": None, "labels/a.txt": row}
    write(tmp_path / "set", files)
    with pytest.raises(dx.InputError, match=f"{val}, which is not there. Correct that path"):
        load_dataset(None, tmp_path / "set/data.yaml")
    write(tmp_path, {"new/images/b.jpg": None, "new/labels/b.txt": row})
    assert list(boxes(tmp_path / "set/data.yaml", tmp_path / "new/images")) == ["b.jpg"]


_COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [30, 40, 40, 20], "attributes": {"rotation": 90}}
    ],
}
_VOC = """<annotation><filename>a.jpg</filename><object><name>cat</name>
<bndbox><xmin>30</xmin><ymin>40</ymin><xmax>70</xmax><ymax>60</ymax></bndbox>
<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes>
</object></annotation>"""


@pytest.mark.parametrize(("name", "text"), [("a.json", json.dumps(_COCO)), ("a.xml", _VOC)])
def test_cvats_rotation_counts_in_its_other_exports(tmp_path, name, text):
    write(tmp_path, {name: text, "a.jpg": None})
    assert boxes(tmp_path / name) == {"a.jpg": [(40, 30, 60, 70, "cat")]}


def test_a_videos_frames_with_no_shape_are_backgrounds(tmp_path):
    text = """<annotations><meta><task><start_frame>0</start_frame><stop_frame>4</stop_frame>
    <frame_filter>step=2</frame_filter></task></meta><track label="cat">
    <box frame="2" outside="0" xtl="1" ytl="1" xbr="9" ybr="9"/></track></annotations>"""
    write(tmp_path, {"a.xml": text} | {f"frame_00000{n}.jpg": None for n in (0, 2, 4)})
    assert sorted(map(len, boxes(tmp_path / "a.xml").values())) == [0, 0, 1]


def test_only_a_box_that_matches_a_difficult_object_is_ignored():
    hard, plain = (
        DifficultBox((0, 0, 100, 100), "cat", True),
        TrueBox((0, 0, 100, 60), "cat", False),
    )
    xyxy = np.array([[0, 0, 100, 95], [10, 70, 30, 90], [0, 0, 100, 62]], float)
    table = DetectionTable(
        xyxy=xyxy, confidence=np.array([0.9, 0.8, 0.7]), classes=np.zeros(3, int)
    )
    assert ScoredImage([hard, plain], table, ["cat"]).matches[0].tolist() == [IGNORED, UNMATCHED, 1]


_HEADER = "file,label,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": _HEADER + 'a.jpg,cat,"200,0",10,"1500,000",50'},
        {"a.csv": _HEADER + 'a.jpg,cat,200,10,"1,500",50'},
        {"a.csv": _HEADER + "/data/local-files/?d=Users%5Cme%5Ca.jpg,cat,200,10,1500,50"},
        {"a.csv": "VALIDATION,gs://bucket/a.jpg,cat,0.1,0.1,,,0.75,0.5,,"},
        {"a.csv": "TEST;a.jpg;cat;0,1;0,1;;;0,75;0,5;;;"},
        {
            "a.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/01yrx,0.1,0.75,0.1,0.5",
            "class-descriptions-boxable.csv": "/m/01yrx,cat\n/m/0bt9lr,dog",
        },
    ],
)
def test_tables_as_tools_write_them(tmp_path, files):
    write(tmp_path, files | {"a.jpg": None})
    assert boxes(tmp_path / "a.csv") == boxes(tmp_path) == {"a.jpg": [(200, 10, 1500, 50, "cat")]}


def test_the_advice_for_a_table_with_no_header_works(tmp_path):
    row = "7,cat,a.jpg,200,10,1500,50"
    with pytest.raises(dx.InputError, match="names each of its columns in their order"):
        boxes(write(tmp_path, {"a.csv": row, "a.jpg": None}) / "a.csv")
    write(tmp_path, {"a.csv": f"number,label,file,xmin,ymin,xmax,ymax\n{row}"})
    assert boxes(tmp_path / "a.csv") == {"a.jpg": [(200, 10, 1500, 50, "cat")]}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("116,74,97,68,1,4,0,0\n", "VisDrone"),
        ("1,1,912,484,97,109,0,7,1\n", "MOT Challenge"),
        ("a.jpg 1,2,30,40,0 5,6,70,80,1\n", "keras-yolo3"),
    ],
)
def test_text_formats_that_are_not_read_are_named(tmp_path, text, name):
    write(tmp_path, {"annotations/a.txt": text, "images/a.jpg": None, "classes.txt": "cat"})
    with pytest.raises(dx.InputError, match=name):
        boxes(tmp_path)


@pytest.mark.parametrize(
    ("case", "annotations", "images", "precision"),
    [
        ("cvat-coco-rotation", "instances_default.json", 2, 1),
        ("cvat-video-empty-frames", ".", 3, 1 / 3),
        ("automl-csv", "labels.csv", 2, 1),
    ],
)
def test_real_exports(optional_data, fastest, tmp_path, case, annotations, images, precision):
    path = optional_data("../cases") / case / annotations
    summary = dx.diagnose(fastest, annotations=path, out=tmp_path, explain=0, workers=1).summary
    assert (summary["images"], summary["recall"]) == (images, 1)
    assert summary["precision"] == pytest.approx(precision)
