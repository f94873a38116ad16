"""A diagnosis of stored predictions, against pycocotools and against the model run live."""

import json

import pytest
from pycocotools.coco import COCO

import detexplain as dx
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
    assert (diagnose(swapped)["recall"], diagnose(swapped, names=["Green", "red"])["recall"]) == (
        0,
        1,
    )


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
        ({"category_id": 50}, {}, "No prediction .* can be used"),
        ({}, {"size": 320}, "--size has no use"),
        ({}, {"model": "m.onnx"}, "--model has no use"),
        ({}, {"annotations": None}, "Give --annotations"),
    ],
)
def test_what_cant_be_scored_is_refused(diagnose, perfect, tmp_path, change, options, message):
    with pytest.raises(dx.InputError, match=message):
        diagnose([result | change for result in perfect], **options)
    assert not (tmp_path / "run").exists()


def test_the_files_that_ultralytics_writes(optional_data, data, tmp_path, monkeypatch):
    ultralytics = pytest.importorskip("ultralytics")
    monkeypatch.chdir(tmp_path)
    weights = optional_data("models/ultralytics") / "yolov8n_int8.onnx"
    names = dx.load_model(weights).labels
    (tmp_path / "images").mkdir(), (tmp_path / "labels").mkdir()
    for path in sorted((data / "coco/val2017").iterdir())[:6]:
        (tmp_path / "images" / path.name).write_bytes(path.read_bytes())
    model = ultralytics.YOLO(weights, task="detect")
    for result in model.predict("images", verbose=False, conf=0.5):  # its own boxes are the labels
        result.save_txt(tmp_path / "labels" / f"{result.path.rpartition('/')[2][:-4]}.txt")
    (tmp_path / "data.yaml").write_text(f"train: images\nval: images\nnames: {json.dumps(names)}")
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # a download
    saved = {"save_json": True, "save_txt": True, "save_conf": True, "plots": False}
    folder = model.val(data="data.yaml", project=tmp_path, verbose=False, **saved).save_dir
    summaries = [
        dx.diagnose(
            predictions=folder / name, annotations="data.yaml", out=f"run-{name}", workers=1
        ).summary
        for name in ("predictions.json", "labels")
    ]
    for summary in summaries:
        assert (summary["recall"], summary["objects"] > 10) == (1, True)
        assert [
            t
            for t in summary["dataset"]["left_out"]
            if "weaker" not in t["reason"] and "area" not in t["reason"]
        ] == []
    assert summaries[0]["errors_at_threshold"] == summaries[1]["errors_at_threshold"]
