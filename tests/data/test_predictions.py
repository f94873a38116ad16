"""A diagnosis of stored predictions, against pycocotools and against the model run live."""

import json

import numpy as np
import pytest
from pycocotools import mask as masks
from pycocotools.coco import COCO

import detexplain as dx
from detexplain.data.account import Account
from detexplain.data.predictions import coco_json
from tests import toys
from tests.evaluation.coco import evaluated

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
COUNTS = ("objects", "precision", "recall", "errors", "errors_at_threshold", "ignored_in_crowds")


def results_of(run, categories):
    return [
        {"image_id": record.image, "category_id": categories[int(index)], "score": score}
        | {"bbox": [x0, y0, x1 - x0, y1 - y0]}
        for record in run.folder.records()
        for x0, y0, x1, y1, score, index in record.detections.to_rows().tolist()
    ]


def test_real_predictions_give_pycocotools_ap_and_the_live_counts(
    fastest, data, annotations, tmp_path
):
    inputs = {"images": data / "coco/val2017", "annotations": annotations, "workers": 1}
    live, truth = (
        dx.diagnose(fastest, **inputs, explain=0, out=tmp_path / "live"),
        COCO(annotations),
    )
    results = results_of(live, sorted(truth.getCatIds()))
    (tmp_path / "p.json").write_text(json.dumps(results))
    stored = dx.diagnose(predictions=tmp_path / "p.json", **inputs, out=tmp_path / "stored")
    summary = stored.summary
    assert {k: summary[k] for k in ("ap", "ap50")} == pytest.approx(
        evaluated(truth, truth.loadRes(results))
    )
    assert [summary[key] for key in COUNTS] == [live.summary[key] for key in COUNTS]
    assert (summary["slices"], summary["passes"]) == (live.summary["slices"], 0)
    change = dx.compare(live, stored, out=tmp_path / "c")
    assert (change.boxes.num_rows, change.summary["ap50_change"]["mean"]) == (0, pytest.approx(0))


@pytest.fixture
def perfect(dataset):
    """The toy dataset's own boxes, as results."""
    boxes = json.loads(dataset["annotations"].read_text())["annotations"]
    return [
        {k: box[k] for k in ("image_id", "category_id", "bbox")} | {"score": 0.9} for box in boxes
    ]


@pytest.fixture
def diagnose(dataset, tmp_path):
    def run(results, **options):
        (path := tmp_path / "predictions.json").write_text(json.dumps(results))
        options = dataset | {"predictions": path, "out": tmp_path / "run", "workers": 1} | options
        return dx.diagnose(**options).summary

    return run


def test_it_says_what_a_model_would_add(cli, diagnose, perfect, dataset, tmp_path):
    assert diagnose(perfect)["ap"] == pytest.approx(1)
    flags = [f"--{key}={value}" for key, value in dataset.items()]
    code, output, _ = cli(
        "diagnose",
        *flags,
        "--predictions",
        tmp_path / "predictions.json",
        "--out",
        tmp_path / "run",
    )
    assert (code, "Give --model in place of --predictions" in output) == (0, True)
    with pytest.raises(dx.InputError, match="made from stored predictions"):
        dx.compare(tmp_path / "run", tmp_path / "run", out=tmp_path / "c", explain=1)


def test_new_predictions_in_the_same_folder_are_scored_anew(diagnose, perfect):
    assert [diagnose(results)["recall"] for results in (perfect, perfect[:3], [], perfect)] == [
        1,
        0.5,
        0,
        1,
    ]


def test_predictions_that_fit_nothing_go_into_the_account(diagnose, perfect):
    faults = {"image_id": 99}, {"category_id": 7}, {"bbox": [5, 5, 0, 9]}, {"score": "high"}
    summary = diagnose(perfect + [perfect[0] | fault for fault in faults])
    account = summary["dataset"]
    assert (summary["precision"], account["predictions"]) == (1, 6)
    assert [(tally["what"], tally["count"]) for tally in account["left_out"]] == [
        ("prediction", 1)
    ] * 4


def test_classes_counted_from_0_are_read_so_and_that_is_said(diagnose, perfect):
    summary = diagnose([result | {"category_id": result["category_id"] - 1} for result in perfect])
    assert summary["recall"] == 1
    assert any("counted from 0: 6 confident boxes" in note for note in summary["notes"])


