import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

import detexplain as dx
from detexplain.core.boxes import overlap
from scripts.check_audit import CUED_CLASS, described, model_of, status_of
from tests.studies.audit import field

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")


def kinds(run, *wanted):
    return [f for f in run.summary["findings"] if f["kind"] in wanted]


def untested(run):
    return " ".join(c["text"] for c in run.summary["checked"] if c["status"] == "not tested")


@pytest.mark.parametrize("place", [field.STICKER, (4, 40, 18, 54)])
def test_a_sticker_that_decides_the_class_is_named_first_with_its_crops(tmp_path, place):
    inputs = field.write(tmp_path, sticker=True, place=place)
    run = dx.audit(field.detector("sticker"), **inputs, checks="surroundings")
    [first] = run.summary["findings"]
    assert (first["kind"], first["severity"], first["classes"]) == ("shortcut", "stop", ["pest"])
    assert ("lower right" if place == field.STICKER else "the left") in first["text"]
    crops = np.array([picture["crop"] for picture in first["pictures"] if picture["crop"]])
    assert len(crops) == 5
    assert overlap(crops, np.array([place])).min() > 100
    assert all(Image.open(run.path / picture["file"]).width for picture in first["pictures"])


@pytest.mark.parametrize(("by", "seed"), [("middle", 0), ("coin", 0), ("coin", 1), ("coin", 2)])
def test_cues_that_are_there_but_unused_are_not_named(tmp_path, by, seed):
    inputs = field.write(tmp_path, 100, sticker=True, blue=True)
    run = dx.audit(field.detector(by), **inputs, checks="surroundings,appearance", seed=seed)
    assert kinds(run, "shortcut", "appearance") == []
    if by == "middle":  # a model that flips coins is too noisy to rule a cue out on so few
        assert [(f["kind"], f["severity"]) for f in run.summary["findings"]] == [
            ("data-cue", "note")
        ]
        passed = {c["check"] for c in run.summary["checked"] if c["status"] == "passed"}
        assert passed == {"surroundings", "appearance"}


def test_a_colour_cast_needs_both_the_mark_and_its_use(tmp_path):
    run = dx.audit(
        field.detector("colour"), **field.write(tmp_path, blue=True), checks="appearance"
    )
    [finding] = run.summary["findings"]
    assert (finding["kind"], finding["severity"]) == ("appearance", "stop")
    assert (finding["figures"]["property"], finding["figures"]["auc"]) == ("blue cast", 1)
    unmarked = dx.audit(
        field.detector("colour"), **field.write(tmp_path / "plain"), checks="appearance"
    )
    assert kinds(unmarked, "appearance") == []


def test_a_mark_that_no_edit_undoes_is_not_passed(tmp_path):
    inputs = field.write(tmp_path)
    for number in range(0, 40, 2):
        path = tmp_path / f"images/val/{number}.png"
        Image.open(path).filter(ImageFilter.GaussianBlur(2)).save(path)
    run = dx.audit(field.detector(), **inputs, checks="appearance")
    [finding] = run.summary["findings"]
    assert (finding["kind"], finding["severity"], finding["classes"]) == (
        "appearance",
        "warn",
        ["pest"],
    )
    assert "photos of pest are more blurred than the rest" in finding["text"]
    assert [
        c for c in run.summary["checked"] if c["status"] == "passed" and "pest" in c["classes"]
    ] == []


def test_a_limit_lies_where_the_model_goes_blind_and_needs_no_labels(tmp_path):
    field.write(tmp_path, 24)
    run = dx.audit(
        field.detector(),
        images=tmp_path / "images",
        out=tmp_path / "run",
        workers=1,
        checks="limits",
    )
    limits = {limit["condition"]: limit for limit in run.summary["limits"]}
    assert (limits["dark"]["lost"][0], limits["colourless"]["limit"]) == (1, None)
    assert limits["dark"]["low"] >= limits["dark"]["limit"] >= limits["dark"]["high"] > 65
    original, at_the_limit = (picture["caption"] for picture in limits["dark"]["pictures"][:2])
    assert original.startswith("As it is")
    assert "not found" in at_the_limit
    [finding] = [f for f in kinds(run, "limit") if "dark" in f["figures"]]
    assert finding["severity"] == "warn"
    assert "own confident boxes" in (run.path / "summary.md").read_text()


