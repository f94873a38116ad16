"""A field run's live page in a real browser."""

import json
import shlex

import detexplain as dx
from detexplain.live.server import serve
from tests.report.browsers import BROKEN_TEXT, open_tab
from tests.studies.diagnose import blobs
from tests.studies.field.clips import planted, write_video


def test_find_the_worst_track_step_through_it_explain_a_frame_and_mark_it(visit, tmp_path):
    video = write_video(tmp_path / "toy.avi", planted())
    run = dx.field(blobs.detector(), images=video, out=tmp_path / "run", trials="none", workers=1)
    with serve(run.path, blobs.detector()) as address:
        page = open_tab(visit(address), "Boxes")
        page.locator("#tiles button").first.click()
        assert "changes class" in page.inner_text("#viewer-title")
        assert page.locator("#about .chart .legend span").all_inner_texts() == ["red", "blue"]
        page.locator("#frame").fill("29")
        page.locator("#stage .tag", has_text="red 0.90").wait_for()
        page.get_by_role("button", name="Next frame").press("Enter")
        page.locator("#stage .tag", has_text="blue 0.90").wait_for()
        page.keyboard.press("Enter")  # the focus stays on the button
        page.locator("#about").get_by_text("toy.avi, frame 31").wait_for()
        page.wait_for_function("() => stage.querySelector('img').naturalWidth === 200")
        page.locator("#about").get_by_role("button", name="Explain").click()
        page.locator("#views [aria-pressed=true]", has_text="Why blue? (frame 31)").wait_for()
        assert "--frame=31" in shlex.split(page.locator("#about code").inner_text())
        page.get_by_role("button", name="Another class").click()
        page.get_by_label("Its true class").select_option("blue")
        page.locator("#marked", has_text="Of 1 marked track, 0 are right").wait_for()
        assert page.evaluate(BROKEN_TEXT) == []
        page.wait_for_load_state("networkidle")

        page = open_tab(visit(address), "Images")
        page.locator("#any-frame input").fill("125")
        page.get_by_role("button", name="Open that frame").click()
        page.locator("#scores td", has_text="blue").wait_for()
        assert page.locator("#easel .box.predicted").count() == 1
    worst = json.loads((run.path / "summary.json").read_text())["tracks"][0]
    assert (worst["mark"], worst["marked_label"]) == ("another class", "blue")
    page = open_tab(visit(run.path), "Boxes")
    page.locator("#tiles button").first.click()
    assert "You marked it: blue" in page.inner_text("#about")