def test_names_give_the_models_own_order(diagnose, perfect):
    swapped = [result | {"category_id": 3 - result["category_id"]} for result in perfect]
    with pytest.raises(dx.InputError, match=r"another order.*class 2 on 'red'.*--names"):
        diagnose(swapped)
    assert diagnose(swapped, names=["Green", "red"])["recall"] == 1
    assert diagnose(swapped, names=["red", "green"])["recall"] == 0


def test_a_folder_of_yolo_text(diagnose, perfect, tmp_path):
    (folder := tmp_path / "predict" / "labels").mkdir(parents=True)
    for result in perfect:
        x, y, width, height = result["bbox"]
        with (folder / f"{result['image_id']}.txt").open("a") as file:
            box = (x + width / 2) / 224, (y + height / 2) / 168, width / 224, height / 168
            print(result["category_id"] - 1, *box, 0.8, file=file)
    assert diagnose([], predictions=folder.parent)["ap"] == pytest.approx(1)
    for path in folder.iterdir():
        path.write_text(path.read_text().replace(" 0.8\n", "\n"))
    with pytest.raises(dx.InputError, match="save_conf=True"):
        diagnose([], predictions=folder)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"image_id": "other.jpg"}, {}, "No prediction .* is for an image of the data"),
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, {}, "in pixels"),
        ({"score": 90}, {}, "Too little of"),
        ({"category_id": 50}, {}, "class 50 on .* with --names"),
        ({}, {"size": 320}, "--size has no use"),
        ({}, {"model": "m.onnx"}, "--model has no use"),
        ({}, {"annotations": None}, "Give --annotations too"),
    ],
)
def test_what_cant_be_scored_is_refused(diagnose, perfect, tmp_path, change, options, message):
    with pytest.raises(dx.InputError, match=message):
        diagnose([result | change for result in perfect], **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("case", "predictions", "annotations", "note"),
    [
        ("coco-dict", "predictions.json", "instances.json", None),
        ("confidence-second", "predictions", "data.yaml", "the confidence, and then a box"),
        ("no-images", "predictions.json", "instances.json", "with no photo"),
        ("numbered-files", "predictions.json", "instances.json", "the numbers in the files' names"),
        ("obb-json", "predictions.json", "data.yaml", "as outlines or oriented boxes"),
        ("pose-text", "predictions", "data.yaml", None),
        ("pose-text", "predictions-17", "data.yaml", None),
    ],
)
def test_files_that_were_once_misread(
    optional_data, tmp_path, case, predictions, annotations, note
):
    folder = optional_data(f"../cases/predictions-{case}")
    inputs = {"predictions": folder / predictions, "annotations": folder / annotations}
    summary = dx.diagnose(**inputs, out=tmp_path, workers=1).summary
    assert summary["ap50"] == pytest.approx(1)
    assert [note in one for one in summary["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("annotations", "advice"),
    [(".", "--split test"), ("valid/_annotations.coco.json", "--annotations test/_annotations")],
)
def test_results_of_another_split_are_refused_with_its_name(
    optional_data, cli, tmp_path, monkeypatch, annotations, advice
):
    monkeypatch.chdir(optional_data("../cases/predictions-ids-of-other-split"))
    command = [
        "diagnose",
        "--predictions=coco_instances_results.json",
        "--annotations",
        annotations,
    ]
    command += ["--out", tmp_path, "--json", "--workers=1"]
    code, _, error = cli(*command)
    assert (code, advice in error) == (2, True)
    code, output, _ = cli(*command, *error.rpartition("Give ")[2].strip(".\n").split())
    assert json.loads(output)["ap50"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["test/{}.png", "{}_png.rf.ffff.png"])
def test_a_name_that_only_resembles_an_images_does_not_cross_splits(
    diagnose, perfect, dataset, name
):
    coco = json.loads(dataset["annotations"].read_text())
    for image in coco["images"] if ".rf." in name else ():
        path = dataset["images"] / image["file_name"]
        image["file_name"] = path.rename(path.with_name(f"{path.stem}_png.rf.0000.png")).name
    (labels := dataset["annotations"].with_name("val.json")).write_text(json.dumps(coco))
    # The ids are the other split's too.
    results = [r | {"file_name": name.format(r["image_id"]), "image_id": 0} for r in perfect]
    with pytest.raises(dx.InputError, match=r"No prediction .* is for an image of the data"):
        diagnose(results, annotations=labels)


@pytest.mark.parametrize("kept", [1, 2])
def test_a_run_stops_if_many_predictions_find_no_image(diagnose, perfect, kept):
    results = [r | {"image_id": r["image_id"] + 90 * (r["image_id"] > kept)} for r in perfect]
    with pytest.raises(dx.InputError, match="are for no image of the data"):
        diagnose(results)


def test_namesakes_in_two_folders_are_not_guessed_at(diagnose, perfect, dataset):
    coco = json.loads(dataset["annotations"].read_text())
    for image, folder in zip(coco["images"], "ab", strict=False):
        (dataset["images"] / folder).mkdir()
        (dataset["images"] / image["file_name"]).rename(dataset["images"] / folder / "same.png")
        image["file_name"] = f"{folder}/same.png"
    dataset["annotations"].write_text(json.dumps(coco))
    with pytest.raises(dx.InputError, match=r"could be a/same.png or b/same.png"):
        diagnose([result | {"file_name": "same.png", "image_id": "same"} for result in perfect])


ROWS = {
    "centre and size in fractions": lambda x, y, w, h: (
        (x + w / 2) / 224, (y + h / 2) / 168, w / 224, h / 168
    ),
    "two corners in fractions": lambda x, y, w, h: (x / 224, y / 168, (x + w) / 224, (y + h) / 168),
    "two corners in pixels": lambda x, y, w, h: (x, y, x + w, y + h),
    "top-left corner and size in pixels": lambda *box: box,
}  # fmt: skip


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("form", ROWS)
def test_other_tools_columns_are_found_and_named(diagnose, perfect, tmp_path, form, by_name):
    (folder := tmp_path / "text").mkdir()
    for result in perfect:
        index = result["category_id"] - 1
        with (folder / f"{result['image_id']}.txt").open("a") as file:
            label = ("red", "green")[index] if by_name else index
            print(label, 0.8, *ROWS[form](*result["bbox"]), file=file)
    summary = diagnose([], predictions=folder)
    assert summary["ap"] == pytest.approx(1)
    assert f"the confidence, and then a box of {form}" in summary["notes"][0]


def test_a_bbox_of_two_corners_is_found_and_named(diagnose, perfect):
    summary = diagnose([r | {"bbox": ROWS["two corners in pixels"](*r["bbox"])} for r in perfect])
    assert summary["ap"] == pytest.approx(1)
    assert "a bbox of two corners" in summary["notes"][0]


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_guesses_is_given_no_other_reading(diagnose, perfect, seed):
    rng = np.random.default_rng(seed)
    guesses = [
        result | {"bbox": rng.uniform(10, 110, 4).tolist(), "score": rng.random()}
        for result in perfect * 20
    ]
    summary = diagnose(guesses)
    assert summary["dataset"]["readings"] == []
    assert summary["ap50"] < 0.2


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_alone_gives_the_box_that_pycocotools_gives(tmp_path, seed):
    rng, mask = np.random.default_rng(seed), np.zeros((60, 80), np.uint8, order="F")
    for x, y in rng.integers(0, 60, (3, 2)):
        mask[y : y + rng.integers(1, 60), x : x + 9] = 1
    encoded = masks.encode(mask)
    shape = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    result = {"image_id": 1, "category_id": 1, "score": 1, "segmentation": shape}
    (tmp_path / "p.json").write_text(json.dumps([result]))
    x, y, width, height = masks.toBbox(encoded)
    [box] = coco_json.read(tmp_path / "p.json", Account()).readings[0].xyxy
    assert box.tolist() == [x, y, x + width, y + height]


def test_boxes_that_no_reading_fits_do_not_blame_the_weights(tmp_path):
    inputs = toys.write_dataset(tmp_path, images=16)
    astray = {"category_id": 1, "bbox": [3, 140, 9, 9], "score": 0.9}
    (tmp_path / "p.json").write_text(json.dumps([astray | {"image_id": n} for n in range(1, 17)]))
    run = dx.diagnose(predictions=tmp_path / "p.json", **inputs, out=tmp_path / "run", workers=1)
    first = run.summary["findings"][0]
    assert (first["kind"], "weights" in first["action"]) == ("nothing-found", False)