def test_one_class_that_needs_a_sticker(tmp_path):
    inputs = field.write(tmp_path, names=["pest"], sticker=True)
    run = dx.audit(field.detector("sticker", ["pest"]), **inputs, checks="surroundings,appearance")
    assert [(f["kind"], f["severity"]) for f in run.summary["findings"]] == [("shortcut", "stop")]
    assert "the look of the photos of pest: each needs" in untested(run)


@pytest.mark.parametrize(("by", "expected"), [("sticker", ["shortcut"]), ("middle", ["data-cue"])])
def test_a_classifier(tmp_path, by, expected):
    for number in range(40):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(field.photo(number, sticker=number % 2 == 0)[0]).save(
            folder / f"{number}.png"
        )

    def classify(images):
        pests = [
            field.has_sticker(x) if by == "sticker" else (x.max(axis=2) < 40).mean() > 0.005
            for x in images
        ]
        return np.where(np.array(pests)[:, None], [0.9, 0.1], [0.1, 0.9])

    model = dx.load_model(classify, names=["a", "b"], size=96)
    run = dx.audit(
        model, images=tmp_path / "data", out=tmp_path / "run", workers=1, checks="data,surroundings"
    )
    assert ([f["kind"] for f in run.summary["findings"]], run.summary["accuracy"]) == (expected, 1)


def test_it_counts_its_passes_resumes_and_gives_the_same_with_workers(tmp_path):
    calls, inputs = [], field.write(tmp_path, 24, sticker=True)
    model = field.detector("sticker", calls=calls)
    calls.clear()
    first = dx.audit(model, **inputs).summary
    assert sum(calls) == first["passes"] <= 3000 + 24
    calls.clear()
    assert dx.audit(model, **inputs).summary == first
    assert sum(calls) == 3  # which only check that the function is still the run's
    shards = {"out": tmp_path / "shards", "workers": 2}
    waiting = dx.audit(field.detector("sticker"), **inputs | shards, shard="0/2")
    assert (kinds(waiting, "shortcut"), "Run the audit again" in untested(waiting)) == ([], True)
    pooled = dx.audit(field.detector("sticker"), **inputs | shards, shard="1/2").summary
    assert (pooled["findings"], pooled["limits"]) == (first["findings"], first["limits"])
    shutil.rmtree(tmp_path / "images")
    assert dx.load_run(inputs["out"]).write().summary == first
    page = (inputs["out"] / "report.html").read_text()
    assert (page.count("data:image/jpeg") > 8, "<b>friend" in page) == (True, False)


def test_no_finding_outlives_the_labels_that_it_came_from(tmp_path):
    inputs, model = field.write(tmp_path, 24, sticker=True), field.detector("sticker")
    assert kinds(dx.audit(model, **inputs, checks="surroundings"), "shortcut")
    (tmp_path / "labels/val/0.txt").write_text("")
    run = dx.audit(model, **inputs, checks="data")
    assert kinds(run, "shortcut") == []
    assert "surroundings, which --checks left out" in untested(run)
    again, fresh = (
        dx.audit(model, **inputs | {"out": tmp_path / out}, checks="data,surroundings")
        for out in ("run", "fresh")
    )
    assert again.summary["findings"] == fresh.summary["findings"]


def test_a_class_that_it_hardly_finds_is_not_passed_over(tmp_path):
    run = dx.audit(field.detector("sticker"), **field.write(tmp_path), checks="surroundings")
    assert kinds(run, "weak-class")[0]["text"].endswith("hardly any pest (0 of 20).")
    assert "shortcuts for pest" in untested(run)


