"""The docs' examples run, with the square detector standing in for a real one."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.adapters import cards, load
from detexplain.adapters.darknet.to_onnx import add_network
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.tensors.layouts import LAYOUTS
from tests import toys
from tests.adapters.exports import save_named
from tests.adapters.test_function import blobs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, toy_weights, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DETEXPLAIN_THREADS", "1")
    Image.fromarray(toys.squares((1, 2, "red"))).save("street.jpg", quality=100, subsampling=0)
    dataset = toys.write_dataset(tmp_path / "made", 2)
    dataset["images"].rename("val2017")
    dataset["annotations"].rename("instances.json")
    known = cards.known_cards() | {"yolov4-tiny": toy_weights}
    monkeypatch.setattr(load, "known_cards", lambda: known)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(workplace, page):
    for code in blocks(page, "python"):
        names = {"my_network": blobs}
        exec(code, names)
        assert names.get("maps", True)  # an example that explains something finds something


def test_the_guides_card_loads(workplace, toy):
    graph = Graph()
    outputs = add_network(
        graph, toy._network, toy._weights, graph.input("images", [1, 3, 112, 112])
    )
    save_named(
        graph, dict(zip(("boxes", "objectness", "classes"), outputs, strict=True)), "model.onnx"
    )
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
