"""Comparing two audits or two field runs, with each verdict both ways."""

import pytest

import detexplain as dx
from detexplain.findings.finding import Finding
from detexplain.findings.recheck import counterpart, is_new
from detexplain.studies.compare.fates import _beside_a_leak
from tests.repairing.datasets import NAMES, QUIET, leaking_audit, pests
from tests.studies.audit import field
from tests.studies.diagnose import blobs
from tests.studies.field.clips import planted, write_video

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")


def fates(a, b, out, models):
    summary = dx.compare(a, b, out=out, models=models, progress=False).summary
    return {row["kind"]: row["status"] for row in summary["rechecked"]}, summary


def half_fooled():
    """Return a model that knows the pests, and still gives the sticker some weight."""
    models = field.detector("sticker"), field.detector()

    def detect(images):
        pairs = ([model.detect(image) for model in models] for image in images)
        return [(b.xyxy, 0.4 * a.class_vectors + 0.6 * b.class_vectors) for a, b in pairs]

    return dx.load_model(detect, names=field.NAMES)


def blind():
    return dx.load_model(lambda images: [([], [], [])] * len(images), names=field.NAMES)


@pytest.fixture(scope="module")
def cued(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cued")
    inputs = {"annotations": pests(folder, sticker=True, blue=True)} | QUIET
    model = field.detector("sticker")
    return model, dx.audit(model, **inputs, out=folder / "a", checks="surroundings"), inputs


@pytest.mark.parametrize(
    ("make", "fate"),
    [
        (lambda: field.detector("sticker"), "still there"),
        (field.detector, "gone"),
        (half_fooled, "smaller"),
        (blind, "not tested"),
    ],
)
def test_a_shortcut_is_replayed_on_the_other_model(cued, tmp_path, make, fate):
    (first, a, inputs), second = cued, make()
    b = dx.audit(second, **inputs, out=tmp_path / "b", checks="data")
    found, summary = fates(a, b, tmp_path / "c", (first, second))
    assert found["shortcut"] == fate
    assert summary["passes"] > 0
    if fate == "still there":
        assert summary["headline"].startswith("Don't trust B yet")
    assert dx.load_run(tmp_path / "c").summary == summary


def test_a_shortcut_that_only_b_has_is_new(cued, tmp_path):
    (first, a, inputs), second = cued, field.detector("colour")
    b = dx.audit(second, **inputs, out=tmp_path / "b", checks="appearance")
    _, summary = fates(a, b, tmp_path / "c", (first, second))
    assert "appearance" in [finding["kind"] for finding in summary["new"]]
    assert summary["headline"].startswith("Don't trust B yet")


def test_a_lower_score_on_a_split_without_leaks_is_no_regression(tmp_path):
    def model(is_right):
        box = [[64, 50, 192, 150]] * is_right
        return dx.load_model(
            lambda images: [(box, [0.9] * is_right, [0] * is_right)] * len(images), names=NAMES
        )

    data = leaking_audit(tmp_path, [(0, 4)] * 12).manifest.given.annotations
    a = dx.audit(model(1), annotations=data, out=tmp_path / "a", checks="data", **QUIET)
    new = dx.repair(a, out=tmp_path / "new", progress=False).data
    b = dx.audit(model(0), annotations=new, out=tmp_path / "b", checks="data", **QUIET)
    found, summary = fates(a, b, tmp_path / "c", (model(1), model(0)))
    assert found["leakage"] == "gone"
    assert "That shows no regression" in summary["headline"]


def test_a_small_leak_does_not_explain_a_large_loss():
    leak = Finding(
        kind="leakage", severity="note", text="", action="", figures={"ap50_without": 0.7}
    )
    assert "don't explain" in _beside_a_leak(leak, 0.7, 0.68)
    assert "don't explain" in _beside_a_leak(leak, 0.75, 0.55)
    assert "explains most or all of that fall: A scores 70.0" in _beside_a_leak(leak, 0.9, 0.68)


@pytest.mark.parametrize(
    ("options", "fate"),
    [({"bgr": True}, "still there"), ({}, "gone"), ({"least": 500}, "not tested")],
)
def test_a_wrong_class_in_the_field_is_sought_in_the_same_frames(tmp_path, options, fate):
    scenes = [[objects[1]] for objects in planted(20)]
    inputs = {"images": write_video(tmp_path / "a.avi", scenes), "trials": "none"} | QUIET
    models = blobs.detector(bgr=True), blobs.detector(**options)
    a = dx.field(models[0], **inputs, expect="red", out=tmp_path / "a")
    b = dx.field(models[1], **inputs, out=tmp_path / "b")
    assert fates(a, b, tmp_path / "c", models)[0]["unexpected-class"] == fate


def test_runs_of_two_kinds_are_refused(cued, tmp_path):
    model, a, inputs = cued
    b = dx.diagnose(model, **inputs, out=tmp_path / "b", explain=0, trials="none")
    with pytest.raises(dx.InputError, match="two diagnoses, two audits or two field runs"):
        dx.compare(a, b, out=tmp_path / "c")


def test_a_fault_of_another_class_is_new_and_not_the_old_one():
    cat, dog, both = (
        Finding(kind="weak-class", severity="warn", text="", action="", classes=classes)
        for classes in (["cat"], ["dog"], ["cat", "dog"])
    )
    assert counterpart(cat, [dog]) is None
    assert counterpart(cat, [dog, both]) is both
    assert [is_new(finding, [cat]) for finding in (cat, dog, both)] == [False, True, True]
