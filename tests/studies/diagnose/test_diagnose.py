import json
import shlex

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.core.boxes import coverage
from detexplain.core.detections import DetectionTable
from detexplain.core.partition import grid_partition
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.probe.image import ModelImage
from detexplain.studies.diagnose.causes.intervention import Intervention
from detexplain.studies.diagnose.map_check import check_map
from tests import toys
from tests.report.pages import page_data
from tests.studies.diagnose import zoo
from tests.studies.diagnose.zoo import ANIMAL, PATCH

TRUTH = [(ANIMAL, "zebra"), (PATCH, "cat")]
NEAR_PATCH = np.add(PATCH, [-6, -26, 10, 6])  # the context's cells that it touches


@pytest.fixture
def diagnose(tmp_path):
    def run(model, kind, truth=TRUTH, **scene):
        Image.fromarray(zoo.scene(patch=True, **scene)).save(tmp_path / "a.png")
        found = dx.diagnose(
            model,
            images=tmp_path / "a.png",
            truth=truth,
            out=tmp_path / "run",
            types=[kind],
            explain=1,
        )
        [case] = found.cases
        return case, dict(
            zip(case["maps"], found.explanations(case["image"])[case["key"]], strict=True)
        )

    return run


def lowest(explanation):
    return np.unravel_index(explanation.saliency.argmin(), (120, 160))[::-1]


def test_a_patch_that_flips_the_class_is_blamed_and_hiding_it_restores_the_class(diagnose):
    model = zoo.detector("flip")
    case, maps = diagnose(model, "class")
    [signed], check = maps.values(), case["intervention"]
    assert case["question"] == "Why cat and not zebra?"
    assert toys.inside(toys.peak(signed), NEAR_PATCH)
    assert case["outside"] > 0.7
    assert [one["label"] for one in case["objects"]] == ["cat"]
    assert (check["fixed"], check["before"]["label"], check["after"]["label"]) == (
        True,
        "cat",
        "zebra",
    )
    assert check["area"] == pytest.approx(1 / 16)
    assert check["random_successes"] < check["random_rounds"]
    hidden = zoo.scene(patch=True) * ~np.isin(signed.partition, check["cells"])[..., None]
    assert model.detect(hidden).labels[0] == "zebra"


def test_erasing_the_object_is_no_fix(diagnose):
    case, _ = diagnose(zoo.detector("stubborn"), "class")
    assert case["intervention"]["tries"] > 0
    assert not case["intervention"]["fixed"]
    assert (case["cause"], case["remedy"]) == ("unknown", None)


def test_a_bad_box_has_a_map_for_each_factor_from_the_same_passes(diagnose):
    case, maps = diagnose(zoo.detector("shift"), "localization")
    assert list(maps) == [
        "true box",
        "predicted box",
        "true box: IoU",
        "true box: class",
        "true box: objectness",
    ]
    assert all(np.array_equal(one.masks, maps["true box"].masks) for one in maps.values())
    assert toys.inside(lowest(maps["true box: IoU"]), NEAR_PATCH)
    assert toys.inside(toys.peak(maps["true box: objectness"]), ANIMAL)
    assert case["intervention"]["fixed"]


def test_a_false_alarm_is_removed_and_not_called_fixed(diagnose):
    case, _ = diagnose(zoo.detector("imagine"), "background", TRUTH[1:], animal=False)
    assert case["outside"] > 0.8
    assert (case["intervention"]["removed"], case["intervention"]["fixed"]) == (True, False)


def test_a_box_under_the_threshold_and_what_holds_it_down(diagnose):
    case, maps = diagnose(zoo.detector("hide"), "missed")
    assert (case["missed"]["status"], case["missed"]["weakest"]) == (
        "under the threshold",
        "objectness",
    )
    assert toys.inside(lowest(maps["true box"]), NEAR_PATCH)
    assert case["intervention"]["fixed"]


@pytest.mark.parametrize(
    ("second", "status"),
    [((33, 20, 83, 70), "suppressed by NMS"), ((100, 0, 150, 50), "never proposed")],
)
def test_why_else_a_box_is_missed(diagnose, second, status):
    model = dx.load_model(
        lambda images: [([ANIMAL, (32, 20, 82, 70)], [0.9, 0.8])] * len(images), names=["zebra"]
    )
    case, _ = diagnose(model, "missed", [(ANIMAL, "zebra"), (second, "zebra")])
    assert case["missed"]["status"] == status


def test_random_regions_match_in_size_overlap_and_tries():
    seen = []
    model = toys.Scripted(lambda pixels: seen.append(pixels[..., 0] == 0) or 0.9, (15, 15, 45, 45))
    [error] = find_errors(
        ScoredImage((), DetectionTable.from_rows([*model.box, 0.9, 0]), model.labels)
    )
    inside, rng = coverage(model.box, (70, 70)) > 0, np.random.default_rng(0)
    intervention = Intervention(ModelImage(model, toys.white()), error, 0.3, rng)
    blame = np.arange(49.0) * (np.arange(49) < 19)
    check = check_map(intervention, grid_partition((70, 70), 7), blame, inside, "black", rng)
    regions = np.array(seen[1:]).reshape(1 + check.random_rounds, check.tries, 70, 70)
    for counts in (regions.sum(axis=(2, 3)), regions[..., 15:45, 15:45].sum(axis=(2, 3))):
        assert counts[0].any()
        assert (counts == counts[0]).all()
    assert not np.array_equal(regions[0], regions[1])


