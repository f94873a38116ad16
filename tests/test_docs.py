"""The docs' examples run, with the square detector standing in for a real one."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import cv2
import nbformat
import numpy as np
import pytest
import typer
from nbclient import NotebookClient
from PIL import Image

import detexplain as dx
from detexplain.adapters import cards, load
from detexplain.adapters.darknet.to_onnx import add_network
from detexplain.adapters.detector import Detector
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.tensors.layouts import LAYOUTS
from detexplain.cli import build_app
from detexplain.options import ModelOptions
from scripts.tables.pages import with_tables
from tests import toys
from tests.adapters.exports import save_named
from tests.adapters.test_function import blobs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, toy, toy_weights, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DETEXPLAIN_THREADS", "1")
    Image.fromarray(toys.squares((1, 2, "red"))).save("street.jpg", quality=100, subsampling=0)
    Path("photo.jpg").hardlink_to("street.jpg")
    dataset = toys.write_dataset(tmp_path / "made", 2)
    dataset["images"].rename("val2017")
    dataset["annotations"].rename("instances.json")
    frame = toys.squares((1, 2, "red"))[..., ::-1].copy()
    video = cv2.VideoWriter("camera.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, frame.shape[1::-1])
    for _ in range(130):
        video.write(frame)
    video.release()
    graph = Graph()
    outputs = add_network(
        graph, toy._network, toy._weights, graph.input("images", [1, 3, 112, 112])
    )
    save_named(
        graph, dict(zip(("boxes", "objectness", "classes"), outputs, strict=True)), "model.onnx"
    )
    known = cards.known_cards() | {"yolov4-tiny": toy_weights}
    monkeypatch.setattr(load, "known_cards", lambda: known)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(workplace, page):
    for code in blocks(page, "python"):
        names = {"my_network": blobs}
        exec(code, names)
        explained = [value for name, value in names.items() if name in ("maps", "first")]
        assert bool(explained) == ("dx.explain(" in code)
        assert all(explained)  # an example that explains something finds something


def public_callables():
    return [getattr(dx, name) for name in dx.__all__ if name.islower()]


@pytest.mark.parametrize(
    "one", [*public_callables(), dx.Target, Detector.detect], ids=lambda one: one.__name__
)
def test_docstrings_have_arguments_and_an_example_that_runs(workplace, one):
    [example] = doctest.DocTestFinder(recurse=False).find(one, globs={"dx": dx, "np": np})
    result = doctest.DocTestRunner().run(example)
    assert (result.failed, result.attempted > 0, "Args:" in one.__doc__) == (0, True, True)


def commands(page):
    """Those that need none of the test data."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    lines = [line for line in lines if line.startswith("detexplain ") and "DATA" not in line]
    return [shlex.split(line, comments=True)[1:] for line in lines]


SAID_BY = {
    "detect": "dog",
    "explain": "dog",
    "sweep": "box-prior",
    "diagnose": "AP50",
    "audit": "AP50",
    "compare": "AP50",
    "field": "dog",
}


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_shell_examples_run(workplace, toy_weights, cli, monkeypatch, page):
    Path("pets.toml").write_text(f"weights = '{toy_weights}'\nnames = ['dog', 'cat']")
    monkeypatch.setattr(load, "known_cards", lambda: {"yolov4-tiny": Path("pets.toml")})
    boxes = Path("instances.json").read_text().replace('"red"', '"dog"').replace('"green"', '"cat"')
    Path("instances.json").write_text(boxes)
    for words in commands(page):
        if "tensorflow" in words:
            pytest.importorskip("tensorflow")
        code, output, errors = cli(*words)
        assert (code, "No detection" in errors) == (0, False), errors
        assert SAID_BY[words[0]] in output, words


def test_the_reference_and_the_code_have_the_same_surface():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    flags = {
        name: {flag for one in command.params for flag in one.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(build_app()).commands.items()
    }
    assert set(re.findall(r"`(--[\w-]+)`", text)) - {"--help"} == set().union(*flags.values())
    assert [name for name in dx.__all__ if not re.search(rf"`{name}\b", text)] == []
    calls = re.findall(r"^\| `(\w+)\((.*?)\)` \|(.*?)\|", text, re.MULTILINE)
    assert len(calls) == 14
    for name, positional, keywords in calls:
        listed = {*positional.split(", "), *re.findall(r"`(\w+)`", keywords)} - {name}
        if "the flags of" in keywords:
            listed |= {flag[2:].replace("-", "_") for flag in flags[name]} - {"json", "dry_run"}
        assert listed == set(inspect.signature(getattr(dx, name)).parameters)
    assert set(inspect.signature(dx.load_model).parameters) == {
        "model",
        "decode",
        *ModelOptions.flags(),
    }


def test_every_attribute_in_the_reference_exists(workplace):
    model = dx.load_model("yolov4-tiny")
    [one] = dx.explain(model, "street.jpg")
    run = {"images": "val2017", "annotations": "instances.json"}
    sweep = dx.sweep(model, **run, methods=["random"], metrics=[], out="sweep")
    objects = {
        "A model": model,
        "`Detections`": model.detect("street.jpg"),
        "`Explanation`": one,
        "A region": one.keeps,
        "An interaction": one.interactions()[0],
        "An evaluation": dx.evaluate(model, "street.jpg", one)[0],
        "A run": sweep,
        "A sweep's run": sweep,
        "An audit's run": dx.audit(model, **run, checks="data", out="audit"),
        "A field run": (field := dx.field(model, images="camera.mp4", trials="none", out="field")),
        "A repair": dx.repair(field, out="new"),
        "A diagnosis's run": dx.diagnose(model, **run, explain=0, out="errors"),
    }
    table = (ROOT / "docs" / "reference.md").read_text("utf-8").split("| Attributes |")[1]
    for row in table.splitlines()[2:]:
        _, kind, cell, _ = row.split("|")
        names = re.findall(r"`([a-z]\w*)", cell)
        assert [n for n in names if not hasattr(objects[kind.split(":")[0].strip()], n)] == []


def test_the_guides_card_loads(workplace):
    Path("mine.toml").write_text(blocks(ROOT / "docs" / "models.md", "toml")[0])
    found = dx.load_model("mine.toml").detect("street.jpg")
    assert found.labels == ["red"]
    np.testing.assert_allclose(found.xyxy, [toys.cell_box(1, 2)])


def test_the_guide_names_every_layout():
    guide = (ROOT / "docs" / "models.md").read_text("utf-8")
    assert [name for name in LAYOUTS if f"{name.removeprefix('classifier')}`" not in guide] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "<!-- table" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_tables_are_those_of_the_stored_results(page):
    text = page.read_text("utf-8")
    assert with_tables(text) == text, "run: python -m scripts.tables"
    assert with_tables(re.sub(r"\d", "0", text)) != re.sub(r"\d", "0", text)


def test_the_notebook_is_stored_without_outputs_and_runs(data, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("DETEXPLAIN_TEST_DATA", str(data.resolve()))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum("text/html" in one for one in shown) >= 3
    assert any("--size" in one.get("text/html", "") for one in shown)


def test_the_citation_has_this_version():
    assert f"\nversion: {dx.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
