"""One trouble is planted in each model or dataset, and the first finding must name it."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.studies.diagnose import plan
from tests import toys
from tests.studies.diagnose import blobs

IMAGES = 30


def altered(change, inner=None):
    """The sound detector, with `change(boxes, scores)` applied to what it finds."""
    inner = inner or blobs.detector()

    def detect(images):
        found = map(inner.detect, images)
        return [change(one.xyxy, one.class_vectors * one.confidence[:, None]) for one in found]

    return dx.load_model(detect, names=blobs.NAMES)


@pytest.fixture
def inputs(tmp_path):
    return blobs.write_dataset(tmp_path, blobs.mixed_scenes(IMAGES)) | {"budget": 8, "explain": 1}


def first(model, inputs, **options):
    return dx.diagnose(model, **inputs | options).summary["findings"][0]


def printed(run):
    cells = (c for part in run.brief_sections() for c in (part.text, *part.lines, *part.rows))
    return " ".join(map(str, cells))


def test_a_small_input(inputs):
    finding = first(blobs.detector(least=9, size=96), inputs)
    assert (finding["kind"], finding["severity"]) == ("setting", "stop")
    assert finding["action"].startswith("Change the input size with --size 192")


def test_swapped_channels_and_no_word_on_the_confusions_that_they_cause(inputs):
    findings = dx.diagnose(blobs.detector(bgr=True), **inputs).summary["findings"]
    assert "--channels bgr" in findings[0]["action"]
    assert not any("labels" in finding["action"] for finding in findings)


def test_a_low_threshold(inputs):
    ghosts = np.array([[x, 120, x + 15, 140] for x in (5, 30, 55, 80)])
    model = altered(lambda b, s: (np.vstack([b, ghosts]), np.vstack([s, [[0.38, 0]] * 4])))
    finding = first(model, inputs)
    assert (finding["kind"], finding["figures"]["threshold"]) == ("threshold", 0.4)
    assert "too low" in finding["text"]


def test_a_merged_pair_of_classes(inputs):
    model = altered(lambda boxes, scores: (boxes, scores.sum(axis=1)[:, None] * [0, 1]))
    summary = dx.diagnose(model, **inputs).summary
    finding = summary["findings"][0]
    assert (finding["kind"], list(finding["classes"])) == ("wrong-class", ["red", "blue"])
    assert "tell the two apart" in finding["action"]
    assert {k: n for k, n in summary["misses"].items() if n} == {"called something else": IMAGES}


def test_loose_boxes(inputs):
    def loosen(boxes, scores):
        return boxes + np.outer(boxes[:, 2] - boxes[:, 0], [-0.3, -0.3, 0.3, 0.3]) * scores[
            :, 1:
        ], scores

    finding = first(altered(loosen), inputs)
    assert (finding["kind"], list(finding["classes"])) == ("bad-boxes", ["blue"])
    assert "names things well but boxes them badly" in finding["text"]
    assert "too loose" in finding["text"]


def test_dropped_labels(tmp_path):
    scenes = blobs.mixed_scenes(IMAGES)
    labels = [objects[:2] if n % 2 else objects for n, objects in enumerate(scenes)]
    finding = first(blobs.detector(), blobs.write_dataset(tmp_path, scenes, labels), explain=0)
    assert "labels may be missing" in finding["text"]
    assert "label_review.csv" in finding["action"]


def test_a_dark_subset_is_named_and_its_cause_confirmed_on_other_errors(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(40))
    for number in range(0, 40, 2):
        path = inputs["images"] / f"{number}.png"
        Image.open(path).point(lambda value: int(0.45 * value)).save(path)
    summary = dx.diagnose(blobs.detector(), **inputs, explain=1, budget=8).summary
    finding, cause = summary["findings"][0], summary["group_causes"][0]
    assert "above all dark objects" in finding["text"]
    assert "Brighten the photos" in finding["action"]
    assert (cause["edit"], cause["fixed"], cause["fixed_unedited"]) == ("brightening", 14, 0)


def test_nothing_found(inputs):
    finding = first(blobs.detector(least=500), inputs)
    assert (finding["kind"], finding["severity"]) == ("nothing-found", "stop")
    assert all(word in finding["action"] for word in ("weights", "--layout", "preprocessing"))


def test_many_false_alarms_outrank_a_few_small_misses(tmp_path):
    scenes = blobs.mixed_scenes(IMAGES)
    labels = [
        [*objects, ((5, 5, 12, 12), "red")][: 3 + (n < 8)] for n, objects in enumerate(scenes)
    ]
    ghosts = np.array([[x, 120, x + 15, 140] for x in (5, 30, 55)])
    model = altered(lambda b, s: (np.vstack([b, ghosts]), np.vstack([s, [[0.9, 0]] * 3])))
    finding = first(model, blobs.write_dataset(tmp_path, scenes, labels), explain=0)
    assert (finding["kind"], finding["figures"]["errors"]) == ("false-alarms", 3 * IMAGES)


def test_groups_of_random_misses_get_no_cause(tmp_path):
    rng, inputs = np.random.default_rng(0), blobs.write_dataset(tmp_path, blobs.mixed_scenes(40))
    model = altered(lambda boxes, scores: (boxes, scores * (rng.random((len(scores), 1)) < 0.5)))
    options = {"explain": 1, "budget": 8, "trials": "none"}
    runs = [
        dx.diagnose(model, **inputs | options | {"out": tmp_path / str(seed)}, seed=seed)
        for seed in range(6)
    ]
    causes = [[cause["confirmed"] for cause in run.summary["group_causes"]] for run in runs]
    assert min(map(len, causes)) >= 2
    assert sum(map(any, causes)) <= 1  # a run's groups share one chance in twenty


def test_a_losing_trial_is_dropped_and_shards_agree(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(40))
    inputs |= {"explain": 0, "trials": "channels"}
    whole = dx.diagnose(blobs.detector(), **inputs).summary
    assert (whole["passes"], whole["trials"][0]["dropped"]) == (40 + 32, True)
    for shard in ("0/2", "1/2"):
        parts = dx.diagnose(blobs.detector(), **inputs | {"out": tmp_path / "parts"}, shard=shard)
    assert parts.summary["trials"] == whole["trials"]


def test_two_faults_are_measured_together(tmp_path):
    """Swapping alone finds the large squares, and a larger input alone only the small ones."""
    inner = blobs.detector(least=9)

    def detect(images):
        found = [inner.detect(image) for image in images]
        scores = [one.class_vectors * one.confidence[:, None] for one in found]
        large = [np.ptp(one.xyxy[:, ::2], axis=1)[:, None] > 20 for one in found]
        return [
            (one.xyxy, np.where(big, s[:, ::-1], s.sum(axis=1)[:, None] * [0, 1]))
            for one, s, big in zip(found, scores, large, strict=True)
        ]

    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(IMAGES)) | {"explain": 0}
    model = dx.load_model(detect, names=blobs.NAMES, size=96)
    summary = dx.diagnose(model, **inputs, trials=["size", "channels"]).summary
    [together] = [trial for trial in summary["trials"] if trial["kind"] == "together"]
    assert (together["value"], together["advised"]) == (pytest.approx(1), True)
    assert " ".join(together["flags"]) in summary["findings"][0]["action"]


def test_the_printed_command_applies_the_advice(cli, toy_weights, tmp_path):
    data = toys.write_dataset(tmp_path, 24)
    words = ["--annotations", data["annotations"], "--images", data["images"], "--json"]
    words += ["--channels", "bgr", "--explain", 0, "--trials", "channels"]
    before = json.loads(
        cli("diagnose", "--model", toy_weights, *words, "--out", tmp_path / "a b")[1]
    )
    finding = before["findings"][0]
    after = json.loads(cli(*shlex.split(finding["command"])[1:], "--explain", 0, "--json")[1])
    assert after["ap50"] - before["ap50"] == pytest.approx(finding["figures"]["gain"])


def test_an_interrupt_after_the_first_phase_leaves_findings(inputs, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(plan.DiagnosisPlan, "_try_settings", interrupt)
    with pytest.raises(KeyboardInterrupt):
        dx.diagnose(blobs.detector(least=20), **inputs, progress=True)
    assert "It misses 60 of the 90 objects" in capsys.readouterr().err
    assert "It misses 60 of the 90 objects" in (inputs["out"] / "report.html").read_text()


def test_backgrounds_alone_give_false_alarms_per_image(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(4), [[]] * 4)
    run = dx.diagnose(blobs.detector(), **inputs, explain=0)
    assert run.summary["false_alarms_per_image"] == 3
    assert "3 false alarms an image" in printed(run)


def test_a_drawn_label_is_never_called_missing(tmp_path):
    scenes, labels = [[((20, 20, 80, 80), "red")]] * 2, [[((20, 20, 80, 115), "red")]] * 2
    run = dx.diagnose(blobs.detector(), **blobs.write_dataset(tmp_path, scenes, labels), explain=0)
    assert "missing" not in {row["kind"] for row in run.summary["label_review"]}


def test_errors_chosen_by_class_are_no_sample_of_all(inputs):
    run = dx.diagnose(blobs.detector(least=20), **inputs, classes=["blue"], trials="none")
    assert (len(run.cases), run.summary["causes"]) == (1, [])


def test_a_comparison_names_the_difference_and_what_b_made_of_an_object(inputs, tmp_path):
    inputs |= {"explain": 0}
    a = dx.diagnose(blobs.detector(), **inputs)
    b = dx.diagnose(blobs.detector(channels="bgr"), **inputs | {"out": tmp_path / "b"})
    change = dx.compare(a, b, out=tmp_path / "c")
    counts = {row["change"]: row["boxes"] for row in change.summary["changes"] if row["boxes"]}
    assert counts == {"object lost": 90, "wrong class, new": 90}
    assert "They differ in --channels (default in A, bgr in B)" in printed(change)
    assert not any(finding["classes"] for finding in change.summary["findings"])
    assert "B calls it blue at 0.90" in (tmp_path / "c" / "report.html").read_text()


def test_a_class_that_is_never_found_is_a_blind_spot(tmp_path):
    scenes = [[((20, 20, 80, 80), "red"), ((110, 20, 170, 80), "blue")]] * IMAGES
    model = altered(lambda boxes, scores: (boxes, scores * [1, 0]))
    finding = first(model, blobs.write_dataset(tmp_path, scenes), explain=0)
    assert "nearly blind to blue: it finds 0 of those 30, against 100%" in finding["text"]
