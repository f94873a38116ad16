import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import detexplain as dx
from detexplain.core.labels import COCO_LABELS
from detexplain.data.load import choose_samples, load_dataset
from detexplain.io.names import read_names
from tests import toys


@pytest.fixture
def coco(dataset):
    return json.loads(dataset["annotations"].read_text())


@pytest.fixture
def load(dataset):
    def read(content, encoding="utf-8"):
        path = dataset["annotations"].with_name("changed.json")
        path.write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
        return load_dataset(dataset["images"], path)

    return read


def content(found):
    return [(sample.id, sample.path, sample.size, sample.truth) for sample in found.samples]


def test_the_clean_file(dataset):
    first = load_dataset(**dataset).samples[0]
    assert (first.id, first.path.name, first.size) == (1, "1.png", (224, 168))
    assert first.truth == (
        (toys.cell_box(1, 1), "red", False),
        (toys.cell_box(2, 4), "green", False),
    )


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("annotations", lambda e: {k: e[k] for k in ("image_id", "category_id", "bbox")}),
        ("annotations", lambda e: e | {"iscrowd": None, "id": 0, "segmentation": [[1, 2]]}),
        (
            "annotations",
            lambda e: {k: list(map(str, v)) if k == "bbox" else str(v) for k, v in e.items()},
        ),
        ("annotations", lambda e: e | {"category_id": float(e["category_id"])}),
        ("images", lambda e: e | {"id": f"00{e['id']}", "width": "224"}),
        ("images", lambda e: e | {"width": -1, "height": None}),
        ("images", lambda e: e | {"file_name": "C:\\data\\val\\" + e["file_name"]}),
        ("images", lambda e: e | {"file_name": "../../" + e["file_name"].upper()}),
    ],
)
def test_liberties_give_the_clean_result(coco, load, table, change):
    changed = load({**coco, table: list(map(change, coco[table]))})
    assert content(changed) == content(load(coco))
    assert changed.digest() == load(coco).digest()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_ids_from_zero_and_an_unused_parent(coco, load, encoding):
    changed = copy.deepcopy(coco)
    del changed["info"]
    changed["categories"] = [
        {"id": 7, "name": "shapes"},
        {"id": 0, "name": "red"},
        {"id": 1, "name": "green"},
    ]
    for entry in changed["annotations"]:
        entry["category_id"] -= 1
    assert content(load(changed, encoding)) == content(load(coco))


def test_no_file_is_read_from_outside_the_folder(coco, load, dataset):
    outside = dataset["images"].parent / "secret.png"
    Image.fromarray(toys.squares()).save(outside)
    coco["images"][0]["file_name"], coco["images"][1]["file_name"] = "../secret.png", str(outside)
    assert [sample.path is None for sample in load(coco).samples] == [True, True, False, False]


def test_a_base_name_is_used_only_if_it_is_unique(coco, load, dataset):
    for folder in ("a", "b"):
        (dataset["images"] / folder).mkdir()
    moved = (dataset["images"] / "1.png").rename(dataset["images"] / "a" / "1.png")
    assert load(coco).samples[0].path == moved
    (dataset["images"] / "b" / "1.png").write_bytes(moved.read_bytes())
    with pytest.raises(dx.InputError, match=r"could be a/1\.png or b/1\.png"):
        load(coco)