def test_a_dataset_is_counted_then_explained_by_type_and_resumed(tmp_path):
    calls = []
    inner = zoo.detector("flip")
    propose, inputs = (
        inner.propose,
        zoo.write_zoo(tmp_path, 6) | {"out": tmp_path / "run", "budget": 100},
    )
    inner.propose = lambda batch: calls.append(len(batch)) or propose(batch)
    run = dx.diagnose(inner, **inputs | {"budget": 50}, explain=0, workers=1, progress=False)
    assert (sum(calls), run.cases) == (6, [])
    assert {k: n for k, n in run.summary["errors_at_threshold"].items() if n} == {
        "class": 4,
        "background": 2,
        "missed": 6,
    }
    assert run.summary["confusions"] == [{"truth": "zebra", "predicted": "cat", "count": 4}]

    run = dx.diagnose(inner, **inputs, explain=3, workers=1)
    assert [case["type"] for case in run.cases] == ["class", "background", "missed"]
    calls.clear()
    assert dx.diagnose(inner, **inputs, explain=3, workers=1, progress=False).cases == run.cases
    assert sum(calls) == 3  # which only check that the function is still the run's

    run = dx.diagnose(zoo.detector("flip"), **inputs, classes=["zebra"], explain=20, workers=2)
    assert run.summary["interventions"][0]["cases"] == 4
    assert run.summary["classes"][0]["objects"]["cat"] >= 4
    assert dx.load_run(tmp_path / "run").summary == run.summary
    with pytest.raises(dx.InputError, match="holds a diagnosis"):
        dx.sweep(inner, **inputs)


def test_the_command_and_the_one_in_its_report(cli, toy_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(toys.squares((1, 2, "red"))).save("it's one.png")
    command = [
        "diagnose",
        "--model",
        toy_weights,
        "--images",
        "it's one.png",
        "--out",
        "run",
        "--budget",
        60,
    ]
    assert "needs the truth" in cli(*command)[2]
    code, output, _ = cli(*command, "--truth", "32,48,64,72=green", "--json")
    summary = json.loads(output)
    assert (code, summary["ap50"]) == (0, 0)
    assert summary["errors"] == {
        "class": 1,
        "localization": 0,
        "both": 0,
        "duplicate": 0,
        "background": 0,
        "missed": 0,
    }
    (tmp_path / "run" / "report.html").unlink()
    assert cli("report", "run")[0] == 0
    figures = page_data(tmp_path / "run")["cards"]["0"]["figures"]
    [printed] = [figure["command"] for figure in figures if figure["command"]]
    [result] = json.loads(cli(*shlex.split(printed)[1:], "--json")[1])
    assert (result["label"], result["versus"], result["xyxy"]) == ("red", "green", [32, 48, 64, 72])


def test_a_neighbours_detection_fixes_nothing(diagnose):
    case, _ = diagnose(
        zoo.detector("none"), "missed", [(ANIMAL, "zebra"), ((28, 20, 78, 70), "zebra")]
    )
    assert case["missed"]["status"] == "matched to a neighbouring true box"
    assert (case["intervention"]["fixed"], case["intervention"]["random_successes"]) == (False, 0)


@pytest.mark.parametrize(("kind", "column"), [("localization", 0), ("both", 1)])
def test_an_extra_box_on_a_found_object_is_removed_and_not_fixed(diagnose, kind, column):
    def detect(images):
        patches = images[:, 85:115, 125:150, 0].sum(axis=(1, 2)) / (30 * 25 * 255)
        return [
            ([ANIMAL, (45, 20, 95, 70)], [(0.9, 0), 0.5 * p * np.eye(2)[column]]) for p in patches
        ]

    case, _ = diagnose(dx.load_model(detect, names=["zebra", "cat"]), kind)
    check = case["intervention"]
    assert (check["removed"], check["fixed"], check["before"]["confidence"]) == (True, False, 0.5)


def test_a_classifier_makes_at_most_one_error_an_image(tmp_path):
    Image.fromarray(zoo.scene()).save(tmp_path / "a.png")
    model = dx.load_model(
        lambda images: np.tile([0.7, 0.2, 0.1], (len(images), 1)), names=list("abc")
    )
    for label, errors in (("a", 0), ("b", 1)):
        run = dx.diagnose(
            model,
            images=tmp_path / "a.png",
            truth=[((0, 0, 160, 120), label)],
            out=tmp_path / label,
            budget=20,
        )
        assert sum(run.summary["errors"].values()) == len(run.cases) == errors
