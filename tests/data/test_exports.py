"""Folders as tools lay them out, and the account of what was used."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import detexplain as dx
from detexplain.data.load import load_dataset

ROW = "0 .5 .5 .5 .5"
BOX = (((10, 5, 30, 15), "cat", False),)
VOC = (
    "<annotation><filename>stale.jpg</filename><object><name>cat</name><bndbox><xmin>10</xmin>"
    "<ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox></object></annotation>"
)
LABELME = json.dumps({"shapes": [{"label": "cat", "points": [[30, 15], [10, 5]]}]})
CSV = "filename,width,height,class,xmin,ymin,xmax,ymax\n{},40,20,cat,10,5,30,15"


def coco(name):
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 10]}
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": name}],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": [box],
        }
    )


def cvat(*images):
    shape = '<box label="cat" xtl="15" ytl="0" xbr="25" ybr="20" rotation="90"/>'
    return (
        "<annotations>"
        + "".join(f"<image {one}>{shape}</image>" for one in images)
        + "</annotations>"
    )


def lay_out(root, files):
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 20)).save(path) if text is None else path.write_text(text)
    return root


def yolo(*pairs):
    return {name: text for image, label in pairs for name, text in ((image, None), (label, ROW))}


ULTRALYTICS = yolo(
    ("images/train/t.jpg", "labels/train/t.txt"), ("images/val/v.jpg", "labels/val/v.txt")
)
# For each export: its files, and what a user may point at. The val split's image is v.jpg.
EXPORTS = {
    "Ultralytics": (
        ULTRALYTICS
        | {
            "pets.yaml": "path: /x/pets\ntrain: images/train\n"
            "val: [images/val]\ntest:\nnames:\n  0: cat",
            "labels/val.cache": "",
        },
        [".", "pets.yaml", "labels", "labels/val"],
    ),
    "Ultralytics, with its data elsewhere": (
        {f"sets/pets/{name}": text for name, text in ULTRALYTICS.items()}
        | {"cfg/a.yaml": "path: ../sets/pets\ntrain: images/train\nval: images/val\nnames: [cat]"},
        ["cfg/a.yaml"],
    ),
    "Roboflow YOLO": (
        yolo(
            ("train/images/t.jpg", "train/labels/t.txt"),
            ("valid/images/v.jpg", "valid/labels/v.txt"),
        )
        | {
            "data.yaml": "train: ../train/images\nval: ../valid/images\n"
            "test: ../test/images\nnames: ['cat']",
            "README.roboflow.txt": "Pets",
        },
        [".", "data.yaml", "valid", "valid/labels"],
    ),
    "Roboflow Darknet": (
        yolo(("train/t.jpg", "train/t.txt"), ("valid/v.jpg", "valid/v.txt"))
        | {"valid/_darknet.labels": "cat"},
        [".", "valid"],
    ),
    "Roboflow COCO": (
        {
            "train/t.jpg": None,
            "valid/v.jpg": None,
            "train/_annotations.coco.json": coco("t.jpg"),
            "valid/_annotations.coco.json": coco("v.jpg"),
        },
        [".", "valid", "valid/_annotations.coco.json"],
    ),
    "Roboflow CSV": (
        {
            "train/t.jpg": None,
            "valid/v.jpg": None,
            "train/_annotations.csv": CSV.format("t.jpg"),
            "valid/_annotations.csv": "v.jpg,10,5,30,15,cat",
        },
        ["."],
    ),
    "COCO": (
        {"train2017/v.jpg": None, "val2017/v.jpg": None}
        | {
            f"annotations/{name}2017.json": coco("v.jpg")
            for name in ("instances_train", "instances_val", "captions_val")
        },
        [".", "annotations", "annotations/instances_val2017.json"],
    ),
    "CVAT for YOLO": (
        yolo(
            ("obj_train_data/t.jpg", "obj_train_data/t.txt"),
            ("obj_valid_data/v.jpg", "obj_valid_data/v.txt"),
        )
        | {
            "obj.names": "cat",
            "obj.data": "classes = 1\ntrain = data/train.txt\nvalid = data/valid.txt\n"
            "names = data/obj.names",
        }
        | {"train.txt": "data/obj_train_data/t.jpg", "valid.txt": "data/obj_valid_data/v.jpg"},
        [".", "obj.data", "valid.txt", "obj.names"],
    ),
    "CVAT's project": (
        {"images/Train/t.jpg": None, "images/Validation/v.jpg": None}
        | {
            "annotations.xml": cvat(
                'name="t.jpg" subset="Train"', 'name="v.jpg" subset="Validation"'
            )
        },
        [".", "annotations.xml"],
    ),
    "Darknet": (
        yolo(("obj/t.jpg", "obj/t.txt"), ("obj/v.jpg", "obj/v.txt"))
        | {
            "a.names": "cat",
            "a.data": "train=a.txt\nvalid=b.txt\nnames=a.names",
            "a.txt": "C:\\darknet\\obj\\t.jpg",
            "b.txt": "C:\\darknet\\obj\\v.jpg",
        },
        ["a.data", "b.txt"],
    ),
    "VOC": (
        {
            "JPEGImages/t.jpg": None,
            "JPEGImages/v.jpg": None,
            "Annotations/t.xml": VOC,
            "Annotations/v.xml": VOC,
        }
        | {
            "ImageSets/Main/train.txt": "t",
            "ImageSets/Main/val.txt": "v",
            "ImageSets/Main/cat_val.txt": "v 1",
            "labelmap.txt": "cat:::",
        },
        [".", "ImageSets/Main/val.txt"],
    ),
    "Label Studio": (
        yolo(("images/v.jpg", "labels/0a1b2c3d-v.txt"))
        | {"classes.txt": "cat", "notes.json": '{"categories": [], "info": {}}'},
        [".", "labels", "classes.txt"],
    ),
    "labelImg": (yolo(("v.jpg", "V.JPG.TXT")) | {"classes.txt": "cat", "._v.txt": "\0"}, ["."]),
    "LabelMe": ({"v.jpg": None, "v.json": LABELME}, [".", "v.json"]),
}


@pytest.mark.parametrize(
    ("tool", "given"), [(tool, one) for tool, (_, ways) in EXPORTS.items() for one in ways]
)
@pytest.mark.parametrize("relative", [False, True])
def test_an_export_is_read_as_it_lies(tmp_path, monkeypatch, tool, given, relative):
    root = lay_out(tmp_path / "a" / "export", EXPORTS[tool][0])
    monkeypatch.chdir(root)
    [sample] = (dataset := load_dataset(None, Path(given) if relative else root / given)).samples
    assert (sample.path.name, sample.truth[0].xyxy) == ("v.jpg", pytest.approx(BOX[0][0]))
    assert "train" not in str(sample.path.resolve().relative_to(root)).lower()
    assert [one for one in dataset.account.cautions() if "another task" not in one] == []


@pytest.mark.parametrize(
    "tool",
    ["Ultralytics", "Roboflow YOLO", "Roboflow COCO", "CVAT for YOLO", "CVAT's project", "VOC"],
)
def test_a_split_is_chosen(tmp_path, tool):
    root = lay_out(tmp_path, EXPORTS[tool][0])
    assert [one.path.name for one in load_dataset(None, root, split="train").samples] == ["t.jpg"]
    with pytest.raises(dx.InputError, match=r"no split 'dev'.*train, val"):
        load_dataset(None, root, split="dev")


@pytest.mark.parametrize("annotations", [".", "pets.yaml", "labels"])
@pytest.mark.parametrize(
    ("images", "found"),
    [("images", "v"), ("images/val", "v"), ("images/train", "t"), ("images/train/t.jpg", "t")],
)
def test_given_images_are_never_replaced_by_a_splits(tmp_path, annotations, images, found):
    root = lay_out(tmp_path, EXPORTS["Ultralytics"][0])
    [sample] = load_dataset(root / images, root / annotations).samples
    assert (sample.path.stem, sample.truth) == (found, BOX)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"annotations": [{"result": []}]}]', "Label Studio's own JSON"),
        ("a.json", '[{"image": "v.jpg", "annotations": [{"coordinates": {}}]}]', "Create ML"),
        ("v.txt", "Car 0 0 -1.5 10 5 30 15 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n", "KITTI"),
        ("a.zip", "PK\x03\x04", "Unpack it"),
        (
            "a.csv",
            'image,label,bbox\nv.jpg,cat,"[1, 2, 3, 4]"',
            "one column, bbox.*Write the boxes",
        ),
        ("a.csv", "image_id,PredictionString\nv.jpg,cat 1 2 3 4", "one column, predictionstring"),
        ("a.csv", 'annotation_id,image,label\n1,v.jpg,"[{""x"": 1}]"', "Label Studio's own CSV"),
        ("a.csv", 'filename,region_shape_attributes\nv.jpg,"{""x"":1}"', "VGG Image Annotator's"),
        ("a.csv", "filename,cat,dog\nv.jpg,0,1", "a column of 0 and 1 for each class"),
        ("a.json", '[{"name": "v.jpg", "labels": [{"box2d": {}, "score": 1}]}]', "BDD100K.*CSV"),
        ("a.json", '[{"image_id": 1, "score": 1}]', "as --predictions"),
        ("a.manifest", '{"source-ref": "s3://b/v.jpg", "job": {"annotations": []}}', "SageMaker"),
        (
            "v.xml",
            '<!DOCTYPE annotation [<!ENTITY a "cat">]>' + VOC.replace("cat", "&a;"),
            "entities",
        ),
        ("v.xml", VOC + " " * (16 << 20), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_other_files_are_named(tmp_path, name, text, message):
    root = lay_out(tmp_path, {"v.jpg": None, name: text})
    for path in (root, root / name):
        with pytest.raises(dx.InputError, match=message):
            load_dataset(None, path)


def test_mostly_unpaired_labels_stop_the_run(tmp_path):
    pairs = [(f"images/{n}.jpg", f"labels/{n if n < 3 else f'frame{n}'}.txt") for n in range(8)]
    with pytest.raises(
        dx.InputError, match=r"5 of 8 images .* would mislead.*5 label files with no image"
    ):
        load_dataset(None, lay_out(tmp_path, yolo(*pairs) | {"classes.txt": "cat"}))


@pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
def test_the_account_comes_first_and_stays_in_the_summary_and_the_page(toy_weights, tmp_path, cli):
    files = yolo(("images/1.jpg", "labels/1.txt"), ("images/2.jpg", "labels/lost.txt")) | {
        "data.yaml": "nc: 2"
    }
    command = (
        "diagnose",
        "--model",
        toy_weights,
        "--annotations",
        lay_out(tmp_path / "data", files),
        "--explain",
        0,
    )
    code, output, error = cli(*command, "--out", tmp_path / "run", "--json", "--workers", 1)
    sentence = "1 label file with no image of its name"
    assert code == 0
    assert error.index("Data: YOLO. 2 images") < error.index(sentence) < error.index("Planned")
    assert json.loads(output)["dataset"]["classes"] == {"class_0": "red"}
    for name in ("summary.json", "summary.md", "report.html"):
        assert sentence in (tmp_path / "run" / name).read_text()
    (tmp_path / "data" / "data.yaml").write_text("names: [cat]")
    code, _, error = cli(*command, "--out", tmp_path / "other")
    assert (code, "No class name of the dataset matches" in error) == (2, True)


CHANGES = st.lists(
    st.tuples(
        st.integers(0, 99), st.sampled_from(["remove", "upper", "rename", "move", "copy", "prefix"])
    ),
    max_size=3,
)


@settings(max_examples=150)
@given(st.sampled_from([(".txt", ROW), (".xml", VOC), (".json", LABELME)]), CHANGES)
def test_what_is_used_and_what_is_reported_is_all_that_is_there(form, changes):
    suffix, text = form
    with tempfile.TemporaryDirectory() as folder:
        files = {f"images/a{n}.jpg": None for n in range(8)} | {
            f"labels/a{n}{suffix}": text for n in range(8)
        }
        root = lay_out(Path(folder, "x", "y"), files | {"classes.txt": "cat"})
        for number, (index, change) in enumerate(changes):
            paths = sorted(path for path in root.glob("*/**/*") if path.is_file())
            path = paths[index % len(paths)]
            names = {
                "upper": path.name.upper(),
                "rename": f"b{number}{path.suffix}",
                "prefix": f"0123abcd-{path.name}",
            }
            (moved := path.parent / names.get(change, f"sub{number}/{path.name}")).parent.mkdir(
                exist_ok=True
            )
            if change == "remove":
                path.unlink()
            elif moved != path:
                (shutil.copy if change == "copy" else shutil.move)(path, moved)
        dataset = load_dataset(root / "images", root)
        account = dataset.account
        for what, used, place in (
            ("image", len(dataset.samples), "images"),
            ("label file", account.label_files, "labels"),
        ):
            there = sum(path.is_file() for path in (root / place).rglob("*"))
            assert used + sum(one.count for one in account.left_out if one.what == what) == there
        assert (
            account.boxes
            == sum(len(sample.truth) for sample in dataset.samples)
            >= account.label_files
        )