def test_bad_boxes_are_skipped_or_clipped_and_counted(coco, load):
    for entry, box in zip(
        coco["annotations"], ([5, 5, 0, 9], [200, -4, 50, 20], [300, 0, 9, 9]), strict=False
    ):
        entry["bbox"] = box
    first, second = (found := load(coco)).samples[:2]
    assert [(one.reason, one.count) for one in found.account.left_out + found.account.adjusted] == [
        ("with no area inside the image", 2),
        ("clipped to the image", 1),
    ]
    assert [box.xyxy for box in first.truth] == [(200, 0, 224, 16)]
    assert second.truth == ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["annotations"], "not a COCO annotation file"),
        (lambda c: c | {"annotations": [c["annotations"][0] | {"bbox": [0.1] * 4}]}, "in pixels"),
        (
            lambda c: c | {"images": [e | {"file_name": f"{e['id']}/1.png"} for e in c["images"]]},
            "holds them both",
        ),
        (lambda c: {"images": c["images"]}, "annotations: Field required"),
        (lambda c: c | {"categories": []}, r"annotations\[0\], whose category_id 1"),
        (
            lambda c: c | {"annotations": [c["annotations"][0] | {"bbox": [1, 2, "x", 4]}]},
            r"annotations\[0\].bbox\[2\]",
        ),
        (
            lambda c: c | {"images": [e | {"id": 1} for e in c["images"]]},
            "two images have the id 1",
        ),
        (
            lambda c: c | {"images": [e | {"file_name": "x.png"} for e in c["images"]]},
            "Check --images",
        ),
    ],
)
def test_bad_files_name_the_cause(coco, load, change, message):
    with pytest.raises(dx.InputError, match=message):
        load(change(coco))


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
@settings(max_examples=300)
@given(st.sampled_from(["images", "annotations", "categories"]), st.integers(0, 5), JUNK)
def test_any_edited_file_is_read_or_refused(coco, load, table, key, junk):
    changed = copy.deepcopy(coco)
    entry = changed[table][0]
    entry[list(entry)[key % len(entry)]] = junk
    try:
        outcome = load(changed).digest()
    except dx.InputError as error:
        outcome = str(error)
    assert len(outcome) == 64 or "changed.json" in outcome


def test_classes_match_by_name_and_the_rest_are_listed(coco, load):
    coco["categories"][0]["name"], coco["categories"][1]["name"] = "Dining_Table", "vert"
    found = load(coco)
    assert found.match_labels(["green", "diningtable"], {}) == {"Dining_Table": "diningtable"}
    assert "no class for 'vert'" in next(found.account.cautions())
    assert found.match_labels(["green", "dining table"], {"VERT": "green"})["vert"] == "green"


def test_darknets_names_match_all_of_cocos(data, annotations):
    found = load_dataset(data / "coco" / "val2017", annotations)
    names = read_names(data / "models" / "yolov4-tiny" / "coco.names")
    assert found.match_labels(names, {}) == dict(zip(COCO_LABELS, names, strict=True))


@pytest.mark.parametrize("drawn_upright", [True, False])
def test_exif_rotation_follows_the_boxes(toy, dataset, tmp_path, drawn_upright):
    path, exif = dataset["images"] / "1.png", Image.Exif()
    exif[0x0112] = 6
    with Image.open(path) as image:
        pixels = np.asarray(image)
    Image.fromarray(np.rot90(pixels) if drawn_upright else pixels).save(path, exif=exif)
    run = dx.sweep(toy, **dataset, out=tmp_path / "run", methods=[], metrics=[], workers=1)
    assert run.summary["detector"]["ap"] == pytest.approx(1)
    assert any("EXIF" in note for note in run.summary["notes"]) != drawn_upright


def test_a_larger_limit_keeps_the_images_of_a_smaller_one(tmp_path):
    found = load_dataset(**toys.write_dataset(tmp_path, images=20))

    def ids(*choice):
        return [sample.id for sample in choose_samples(found, *choice)]

    assert ids("all", 5, 0) == ids("all", 9, 0)[:5] != ids("all", 5, 1)
    assert sorted(ids("odd", None, 0)) == list(range(1, 21, 2))


def test_lvis_counts_no_false_alarm_where_nobody_looked(toy, coco, dataset, tmp_path):
    coco["annotations"] = [one for one in coco["annotations"] if one["category_id"] == 1]

    def false_alarms(name, **lists):
        images = [
            {"id": e["id"], "coco_url": f"http://example.org/val2017/{e['file_name']}"} | lists
            for e in coco["images"]
        ]
        dataset["annotations"].write_text(json.dumps(coco | {"images": images}))
        run = dx.diagnose(toy, **dataset, out=tmp_path / name, explain=0, workers=1)
        assert run.summary["dataset"]["format"] == "LVIS"
        return run.summary["errors_at_threshold"]["background"]

    assert false_alarms("absent", not_exhaustive_category_ids=[], neg_category_ids=[2]) > 0
    assert false_alarms("unchecked", not_exhaustive_category_ids=[], neg_category_ids=[9]) == 0
    assert false_alarms("incomplete", not_exhaustive_category_ids=[2], neg_category_ids=[2]) == 0
