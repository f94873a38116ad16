"""Small inputs that were once misread or refused, each with its right result."""

import json

import pytest

import detexplain as dx
from detexplain.io.images import read_image


@pytest.fixture(scope="module")
def cases(optional_data):
    return optional_data("../cases")


@pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
@pytest.mark.parametrize("with_images", [True, False])
@pytest.mark.parametrize(
    ("case", "annotations", "images", "note"),
    [
        ("avif-skipped", "labels", 3, None),
        ("box-csv", "boxes.csv", 2, None),
        ("coco-null-category", "instances.json", 2, "1 box with no class"),
        ("cvat-xml", "annotations.xml", 2, None),
        ("export-root/export", ".", 2, None),
        ("label-file-unpaired", "labels", 2, None),
        ("labelme-json", "images", 2, None),
        ("landmark-rows", "data.yaml", 2, "a box and then keypoints"),
        ("stale-classes-txt", "labels", 2, "classes.txt has others"),
        ("voc-xml", "Annotations", 2, None),
        ("yaml-split-ignored", "data.yaml", 1, None),
        ("yaml-split-ignored", "val.txt", 1, None),
    ],
)
def test_datasets(cases, fastest, tmp_path, case, annotations, images, note, with_images):
    if "avif" in case:
        pytest.importorskip("pillow_heif")
    where = {
        "annotations": cases / case / annotations,
        "images": cases / case / "images" if with_images else None,
    }
    summary = dx.diagnose(
        fastest, **where, out=tmp_path, explain=0, workers=1, progress=False
    ).summary
    assert (summary["images"], summary["dataset"]["boxes"]) == (images, images)
    assert summary["ap50"] == pytest.approx(1)
    assert [note in one for one in summary["notes"]] == ([True] if note else [])


def test_nothing_to_score_is_refused(cases, fastest, tmp_path):
    with pytest.raises(dx.InputError, match=r"All 2 boxes .* crowds"):
        dx.diagnose(fastest, annotations=cases / "all-iscrowd", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_narrow_16_bit_image_is_stretched_unless_a_range_is_given(cases, data, cli):
    image = cases / "12-bit-in-16" / "plane-narrow.png"
    command = "detect", image, "--model", data / "models" / "yolo-fastest-1.1", "--json"
    _, output, error = cli(*command)
    assert "7036-7736, are stretched" in error
    assert json.loads(output)[0]["xyxy"] == pytest.approx([116, 71, 220, 139], abs=1)
    _, output, error = cli(*command, "--levels", "0,65535")
    assert "16-bit" not in error
    assert json.loads(output) == []


def test_the_export_of_rt_detr_runs(cases):
    folder = cases / "onnx-orig-target-sizes"
    model = dx.load_model(folder / "model.onnx", names=folder / "names.txt")
    [found] = model.detect(folder / "plane.jpg")
    assert (found.label, found.confidence) == ("airplane", pytest.approx(0.9))
    assert found.xyxy == pytest.approx((116, 74, 213, 142), abs=0.5)


def test_later_pages_get_a_note(cases, fastest):
    with pytest.warns(dx.Notice, match="Only page 1 of 2"):
        fastest.detect(cases / "multipage-tiff" / "stack.tif")


def test_a_grey_darknet_network(cases):
    folder = cases / "darknet-one-channel"
    best = dx.load_model(folder / "m.weights").detect(folder / "plane.jpg")[0]
    assert best.confidence == pytest.approx(0.91, abs=0.01)
    assert best.xyxy == pytest.approx((80, 53, 240, 160), abs=1)


def test_a_tflite_file(cases):
    pytest.importorskip("ai_edge_litert")
    model = dx.load_model(cases / "tflite" / "m.tflite")
    [found] = model.propose(model.prepare(read_image(cases / "tflite" / "plane.jpg")).pixels[None])
    assert [*found.xyxy[0], found.objectness[0]] == pytest.approx([8, 8, 24, 24, 0.9])


@pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
@pytest.mark.parametrize("split", [None, "val"])
def test_a_classifiers_unlabelled_test_folder_is_no_class(cases, tmp_path, split):
    folder = cases / "classifier-flat-test"
    model = dx.load_model(
        folder / "colour.onnx", layout="classifier-0-1", names=folder / "names.txt"
    )
    options = {"images": folder / "data", "split": split, "explain": 0, "workers": 1}
    summary = dx.diagnose(model, **options, out=tmp_path).summary
    assert (summary["dataset"]["split"], summary["images"], summary["accuracy"]) == ("val", 2, 1)


def test_bdd100k_is_named_and_the_advice_can_be_followed(cases, fastest, tmp_path):
    labels = cases / "bdd100k" / "det_val.json"
    options = {"images": labels.with_name("images"), "out": tmp_path / "run", "explain": 0}
    with pytest.raises(dx.InputError, match=r"BDD100K.*header (\S+), in pixels") as refusal:
        dx.diagnose(fastest, annotations=labels, **options)
    rows = [str(refusal.value).partition("header ")[2].partition(", ")[0]]
    for frame in json.loads(labels.read_text()):
        for label in frame["labels"]:
            cells = frame["name"], label["category"], *label["box2d"].values()
            rows.append(",".join(map(str, cells)))
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    run = dx.diagnose(fastest, annotations=tmp_path / "boxes.csv", workers=1, **options)
    assert run.summary["ap50"] == pytest.approx(1)
