"""What earlier releases stored still opens, and their runs still resume."""

import copy
import json
import shutil
from pathlib import Path

import pytest

import detexplain as dx
from tests import toys
from tests.repairing.test_corrections import FAULTS, as_coco, diagnosed
from tests.stored.make import DIAGNOSIS


@pytest.fixture(params=sorted(p.parent.name for p in Path(__file__).parent.glob("*/expected.json")))
def expected(request, tmp_path, monkeypatch):
    """Works in a copy of one version's files, and gives the values that they held when made."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def test_there_is_a_first_version():
    assert Path(__file__).with_name("v1").joinpath("expected.json").is_file()


def test_an_explanation_opens_whole(expected, request):
    version = int(request.node.callspec.params["expected"][1:])
    one = dx.load_explanation("explanation.npz")
    found = {
        "score": one.score,
        "passes": one.passes,
        "sum": one.saliency.sum(),
        "keeps": one.keeps.area,
    }
    assert found == pytest.approx(expected["explanation"], rel=1e-5)
    assert (one.method, one.target.label, one.target.xyxy) == (
        "hsic-search" if version < 4 else "hsic-parts",
        "red",
        toys.cell_box(2, 1),
    )
    assert toys.inside(toys.peak(one), one.target.xyxy)
    assert len(one.interactions(top=2)) == 2
    one.plot("figure.png")
    assert Path("figure.png").stat().st_size > 10_000


def test_runs_open_without_their_model_or_images(expected, cli):
    shutil.rmtree("images")
    assert {"sweep", "diagnosis"} < expected.keys()
    for name in expected.keys() - {"explanation"}:
        assert_opens(name, expected, cli)


def assert_opens(name, expected, cli):
    run = dx.load_run(name)
    assert len(expected[name]) > 1
    for row, stored in zip(run.boxes.to_pylist(), expected[name], strict=True):
        assert {key: row[key] for key in stored} == pytest.approx(stored, nan_ok=True)
    maps = [one for own in run.explanations(run.images[0]).values() for one in own]
    assert {one.saliency.shape for one in maps} == {(168, 224)}
    assert cli("report", name)[0] == 0
    assert Path(name, "report.html").stat().st_size > 10_000


def test_runs_resume_from_their_card_and_config_with_nothing_redone(expected):
    def records():
        return {path: path.read_bytes() for path in Path().glob("*/records/*")}

    toys.write_square_detector(Path())
    before = records()
    dx.sweep(config="sweep.toml")
    cases = dx.load_run("diagnosis").cases
    diagnosed = dx.diagnose("card.toml", **DIAGNOSIS).cases
    assert [case["intervention"] for case in diagnosed] == [case["intervention"] for case in cases]
    assert all(case["cause"] for case in diagnosed)
    assert records() == before
    extended = dx.sweep(config="sweep.toml", methods=["random"])
    assert {"hsic:budget=40", "random"} < set(extended.summary["methods"])
    assert {"hsic:budget=40", "random"} < set(extended.explanations(1))


def test_a_run_that_a_release_began_with_other_preprocessing_opens_but_is_not_extended(
    toy, dataset, tmp_path, monkeypatch
):
    options = dataset | {"out": tmp_path / "run", "explain": 0, "workers": 1}
    misfed = copy.copy(toy)
    misfed.prepare = lambda image: toy.prepare(image[..., ::-1].copy())
    with monkeypatch.context() as patch:
        patch.setattr(dx, "__version__", "0.1.0")
        summary = dx.diagnose(misfed, **options).summary
    with pytest.raises(dx.InputError, match=r"Release 0\.1\.0 began this run.*can't be extended"):
        dx.diagnose(toy, **options)
    assert dx.load_run(tmp_path / "run").write().summary == summary


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_an_audit_opens_and_resumes_to_what_a_fresh_one_says(version, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(version), tmp_path / "copy"))
    stored = dx.load_run("audit").write().summary
    assert len(stored["checked"]) == len(json.loads(Path("audit.json").read_text())) > 0
    toys.write_square_detector(Path())
    again, fresh = (
        dx.audit("card.toml", images="images", annotations="coco.json", out=out, workers=1).summary
        for out in ("audit", "fresh")
    )
    assert again["checked"] == fresh["checked"]
    # Version 3's checks passed on weaker evidence, so they are made again.
    assert (again["passes"] == stored["passes"]) == (version == "v4")


def test_a_field_run_opens_with_its_marks_and_without_its_video(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("v4"), tmp_path / "copy")
    [track] = dx.load_run(folder / "field").write().summary["tracks"]
    [stored] = json.loads((folder / "field.json").read_text())
    assert {key: track[key] for key in stored} == stored
    assert track["mark"] == "right"


def test_ticks_of_version_1_still_select_their_labels(tmp_path):
    run, _ = diagnosed(tmp_path, as_coco, FAULTS)
    row = run.gallery().rows[1]
    old_row = {key: row[key] for key in ("rank", "image", "kind", "label", "x0", "y0", "x1", "y1")}
    content = {"format": "detexplain ticks", "version": 1, "rows": {"a page's key": old_row}}
    (run.path / "ticked_labels.json").write_text(json.dumps(content))
    assert run.ticked_rows() == [row]
