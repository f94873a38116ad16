import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import detexplain as dx
from tests.studies.diagnose import blobs


def found_objects(run):
    """By a plain greedy match, written apart from the product's."""
    found, labels = {}, run.manifest.model.labels
    for record in run.folder.records():
        for *xyxy, confidence, index in record.detections.to_rows():
            overlaps = {}
            for number, (box, label, crowd) in enumerate(record.truth):
                if (
                    label == labels[int(index)]
                    and not crowd
                    and (record.image, number) not in found
                ):
                    sides = [min(xyxy[i + 2], box[i + 2]) - max(xyxy[i], box[i]) for i in (0, 1)]
                    shared = max(sides[0], 0) * max(sides[1], 0)
                    areas = [(b[2] - b[0]) * (b[3] - b[1]) for b in (xyxy, box)]
                    overlaps[number] = (shared / (sum(areas) - shared), areas[1])
            best = max(overlaps, key=lambda n: overlaps[n][0], default=None)
            if confidence > 0.3 and best is not None and overlaps[best][0] >= 0.5:
                found[record.image, best] = overlaps[best][1]
    return found


def test_a_larger_input_gains_small_objects_and_loses_large_ones(cli, data, annotations, tmp_path):
    inputs = {
        "images": data / "coco/val2017",
        "annotations": annotations,
        "explain": 0,
        "workers": 1,
    }
    a, b = (
        dx.diagnose(data / "models/yolo-fastest-1.1", **inputs, size=size, out=tmp_path / str(size))
        for size in (320, 640)
    )
    code, output, _ = cli("compare", a.path, b.path, "--out", tmp_path / "c", "--json")
    summary, first, second = json.loads(output), found_objects(a), found_objects(b)
    lost, gained = (
        [ours[key] for key in ours.keys() - theirs.keys()]
        for ours, theirs in ((first, second), (second, first))
    )
    assert (code, summary["lost"], summary["gained"]) == (0, len(lost), len(gained))
    assert summary["ap50_change"]["mean"] == pytest.approx(b.summary["ap50"] - a.summary["ap50"])
    slices = {one["name"]: one for one in summary["slices"]}
    assert (slices["small"]["verdict"], slices["large"]["verdict"]) == ("better", "worse")
    assert slices["small"]["gained"] == sum(area < 32**2 for area in gained)
    assert slices["large"]["lost"] == sum(area >= 96**2 for area in lost)
    for run in (a, b):  # each slice has one meaning, whatever the model
        assert {row["name"]: row["objects"] for row in run.summary["slices"]} == {
            name: row["objects"] for name, row in slices.items()
        }
    mirror = dx.compare(b, a, out=tmp_path / "mirror").summary
    opposite = {"better": "worse", "worse": "better"}
    for key, name in (("slices", "name"), ("per_class", "label")):
        assert {r[name]: (r["lost"], r["gained"], r["verdict"]) for r in mirror[key]} == {
            r[name]: (r["gained"], r["lost"], opposite.get(r["verdict"], r["verdict"]))
            for r in summary[key]
        }
    assert mirror["p_value"] == summary["p_value"]
    assert mirror["ap50_change"]["low"] == pytest.approx(-summary["ap50_change"]["high"])
    assert summary["precision"] == [a.summary["precision"], b.summary["precision"]]
    assert "B is worse on large objects" in (tmp_path / "c" / "summary.md").read_text("utf-8")


@pytest.fixture
def diagnose(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(12))
    return lambda name, model, **options: dx.diagnose(
        model, **inputs | {"out": tmp_path / name}, explain=0, **options
    )


def test_a_run_against_itself_shows_no_change(diagnose, tmp_path):
    run = diagnose("a", blobs.detector(least=20, twice=True))
    same = dx.compare(run, run.path, out=tmp_path / "c")
    assert (same.summary["ap50_change"], same.boxes.num_rows) == (
        {"mean": 0, "low": 0, "high": 0},
        0,
    )
    assert "No object and no false alarm changes" in dx.load_run(same.path)._repr_html_()


def test_a_box_that_only_crosses_the_threshold_is_told_from_a_real_loss(diagnose, tmp_path):
    def scaled(red, blue):
        inner = blobs.detector()

        def detect(images):
            found = map(inner.detect, images)
            return [(one.xyxy, one.class_vectors * np.array([red, blue])) for one in found]

        return dx.load_model(detect, names=blobs.NAMES)

    summary = dx.compare(
        diagnose("a", scaled(0.32, 0.9)), diagnose("b", scaled(0.28, 0.1)), out=tmp_path / "c"
    ).summary
    assert (summary["lost"], summary["marginal"]["lost"]) == (36, 12)
    assert "Overall recall falls from 100% to 0%." in [f["text"] for f in summary["findings"]]


def test_runs_are_compared_on_what_they_share(diagnose, tmp_path):
    inner = blobs.detector()

    def only_red(images):
        found = (inner.detect(image) for image in images)
        return [(one.xyxy, one.class_vectors[:, :1]) for one in found]

    a = diagnose("a", inner, ids="odd")
    with pytest.warns(dx.Notice):
        b = diagnose("b", dx.load_model(only_red, names=["RED"]))
    summary = dx.compare(a, b, out=tmp_path / "c").summary
    assert (summary["images"], summary["objects"], summary["lost"]) == (6, 6, 0)
    assert ["'blue'" in summary["notes"][0], "6 that only B has" in summary["notes"][1]] == [
        True,
        True,
    ]
    with pytest.raises(dx.InputError, match="share no image"):
        dx.compare(a, diagnose("even", inner, ids="even"), out=tmp_path / "d")
    with pytest.raises(dx.InputError, match="models="):
        dx.compare(a, b, out=tmp_path / "c", explain=1)
    with pytest.raises(dx.InputError, match="Give compare two diagnoses"):
        dx.compare(a, tmp_path / "c", out=tmp_path / "d")


def test_regressions_are_mapped_with_models_loaded_from_their_flags(
    cli, toy_weights, dataset, tmp_path
):
    for name, channels in (("a", "rgb"), ("b", "bgr")):
        dx.diagnose(
            toy_weights, **dataset, out=tmp_path / name, channels=channels, explain=0, workers=1
        )
    assert (
        cli("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "c", "--explain=1")[0]
        == 0
    )
    run = dx.load_run(tmp_path / "c")
    [(first, second)] = [maps for image in run.images for maps in run.explanations(image).values()]
    assert first.target == second.target
    assert first.score > 0.9 > 0.1 > second.score


def test_version_1_runs_can_be_compared(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/v1/diagnosis", tmp_path / "a")
    summary = dx.compare(run, run, out=tmp_path / "c").summary
    assert (summary["objects"], summary["lost"]) == (2, 0)
