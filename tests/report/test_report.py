import json
import os
import shlex
import shutil

import numpy as np
import pytest

import detexplain as dx
from detexplain.report.images import encode
from tests import toys
from tests.report.pages import page_data
from tests.studies.diagnose import zoo

NAMES = ('</script><img src=x onerror="document.title=1">', "\"'><b>{{7*7}}$x$")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = (
        os.environ.get("DETEXPLAIN_CHROMIUM")
        or shutil.which("chromium")
        or shutil.which("google-chrome")
    )
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Chromium: set DETEXPLAIN_CHROMIUM"
        )
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a folder's report. Any console error or request then fails the test."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on(
        "request",
        lambda request: request.url.endswith("/report.html") or problems.append(request.url),
    )

    def go(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield go
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    inputs = zoo.write_zoo(folder, 15, NAMES)
    return dx.diagnose(
        zoo.detector("flip", NAMES), **inputs, out=folder / "run", explain=30, budget=60, workers=1
    ).path


def test_filters_and_the_confusion_matrix(visit, diagnosis):
    page = visit(diagnosis)
    cards = page.locator("article")
    assert cards.count() == 24
    page.get_by_role("button", name="Show more").click()
    assert cards.count() == 30
    page.get_by_label("Error type").select_option("false alarm")
    assert cards.count() == 5
    page.get_by_role("button", name="Clear filters").click()
    page.locator("#label").select_option(NAMES[0])
    assert cards.count() == 10
    page.locator("#label").select_option("")
    page.locator("#confidence").fill("0.5")
    assert cards.count() == 15
    page.locator("#confidence").fill("0.9")
    assert cards.count() == 0
    page.locator(".matrix button").click()
    assert page.locator("#count").inner_text().startswith("10 of 30 boxes")
    assert all("wrong class" in text for text in page.locator(".source").all_inner_texts())


def test_the_slider_tabs_and_matrix_work_by_keyboard(visit, diagnosis):
    page = visit(diagnosis)
    layer = page.locator(".layer").first
    page.locator("#opacity").press("Home")
    assert layer.evaluate("e => getComputedStyle(e).opacity") == "0"
    page.keyboard.press("ArrowRight")
    assert layer.evaluate("e => getComputedStyle(e).opacity") == "0.05"
    before = layer.get_attribute("src")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # past "Clear filters" and the first map
        page.keyboard.press(key)
    assert layer.get_attribute("src") != before
    page.locator(".matrix button").press("Enter")
    assert page.locator("article").count() == 10


def test_hostile_labels_stay_text_and_a_narrow_window_holds_the_page(visit, diagnosis):
    page = visit(diagnosis)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.locator("h3").first.inner_text() == f"{NAMES[0]} called {NAMES[1]} 0.80"
    assert page.locator(".matrix tbody th").inner_text() == NAMES[0]
    assert (page.title(), page.locator("b").count()) == ("Diagnosis of detect", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    view, box = (
        page.locator(selector).first.bounding_box() for selector in (".view", ".box.truth")
    )
    placed = (box["x"] - view["x"]) / view["width"], box["height"] / view["height"]
    assert placed == pytest.approx((20 / 160, 50 / 120), abs=0.01)


def test_a_sweep_shows_its_table_curves_and_maps(visit, toy, dataset, tmp_path, cli):
    run = dx.sweep(
        toy,
        **dataset,
        out=tmp_path / "run",
        methods=["hsic-search"],
        budget=40,
        metrics=["deletion"],
        workers=1,
    )
    page = visit(run.path)
    assert f"{run.summary['methods']['hsic-search']['deletion']['mean']:.3f}" in page.inner_text(
        "main"
    )
    assert page.locator(".plot").first.evaluate("e => e.naturalWidth") > 0
    assert page.locator("article").first.locator(".tabs button").all_inner_texts() == [
        "hsic-search",
        "box-prior",
    ]

    width = page.locator(".photo").first.bounding_box()["width"]
    page.get_by_role("button", name="Zoom").first.click()
    assert page.locator(".photo").first.bounding_box()["width"] == pytest.approx(
        3.5 * width, rel=0.01
    )

    command = shlex.split(page.locator("code").first.text_content())
    again = json.loads(cli(*command[1:], "--out", tmp_path / "again", "--json")[1])[0]
    assert np.array_equal(
        dx.load_explanation(again["explanation"]).heat, run.explanations(1)["hsic-search"][0].heat
    )
    assert "keeps it" in visit(tmp_path / "again").inner_text("article")


def test_a_folder_of_saved_explanations_with_one_damaged(cli, toy, tmp_path):
    assert cli("report", tmp_path)[0] == 2
    dx.explain(toy, toys.squares((1, 1, "red")), budget=20)[0].save(tmp_path / "a.npz")
    (tmp_path / "b.npz").write_text("damaged")
    code, _, error = cli("report", tmp_path)
    assert (code, len(page_data(tmp_path)["cards"])) == (0, 1)
    assert "b.npz is damaged" in error


def test_even_noise_fits_its_share_of_the_page():
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    assert len(encode(noise, 640, 28_000)) < 28_000 * 4 / 3 + 30 < len(encode(noise, 640, 10**6))
