"""The live page in a real browser."""

import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.live.server import serve
from tests.report.browsers import BROKEN_TEXT, open_tab
from tests.studies.diagnose import blobs


def point(page, x, y):
    """Of the photo on the bench, from fractions of it."""
    place = page.locator("#easel img").bounding_box()
    return place["x"] + x * place["width"], place["y"] + y * place["height"]


def drag(page, start, end):
    page.mouse.move(*point(page, *start))
    page.mouse.down()
    page.mouse.move(*point(page, *end), steps=4)
    page.mouse.up()


def test_painting_over_the_stamp_changes_the_class_and_a_map_is_kept(
    visit, stamp_audit, planted_moths, tmp_path, cli
):
    folder = shutil.copytree(stamp_audit.path, tmp_path / "audit")
    name = "164.jpg"  # an armyworm moth, whose stamp lies well outside its box
    with serve(folder) as address:
        page = open_tab(visit(address), "Images")
        page.locator("#image-name").fill(name)
        page.locator("#image-tiles button").click()
        page.locator("#scores td").first.wait_for()
        assert page.locator("#easel .tag").first.inner_text().startswith("armyworm moth")
        page.get_by_role("button", name="Paint").click()
        drag(page, (0.66, 0.94), (0.99, 0.94))
        page.locator("#easel .tag", has_text="armyworm moth").wait_for(state="detached")
        assert page.locator("#easel .tag.predicted").count() > 0
        page.locator("#confirm").click()
        page.get_by_text("Confirmed: with the edit it is no longer “armyworm moth”").wait_for()
        assert page.evaluate(BROKEN_TEXT) == []

        page.locator("#seed").fill("3")
        page.locator("#explain").click()
        page.locator("#about").get_by_text("depends on a cue").wait_for(timeout=120_000)
        command = shlex.split(page.locator("#about code").inner_text())
        page.close()
    [kept] = map(dx.load_explanation, folder.glob("explained/*.npz"))
    [result] = json.loads(cli(*command[1:], "--out", tmp_path / "again", "--json")[1])
    assert kept.seed == 3
    assert np.array_equal(dx.load_explanation(result["explanation"]).heat, kept.heat)
    with serve(folder) as address:
        for page in (visit(address), visit(folder)):
            open_tab(page, "Boxes").locator("#tiles button", has_text="confidence").click()
            page.locator("#about").get_by_text("depends on a cue").wait_for()


@pytest.fixture
def served(tmp_path):
    scenes = [[((20, 20, 80, 80), "red"), ((120, 100, 130, 110), "blue")]] * 2
    run = dx.diagnose(blobs.detector(least=20), **blobs.write_dataset(tmp_path, scenes), explain=0)
    with serve(run.path, blobs.detector(least=20)) as address:
        yield address


def test_quick_changes_dont_queue_and_two_tabs_keep_their_own(visit, served):
    pages, asked = [open_tab(visit(served), "Images") for _ in range(2)], []
    for page in pages:
        page.locator("#image-tiles button").first.press("Enter")
        page.locator("#scores td").first.wait_for()
    pages[0].on("request", lambda request: "/look" in request.url and asked.append(request))
    pages[0].evaluate("""() => {
      const light = document.querySelector("[name=light]");
      for (let step = 20; step > 0; step--) {
        light.value = step / 20;
        light.dispatchEvent(new Event("input"));
      }
    }""")
    pages[0].locator("#easel .box.predicted").wait_for(state="detached")
    assert len(asked) <= 2
    assert pages[1].locator("#easel .box.predicted").count() == 1


def test_a_drawn_box_a_cause_and_a_dropped_photo(visit, served, tmp_path):
    page = open_tab(visit(served), "Boxes")
    page.locator("#tiles button").first.click()
    page.get_by_role("button", name="Find its cause").click()
    page.locator("#about").get_by_text("too small").wait_for()
    page.locator("#about").get_by_role("button", name="Explain").click()
    page.locator("#about, #stage").get_by_text("does not detect").wait_for()
    views = page.locator("#views button").all_inner_texts()
    assert {"Before and after", "Why blue?"} <= set(views)
    page.reload()
    page.locator("#views [aria-pressed=true]", has_text="Why blue?").wait_for()
    assert page.locator("#views button").all_inner_texts() == views
    page.keyboard.press("ArrowRight")  # to a box of the same title, which has neither
    page.get_by_role("button", name="Find its cause").wait_for()
    assert "too small" not in page.inner_text("#about")
    page.get_by_role("button", name="What if").click()
    page.locator("#easel img").wait_for()
    page.get_by_role("button", name="Draw a box").click()
    drag(page, (0.1, 0.13), (0.4, 0.53))
    page.locator("#scores td", has_text="red").wait_for()
    page.locator("#label").select_option("red")
    page.locator("#versus").select_option("blue")
    page.locator("#explain").click()
    page.locator("#viewer-title", has_text="red, not blue").wait_for()
    for close in ("#close", "#leave", "#close"):  # the result, the photo, and the first box
        page.locator(close).click()
    page.locator("select[name=show]").select_option("explained on request")
    page.wait_for_function("() => tiles.children.length === 2")
    Image.fromarray(blobs.scene(((50, 50, 120, 120), "blue"))).save(tmp_path / "<b>new.png")
    open_tab(page, "Images").locator("#file").set_input_files(tmp_path / "<b>new.png")
    page.locator("#easel .tag", has_text="blue").wait_for()
    assert page.inner_text("#bench-title") == "<b>new.png"
