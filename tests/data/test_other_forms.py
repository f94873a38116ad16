"""YOLO text labels, class folders and label tables."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import detexplain as dx
from detexplain.data.load import load_dataset
from detexplain.io.images import read_image, upright_size
from tests import toys


@pytest.fixture
def yolo(dataset):
    root = dataset["images"].parent
    (root / "labels").mkdir()
    for entry in json.loads(dataset["annotations"].read_text())["annotations"]:
        x, y, width, height = np.divide(entry["bbox"], [224, 168] * 2)
        with (root / "labels" / f"{entry['image_id']}.txt").open("a", newline="\r\n") as file:
            print(
                entry["category_id"] - 1,
                *np.round([x + width / 2, y + height / 2, width, height], 6),
                file=file,
            )
    return root


@pytest.mark.parametrize(
    ("name", "text", "given_as"),
    [
        ("data.yaml", "nc: 2\nnames: ['red', 'green']", "data.yaml"),
        ("data.yaml", "names:\n  1: green\n  0: red\ndownload: !!python/name:os.abort", "labels"),
        ("obj.names", "red\ngreen\n", "obj.names"),
        ("labels/classes.txt", "red\ngreen\n", "labels"),
    ],
)
def test_yolo_labels_give_the_coco_forms_result(dataset, yolo, name, text, given_as):
    (yolo / name).write_text(text, "utf-8-sig")
    found = load_dataset(dataset["images"], yolo / given_as)
    assert found.digest() == load_dataset(**dataset).digest()


def test_outlines_become_boxes_and_a_missing_file_means_no_object(dataset, yolo):
    (yolo / "data.yaml").write_text("names: [no, 7]")
    (yolo / "labels" / "1.txt").write_text("0 0.25 0.5 0.5 0.25 0.75 0.75\n\n")
    (yolo / "labels" / "2.txt").unlink()
    first, second = load_dataset(dataset["images"], yolo / "data.yaml").samples[:2]
    assert (first.truth, second.truth) == ((((56, 42, 168, 126), "no", False),), ())


@pytest.mark.parametrize(
    "line",
    ["0 32 48 64 72", "2 .5 .5 .1 .1", "0 0,5 0,5 0,1 0,1", "0 nan .5 .1 .1"],
)
def test_a_bad_label_line_is_skipped_and_named(dataset, yolo, line):
    (yolo / "data.yaml").write_text("names: [red, green]")
    (yolo / "labels" / "3.txt").write_text(f"\n{line}")
    [skipped] = load_dataset(dataset["images"], yolo / "labels").account.left_out
    assert "3.txt, line 2" in skipped.example
    (yolo / "labels" / "3.txt").write_text(f"\n{line}" * 9)
    with pytest.raises(dx.InputError, match=r"Too little .*3\.txt, line 2"):
        load_dataset(dataset["images"], yolo / "labels")


@pytest.mark.parametrize(
    "row",
    [
        "0 .5 .5 .5 .5 0.93",
        "red .5 .5 .5 .5  # checked",
        "0.0\t.5 .5 .5 .5 0.93 17",
        "0 .5 .5 .5 .5 .4 .4 2 0 0 0 .6 .6 1 .5 .5 2",
        "0 .5 .5 .5 .5 .4 .4 .91 .6 .4 .8 .5 .7 .75",
        "0 .5 .5 .5 .5 .4 .4 .6 .4 .5 .5 .4 .6 .6 .6",
        "0 .5 .5 .5 .5 -1 -1 -1 -1",
        "0 .25 .5 .5 .25 .75 .5 .5 .75",
        "0 .25 .25 .75 .25 .75 .75 .25 .75 0.9",
        "0 .5 .75 .25 .6 .3 .3 .5 .25 .75 .4",
    ],
)
def test_every_form_of_row_gives_its_box(dataset, yolo, row):
    (yolo / "data.yaml").write_text("names: [red, green]")
    (yolo / "labels" / "1.txt").write_text(row)
    assert load_dataset(None, yolo).samples[0].truth == (((56, 42, 168, 126), "red", False),)


@given(
    st.text("01 .-\ne[]:{}#&*names", max_size=30), st.sampled_from(["data.yaml", "labels/1.txt"])
)
def test_any_edited_yolo_file_is_read_or_refused(dataset, yolo, junk, name):
    (yolo / "data.yaml").write_text("names: [red, green]")
    (yolo / name).write_text(junk)
    try:
        assert len(load_dataset(dataset["images"], yolo / "data.yaml").samples) == 4
    except dx.InputError as error:
        assert str(yolo) in str(error)  # noqa: PT017


@pytest.fixture
def classes(tmp_path):
    for folder, colour in (("red", "red"), ("green", "green"), ("green", "red")):
        (tmp_path / "images" / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(toys.squares((3, 3, colour))).save(
            tmp_path / "images" / folder / f"{colour}.png"
        )
    return tmp_path / "images"


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nred/red.png,red\ngreen.png,green\ngreen/red.png,green\n",
        "n; Class ;Image\r\n1;red;red\\red.png\r\n;;\r\n"
        '2; "green";green.png\r\n3;green;green/red.png',
    ],
)
def test_a_label_table_equals_class_folders(classes, tmp_path, table):
    (tmp_path / "a.csv").write_text(table, "utf-8-sig", newline="")
    assert (
        load_dataset(classes, tmp_path / "a.csv").digest()
        == load_dataset(classes, None, True).digest()
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("green.png,green", "no file column"),
        ("file,label\ngreen.png", "line 2"),
        ("file,label\ngreen.png,a\ngreen.png,b", "another label"),
    ],
)
def test_a_bad_label_table(classes, tmp_path, table, message):
    (tmp_path / "a.csv").write_text(table)
    with pytest.raises(dx.InputError, match=message):
        load_dataset(classes, tmp_path / "a.csv")


def test_a_classifier_is_swept_like_a_detector(classes, tmp_path):
    model = dx.load_model(
        lambda images: images[..., :2].mean(axis=(1, 2)) / 2, names=["red", "green"], size=56
    )
    run = dx.sweep(
        model, images=classes, out=tmp_path / "run", methods=["hsic"], budget=100, workers=1
    )
    assert run.summary["detector"] == {"accuracy": pytest.approx(2 / 3)}
    assert run.summary["boxes"] == 3
    [one] = run.explanations("green/green.png")["hsic"]
    assert toys.inside(toys.peak(one), toys.cell_box(3, 3))


def test_keypoints_are_no_outline_and_rival_names_files_are_refused(dataset, yolo):
    (yolo / "data.yaml").write_text("kpt_shape: [2, 2]\nnames: [red, green]")
    (yolo / "labels" / "1.txt").write_text("0 .5 .5 .5 .5 .45 .45 .55 .55")
    assert load_dataset(dataset["images"], yolo / "labels").samples[0].truth[0].xyxy == (
        56,
        42,
        168,
        126,
    )
    (yolo / "coco.names").write_text("person\nbicycle")
    assert "coco.names has others" in load_dataset(None, yolo / "labels").account.readings[0]
    (yolo / "data.yaml").unlink()
    (yolo / "obj.names").write_text("red\ngreen")
    with pytest.raises(dx.InputError, match="may each name the classes"):
        load_dataset(dataset["images"], yolo / "labels")


def test_linked_class_folders_are_followed_once(classes, tmp_path):
    before = load_dataset(classes, None, True).digest()
    (classes / "red").symlink_to((classes / "red").rename(tmp_path / "elsewhere"))
    (classes / "green" / "loop").symlink_to(classes)
    assert load_dataset(classes, None, True).digest() == before


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_the_size_from_a_header_is_that_of_the_upright_image(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = 6
    Image.fromarray(toys.squares()).save(path, exif=exif)
    assert upright_size(path) == read_image(path).shape[1::-1] == (168, 224)
