"""Walks through each kind of page in a real browser: at three widths, and with the keyboard."""

import shlex

import pytest

import detexplain as dx
from detexplain.live.server import serve
from detexplain.report.requested import write_explanations_report
from tests.repairing.datasets import QUIET, leaking_audit
from tests.report.browsers import BROKEN_TEXT, open_tab
from tests.studies.diagnose import blobs
from tests.studies.field.clips import planted, write_video

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
WIDTHS = (390, 700, 1280)
WITH_BOXES = ("diagnosis", "audit", "sweep", "comparison", "field", "explanations")
PLAIN = {"explain": 0, "trials": "none"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Return a small folder of each kind, with the model that its live page needs."""
    root = tmp_path_factory.mktemp("pages")
    inputs = blobs.write_dataset(root, blobs.mixed_scenes(30)) | QUIET
    models = blobs.detector(), blobs.detector(least=20, twice=True)
    a, b = (
        dx.diagnose(model, **inputs | {"out": root / name}, **PLAIN)
        for name, model in zip("ab", models, strict=True)
    )
    audit = leaking_audit(root / "leaks", [(0, 4)] * 8 + [(1, 4)] * 4)
    sweep = dx.sweep(
        models[0],
        **inputs | {"out": root / "s"},
        limit=2,
        methods=["hsic-parts"],
        metrics=["deletion"],
    )
    video = write_video(root / "toy.avi", planted())
    field = dx.field(models[0], images=video, out=root / "f", trials="none", **QUIET)
    for number, explanation in enumerate(dx.explain(models[0], inputs["images"] / "0.png")):
        explanation.save(root / f"maps/{number}.npz")
    write_explanations_report(root / "maps")
    return {
        "diagnosis": (b.path, models[1]),
        "audit": (audit.path, None),
        "sweep": (sweep.path, models[0]),
        "comparison": (dx.compare(a, b, out=root / "c", explain=0).path, models),
        "field": (field.path, models[0]),
        "explanations": (root / "maps", models[0]),
        "two audits": (dx.compare(audit, audit, out=root / "aa", models=None).path, None),
        "repair": (dx.repair(audit, out=root / "new", progress=False).path, None),
    }


def press_until(page, selector, key="Tab"):
    """Move the focus with the keyboard alone, until it is on a matching element."""
    for _ in range(200):
        if page.evaluate("s => document.activeElement.matches(s)", selector):
            return
        page.keyboard.press(key)
    pytest.fail(f"The keyboard never reaches {selector}.")


def expect_screen(page, name):
    """Wait until this dialog, or none, is the only open one."""
    opened = "() => [...document.querySelectorAll('dialog[open]')].map((d) => d.id).join()"
    page.wait_for_function(f"name => ({opened})() === name", arg=name)


def is_in_view(page, locator):
    place = locator.bounding_box()
    return place["y"] >= 0 and place["y"] + place["height"] <= page.viewport_size["height"] + 1


def walk_the_tabs(page):
    for name in page.locator("#tabs a").all_inner_texts():
        press_until(page, f"#tabs a[data-tab={name}]")
        page.keyboard.press("Enter")
        page.locator(f".tab[data-tab={name}]").wait_for()
        assert page.evaluate(BROKEN_TEXT) == []


def walk_a_box(page):
    """Open the last tile by keyboard, step back, and come back to it through the history."""
    open_tab(page, "Boxes").locator("#tiles button").last.focus()
    page.wait_for_function("() => history.state.scroll === scrollY || !scrollY")
    scroll, tiles = page.evaluate("scrollY"), page.locator("#tiles .tile").count()
    page.keyboard.press("Enter")
    expect_screen(page, "viewer")
    first = page.url
    if tiles > 1:
        page.keyboard.press("ArrowLeft")
        page.wait_for_function("old => location.href !== old", arg=first)
    page.wait_for_load_state("networkidle")
    page.keyboard.press("v")
    shown = page.inner_text("#viewer-title"), page.inner_text("#views [aria-pressed=true]")
    assert page.locator("#stage .picture").first.bounding_box()["height"] > 200
    assert page.evaluate(BROKEN_TEXT) == []
    page.locator("#stage .picture").first.hover()
    page.mouse.wheel(0, 5000)
    page.wait_for_function("() => about.getBoundingClientRect().top < innerHeight - 40")

    page.go_back()
    expect_screen(page, "")
    page.wait_for_function("y => scrollY === y", arg=scroll)
    for again in (page.go_forward, page.reload):
        again()
        expect_screen(page, "viewer")
        assert page.inner_text("#viewer-title") == shown[0]
        assert page.inner_text("#views [aria-pressed=true]") == shown[1]
    page.keyboard.press("Escape")
    expect_screen(page, "")
    page.wait_for_function("y => !location.hash.includes('box=') && scrollY === y", arg=scroll)


def walk_a_picture(page):
    open_tab(page, "Findings").locator(".strip.evidence button").first.press("Enter")
    expect_screen(page, "viewer")
    title = page.inner_text("#viewer-title")
    page.go_back()
    expect_screen(page, "")
    for again in (page.go_forward, page.reload):
        again()
        expect_screen(page, "viewer")
        assert page.inner_text("#viewer-title") == title
    page.keyboard.press("Escape")
    page.wait_for_function("() => !location.hash.includes('picture=')")


@pytest.mark.parametrize("kind", [*WITH_BOXES, "two audits", "repair"])
def test_a_report_holds_up_at_every_width(visit, folders, kind):
    for width in WIDTHS:
        page = visit(folders[kind][0])
        page.set_viewport_size({"width": width, "height": 800})
        walk_the_tabs(page)
        if kind in WITH_BOXES:
            walk_a_box(page)
        if page.locator(".tab[data-tab=Findings] .strip.evidence button").count():
            walk_a_picture(page)
        page.close()


def paint_by_keyboard(page):
    """Paint over the whole photo, row by row."""
    press_until(page, "[data-tool=paint]")
    page.keyboard.press("Enter")
    page.locator("#brush").press("End")
    press_until(page, "#easel", "Shift+Tab")
    keys = ["ArrowLeft"] * 10 + ["ArrowUp"] * 8 + ["Space"]
    for way in ("ArrowRight", "ArrowLeft") * 2:
        keys += [way] * 20 + ["ArrowDown"] * 5
    for key in (*keys, "Space"):
        page.keyboard.press(key)


@pytest.mark.parametrize("kind", ["diagnosis", "sweep", "comparison", "field"])
def test_a_live_page_holds_up_at_every_width(visit, folders, kind):
    with serve(*folders[kind]) as address:
        for width in WIDTHS:
            page = visit(address)
            page.set_viewport_size({"width": width, "height": 800})
            walk_the_tabs(page)
            walk_a_box(page)
            open_tab(page, "Images").locator("#image-tiles button").first.press("Enter")
            page.locator("#easel .box.predicted").first.wait_for()
            assert page.locator("#easel img").bounding_box()["height"] > 200
            assert page.evaluate(BROKEN_TEXT) == []
            if width == WIDTHS[0] or kind == "diagnosis":
                paint_by_keyboard(page)
                page.wait_for_function("() => !easel.querySelector('.box.predicted')")
                page.go_back()
                expect_screen(page, "")
                for again in (page.go_forward, page.reload):
                    again()
                    page.locator("#easel .box.other").wait_for()
                    assert page.locator("#easel .box.predicted").count() == 0
            page.wait_for_load_state("networkidle")
            page.close()


def test_a_box_is_drawn_by_keyboard_and_messages_and_the_focus_stay_in_view(visit, folders):
    with serve(*folders["sweep"]) as address:
        page = visit(address)
        page.set_viewport_size({"width": 390, "height": 700})
        open_tab(page, "Images").locator("#image-tiles button").first.press("Enter")
        page.locator("#scores td").first.wait_for()
        page.get_by_role("button", name="Draw a box").press("Enter")
        press_until(page, "#easel")
        for key in ("Space", *["ArrowLeft", "ArrowUp"] * 6, "Space"):
            page.keyboard.press(key)
        assert page.locator("#chosen :checked").inner_text() == "your box"
        page.locator("#label").select_option("red")
        page.locator("#seed").fill("-1")
        page.locator("#explain").press("Enter")
        assert page.inner_text("#trouble").startswith("Give a seed of 0")
        assert is_in_view(page, page.locator("#trouble"))
        page.locator("#confirm").press("Enter")
        page.locator("#verdict", has_text="nothing to confirm").wait_for()
        assert is_in_view(page, page.locator("#verdict"))
        assert page.evaluate("document.activeElement.id") == "confirm"
        page.wait_for_load_state("networkidle")


def test_both_models_of_a_comparison_explain_a_box_and_are_named(visit, folders, tmp_path):
    with serve(*folders["comparison"]) as address:
        page = open_tab(visit(address), "Boxes")
        page.locator("#tiles button").first.click()
        for side in "AB":
            page.get_by_role("button", name=f"Explain with {side}").press("Enter")
            page.locator("#views [aria-pressed=true]", has_text=f"({side}: ").wait_for()
            assert (
                page.evaluate("document.activeElement.textContent")[:14] == f"Explain with {side}"
            )
        assert page.locator("#views button", has_text="Why").count() == 2


def test_view_opens_the_folder_of_explain_with_its_model(visit, cli, data, tmp_path, monkeypatch):
    monkeypatch.chdir(data / "coco")
    model = "--model", "../models/yolo-fastest-1.1", "--size", 160, "--top", 1
    assert cli("explain", "val2017/000000005001.jpg", *model, "--out", tmp_path)[0] == 0
    monkeypatch.chdir(tmp_path)
    with serve(tmp_path) as address:
        page = open_tab(visit(address), "Boxes")
        page.locator("#tiles button").click()
        page.get_by_role("button", name="What if").click()
        page.locator("#scores td", has_text="person").wait_for()
        page.locator("#versus").select_option("dog")
        page.locator("#explain").click()
        page.locator("#viewer-title", has_text="person, not dog").wait_for()
        assert "--size" in shlex.split(page.inner_text("#about code"))
    open_tab(page := visit(tmp_path), "Boxes").locator("#tiles button").nth(1).wait_for()
    assert page.inner_text("#count") == "2 boxes."


def test_every_pair_of_near_duplicates_can_be_reached_and_the_verdict_comes_first(visit, folders):
    page = visit(folders["audit"][0])
    claim, figures = page.locator(".claim").first, page.locator(".figures")
    assert claim.bounding_box()["y"] < figures.bounding_box()["y"]
    page.locator(".finding:has(.pair)").get_by_text("See all 12").click()
    page.locator("#tiles button").nth(11).click()
    captions = page.locator("#stage figcaption").all_inner_texts()
    assert [caption.partition(":")[0] for caption in captions] == ["Validation", "Training"]


def test_photos_are_filtered_by_class_and_a_findings_picture_leads_to_painting(visit, stamp_audit):
    with serve(stamp_audit.path) as address:
        page = visit(address)
        page.locator(".strip.evidence button").first.click()
        page.get_by_role("button", name="Paint on this photo").click()
        page.locator("#easel .tag").first.wait_for()
        picture = stamp_audit.summary["findings"][0]["pictures"][0]
        assert page.inner_text("#bench-title") == picture["image"]
        assert page.get_attribute("[data-tool=paint]", "aria-pressed") == "true"
        page.go_back()
        expect_screen(page, "viewer")
        page.keyboard.press("Escape")
        expect_screen(page, "")
        open_tab(page, "Images").locator("#image-class").select_option("armyworm moth")
        page.reload()
        page.locator("#image-tiles button").first.wait_for()
        shown, total = map(int, page.inner_text("#image-count").split(" of "))
        page.wait_for_load_state("networkidle")
        page.close()
    labelled = sum(
        any(box.label == "armyworm moth" for box in record.truth)
        for record in stamp_audit.folder.records()
    )
    assert labelled <= shown < total