def test_backgrounds_and_the_exit_code(cli, toy_weights, dataset, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    for number in range(12):
        Image.new("RGB", (112, 112), (255, 0, 0) if number < 9 else (0, 0, 90)).save(
            empty / f"{number}.png"
        )
    command = ["audit", "--model", toy_weights, *(f"--{k}={v}" for k, v in dataset.items())]
    command += ["--checks=data", "--workers=1", "--out", tmp_path / "run"]
    code, output, _ = cli(*command, "--dry-run")
    assert (code, "Planned: up to 4 passes, about" in output, (tmp_path / "run").exists()) == (
        0,
        True,
        False,
    )
    assert [cli(*command, f"--fail-on={level}")[0] for level in ("stop", "warn")] == [0, 3]
    code, output, _ = cli(*command, "--backgrounds", empty, "--fail-on=stop", "--json")
    first = json.loads(output)["findings"][0]
    assert (code, first["kind"], first["figures"]["share"]) == (3, "background-alarms", 0.75)
    assert "safe" not in cli(*command)[1].lower()
    for flag, message in (
        ("--checks=limit", "Did you mean 'limits'"),
        ("--backgrounds=none", "not a folder"),
    ):
        code, _, error = cli(*command, flag)
        assert (code, message in error) == (2, True)


def audit_of_moths(planted_moths, model, data, out, **options):
    return dx.audit(
        model_of(planted_moths(model)),
        annotations=planted_moths(data) / "data.yaml",
        out=out,
        checks="surroundings,appearance",
        workers=1,
        **options,
    ).summary


def test_a_real_network_that_reads_a_date_stamp_is_stopped(stamp_audit, planted_moths):
    result = described(stamp_audit.summary, planted_moths("stamp") / "cues")
    assert result["named"] == "stop shortcut of armyworm moth"
    assert result["crops_on_cue"] == result["crops"] == 5


def test_a_real_network_that_ignores_the_stamp_passes_with_a_note(planted_moths, tmp_path):
    summary = audit_of_moths(planted_moths, "clean", "stamp", tmp_path)
    assert [(f["kind"], f["severity"]) for f in summary["findings"]] == [("data-cue", "note")]
    assert status_of(summary, "armyworm moth") == "passed"


def test_a_fine_tuned_yolo_that_uses_a_logo_only_in_part_is_stopped(planted_moths, tmp_path):
    pytest.importorskip("ultralytics")
    summary = audit_of_moths(planted_moths, "logo", "logo", tmp_path, classes="armyworm larva")
    result = described(summary, planted_moths("logo") / "cues")
    assert result["named"] == "stop shortcut of armyworm larva"
    assert result["crops_on_cue"] == result["crops"] == 5


@pytest.mark.parametrize("limit", [10, 24, 80])
@pytest.mark.parametrize("model", ["stamp", "ruler", "tint"])
def test_a_cued_class_is_never_passed_on_few_images(planted_moths, tmp_path, model, limit):
    summary = audit_of_moths(planted_moths, model, model, tmp_path, limit=limit)
    assert status_of(summary, CUED_CLASS[model]) != "passed"


def test_a_class_marked_by_brightness_in_seven_images_is_not_tested(tmp_path):
    inputs = field.write(tmp_path, 14)
    for number in range(0, 14, 2):
        path = tmp_path / f"images/val/{number}.png"
        Image.open(path).point(lambda value: min(value + 70, 255)).save(path)
    checked = dx.audit(field.detector(), **inputs, checks="appearance").summary["checked"]
    about_pests = [check["status"] for check in checked if "pest" in check["classes"]]
    assert about_pests == ["not tested"]


def answering(boxes, scores):
    return dx.load_model(lambda images: [(boxes, scores)] * len(images), names=field.NAMES)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("kind", "boxes", "scores"),
    [
        ("nothing-found", np.zeros((0, 4)), np.zeros((0, 2))),
        ("constant", [(30, 30, 60, 60)], [(0.9, 0)]),
    ],
)
def test_a_model_that_does_not_work_is_stopped(tmp_path, kind, boxes, scores, labelled):
    inputs = field.write(tmp_path, 24)
    if not labelled:
        inputs |= {
            "annotations": None,
            "images": shutil.copytree(tmp_path / "images/val", tmp_path / "photos"),
        }
    run = dx.audit(answering(boxes, scores), **inputs, fail_on="stop")
    first = run.summary["findings"][0]
    assert (first["kind"], first["severity"]) == (kind, "stop")
    assert run.rejected
    assert "Don't trust this model yet" in (run.path / "summary.md").read_text()
    if not labelled:
        assert run.summary["precision"] is None


def test_swapped_class_names_are_stopped(tmp_path):
    run = dx.audit(field.detector(names=field.NAMES[::-1]), **field.write(tmp_path), checks="data")
    first = run.summary["findings"][0]
    assert (first["kind"], first["severity"]) == ("swapped-names", "stop")


def test_an_audit_that_could_test_nothing_does_not_reassure(tmp_path):
    run = dx.audit(field.detector(), **field.write(tmp_path, 2), fail_on="stop")
    assert run.summary["model_tested"] is False
    assert run.rejected
    assert "can't vouch" in (run.path / "summary.md").read_text()
